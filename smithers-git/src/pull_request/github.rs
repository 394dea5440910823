//! GitHub's API, through `gh api`.
//!
//! Unlike `gh pr`, that chooses no repository, base or head by itself, and its answers are the API's
//! own, whatever the version of `gh`.

use anyhow::anyhow;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use smithers_core::Halt;
use smithers_process::{Ending, Process};

use super::PullRequestResult;
use super::access::setup_fault;
use super::remote::Remote;
use crate::command::Git;
use crate::limits::{GIT_MAX_OUTPUT_BYTES, GITHUB_TIMEOUT, MAX_BODY_CHARS, MAX_TITLE_CHARS};
use crate::repository::Branch;

const MARK_READY: &str = "mutation($id: ID!) { \
    markPullRequestReadyForReview(input: {pullRequestId: $id}) { clientMutationId } }";

pub(super) struct Description {
    pub title: String,
    pub body: String,
    pub is_ready: bool,
}

/// One repository's API.
pub(super) struct GitHub {
    host: String,
    /// As `owner/name`.
    pub repository: String,
    /// `gh` runs with its directory, environment and supervision.
    git: Git,
}

#[derive(Deserialize)]
struct Pull {
    number: u64,
    node_id: String,
    html_url: String,
    #[serde(default)]
    draft: bool,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    sha: String,
}

impl From<Pull> for PullRequestResult {
    fn from(pull: Pull) -> Self {
        Self { number: pull.number, url: pull.html_url }
    }
}

impl GitHub {
    pub fn of(remote: &Remote) -> Self {
        Self {
            host: remote.location.host.clone(),
            repository: remote.location.repository.clone(),
            git: remote.repo.git.clone(),
        }
    }

    /// What the repository is called now, as it may have been renamed or transferred.
    pub async fn present_name(&self) -> Result<String, Halt> {
        #[derive(Deserialize)]
        struct Found {
            full_name: String,
            #[serde(default)]
            archived: bool,
        }
        let advice = format!("check the remote, and `gh auth status --hostname {}`", self.host);
        let path = format!("repos/{}", self.repository);
        let found: Found = self.call("GET", &path, Input::None, &advice).await?;
        if found.archived {
            let name = found.full_name;
            return Err(setup_fault(anyhow!("`{name}` is archived, so it takes no pull request")));
        }
        Ok(found.full_name)
    }

    /// The pull request of `branch` that was closed or merged at `commit`, if none is open.
    pub async fn closed_at(
        &self,
        branch: &Branch,
        commit: &str,
    ) -> Result<Option<PullRequestResult>, Halt> {
        let closed = self.list(branch, "closed").await?;
        match closed.into_iter().find(|pull| pull.head.sha == commit) {
            Some(pull) if self.list(branch, "open").await?.is_empty() => Ok(Some(pull.into())),
            _ => Ok(None),
        }
    }

    pub async fn open_or_update(
        &self,
        branch: &Branch,
        base: &Branch,
        description: &Description,
    ) -> Result<PullRequestResult, Halt> {
        let secrets = &self.git.supervision.secrets;
        let title = secrets.redact(description.title.trim()).replace(['\r', '\n'], " ");
        let fields = json!({
            "title": cut(title, MAX_TITLE_CHARS),
            "body": cut(secrets.redact(&description.body), MAX_BODY_CHARS),
            "base": base.name(),
        });
        let pulls = format!("repos/{}/pulls", self.repository);

        let mut open = self.list(branch, "open").await?.pop();
        if open.is_none() {
            let mut fields = fields.clone();
            fields["head"] = self.head(branch).into();
            fields["draft"] = (!description.is_ready).into();
            let advice = "if the repository has no drafts, give `<PullRequest>` `ready`";
            let halt = match self.call::<Pull>("POST", &pulls, Input::Json(fields), advice).await {
                Ok(pull) => return Ok(pull.into()),
                Err(halt) => halt,
            };
            // This request or a killed process's may have gone through. GitHub allows only one.
            open = self.list(branch, "open").await?.pop();
            if open.is_none() {
                return Err(halt);
            }
        }
        let path = format!("{pulls}/{}", open.map_or(0, |pull| pull.number));
        let pull: Pull = self.call("PATCH", &path, Input::Json(fields), TRY_AGAIN).await?;
        // One that a person has marked as ready is never made a draft again.
        if pull.draft && description.is_ready {
            let query = json!({ "query": MARK_READY, "variables": { "id": pull.node_id } });
            self.call::<Value>("POST", "graphql", Input::Json(query), TRY_AGAIN).await?;
        }
        Ok(pull.into())
    }

    fn head(&self, branch: &Branch) -> String {
        let owner = self.repository.split('/').next().unwrap_or_default();
        format!("{owner}:{branch}")
    }

    async fn list(&self, branch: &Branch, state: &str) -> Result<Vec<Pull>, Halt> {
        let query = [format!("head={}", self.head(branch)), format!("state={state}")];
        let path = format!("repos/{}/pulls", self.repository);
        self.call("GET", &path, Input::Query(&query), TRY_AGAIN).await
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        path: &str,
        input: Input<'_>,
        advice: &str,
    ) -> Result<T, Halt> {
        let mut gh =
            Process::new("gh", ["api", "--hostname", &self.host, "--method", method, path]);
        match input {
            Input::None => {}
            // `gh` fills in `{owner}` and `:repo` in a path, but not in a raw field.
            Input::Query(fields) => {
                gh.args.extend(fields.iter().map(|field| format!("--raw-field={field}")));
            }
            Input::Json(body) => {
                gh.args.extend(
                    ["--input=-", "--header=Content-Type: application/json"].map(Into::into),
                );
                gh.stdin = body.to_string();
            }
        }
        // These would colour the JSON, or print the requests.
        let env = self.git.env.clone().remove("CLICOLOR_FORCE").remove("GH_FORCE_TTY");
        let env = env.remove("GH_DEBUG").remove("DEBUG").set("GH_NO_UPDATE_NOTIFIER", "1");
        let gh = gh.with_dir(&self.git.dir).with_env(env).with_timeout(GITHUB_TIMEOUT);
        let secrets = &self.git.supervision.secrets;
        let mut verbatim = self.git.supervision.clone();
        verbatim.secrets = secrets.without_redaction();

        let run = gh.capture_apart(GIT_MAX_OUTPUT_BYTES, &verbatim).await;
        let run =
            run.map_err(|error| setup_fault(anyhow!("a pull request needs `gh`: {error}")))?;
        let request = format!("`gh api {path}` on {}", self.host);
        match run.ending {
            Ending::Stopped => Err(Halt::Interrupted),
            ending if ending.success() => serde_json::from_str(&run.output)
                .map_err(|error| setup_fault(anyhow!("{request} gave an unknown answer: {error}"))),
            ending => {
                let said =
                    secrets.redact(&format!("{} {}", run.stderr.trim(), details(&run.output)));
                Err(setup_fault(anyhow!(
                    "{request} {ending}; {advice}, then resume. {}",
                    said.trim()
                )))
            }
        }
    }
}

const TRY_AGAIN: &str = "check the network and the token's access to pull requests";

enum Input<'a> {
    None,
    /// As `name=value`.
    Query(&'a [String]),
    Json(Value),
}

/// Of a refusal, some versions of `gh` print only "Validation Failed". The reasons are in its body.
fn details(body: &str) -> String {
    let body: Value = serde_json::from_str(body).unwrap_or_default();
    let errors = body["errors"].as_array().into_iter().flatten();
    errors.filter_map(|error| error["message"].as_str()).collect::<Vec<_>>().join(" ")
}

fn cut(mut text: String, most_chars: usize) -> String {
    if text.chars().count() > most_chars {
        text = text.chars().take(most_chars - 1).chain(['…']).collect();
    }
    text
}
