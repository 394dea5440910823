//! The remote that pull requests are pushed to, and git's calls to it.

use anyhow::{Context, Result, anyhow, bail};
use smithers_core::Halt;
use smithers_process::{Ending, Env, Process};

use super::access::setup_fault;
use crate::limits::GITHUB_TIMEOUT;
use crate::repository::{Branch, Repository};

pub(super) struct Remote {
    pub name: String,
    /// Where pushes go.
    pub url: String,
    pub location: Location,
    /// Its environment has the tokens for that host.
    pub repo: Repository,
}

#[derive(Debug, PartialEq)]
pub(super) struct Location {
    pub host: String,
    /// As `owner/name`.
    pub repository: String,
    is_ssh: bool,
}

impl Remote {
    /// The one that `remote.pushDefault` names, or else `origin`, or else the only one.
    pub async fn find(mut repo: Repository) -> Result<Self> {
        let mut urls = Vec::new();
        let mut chosen = None;
        for (key, value) in repo.config(r"^remote\.(pushdefault|.*\.url)$").await? {
            match key.strip_prefix("remote.").and_then(|key| key.strip_suffix(".url")) {
                Some(name) => urls.push((name.to_owned(), value.unwrap_or_default())),
                None => chosen = value,
            }
        }
        let name = match (chosen, &urls[..]) {
            (Some(name), _) => name,
            (None, [(only, _)]) => only.clone(),
            (None, _) => "origin".to_owned(),
        };
        let Some((_, written)) = urls.iter().find(|(remote, _)| *remote == name) else {
            bail!(
                "a pull request needs the remote `{name}`; add it with `git remote add`, or name \
                 another with `git config remote.pushDefault`"
            );
        };
        let url = repo.run(&["remote", "get-url", "--push", "--", &name]).await?;
        // `insteadOf` may expand a short name, or turn the address into that of a local mirror.
        let mut location =
            Location::parse(&url).or_else(|| Location::parse(written)).with_context(|| {
                format!(
                    "the remote `{name}` is not a repository on GitHub; name one that is with \
                 `git config remote.pushDefault`"
                )
            })?;
        location.resolve_alias(&repo).await;

        repo.git.env = repo.git.env.then(&tokens_for(&location.host));
        // The user's own helpers come first.
        let helper = format!("credential.https://{}.helper=!gh auth git-credential", location.host);
        repo.git = repo.with_setting(helper);
        Ok(Self { name, url, location, repo })
    }

    /// Runs a git command that uses the network. `purpose` follows "could not" in its failure.
    async fn call(&self, purpose: &str, args: &[&str]) -> Result<String, Halt> {
        let run = self.repo.run_unchecked(args, "").await.map_err(setup_fault)?;
        if run.ending == Ending::Stopped {
            return Err(Halt::Interrupted);
        }
        self.repo.checked_output(args, run).map_err(|error| {
            let name = &self.name;
            setup_fault(anyhow!("could not {purpose} `{name}`; mend that, then resume. {error}"))
        })
    }

    /// Logs in as a push does, and changes nothing.
    pub async fn try_push(&self) -> Result<(), Halt> {
        let refspec = "+HEAD:refs/heads/smithers-access-check";
        self.call("push to", &[&PUSH[..], &["--dry-run", "--", &self.name, refspec]].concat())
            .await
            .map(drop)
    }

    /// Where these branches are there now.
    pub async fn tips(&self, branches: [&Branch; 2]) -> Result<[Option<String>; 2], Halt> {
        let references = branches.map(Branch::reference);
        let args = ["ls-remote", "--", &self.url, &references[0], &references[1]];
        let listed = self.call("read", &args).await?;
        Ok(references.map(|reference| {
            let mut tips = listed.lines().filter_map(|line| line.split_once('\t'));
            tips.find(|(_, name)| *name == reference).map(|(tip, _)| tip.to_owned())
        }))
    }

    /// Makes sure that the repository has `tip`, of `branch`. No reference changes.
    pub async fn fetch(&self, branch: &Branch, tip: &str) -> Result<(), Halt> {
        if self.repo.resolve(tip).await?.is_some() {
            return Ok(());
        }
        let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        let reference = branch.reference();
        let args = [&["fetch"], &options[..], &["--", &self.url, &reference]].concat();
        self.call("fetch from", &args).await.map(drop)
    }

    /// Moves `branch` there to `commit`, unless it is no longer at `expected`.
    pub async fn push(
        &self,
        commit: &str,
        branch: &Branch,
        expected: Option<&str>,
    ) -> Result<(), Halt> {
        let reference = branch.reference();
        let lease = format!("--force-with-lease={reference}:{}", expected.unwrap_or_default());
        let refspec = format!("{commit}:{reference}");
        let args = [&PUSH[..], &[&lease, "--", &self.name, &refspec]].concat();
        self.call("push to", &args).await.map(drop)
    }
}

/// Whatever is configured, only the one branch goes out.
const PUSH: [&str; 5] =
    ["push", "--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"];

/// `gh` would send an enterprise token to any host that it is pointed at, so that goes only to the
/// one in `GH_HOST`.
fn tokens_for(host: &str) -> Env {
    let inherited = Env::default();
    let is_githubs =
        ["github.com", "github.localhost"].contains(&host) || host.ends_with(".ghe.com");
    let is_named = inherited.get("GH_HOST").is_some_and(|named| named.eq_ignore_ascii_case(host));
    let mut env = Env::default();
    for (name, applies) in [
        ("GH_TOKEN", is_githubs),
        ("GITHUB_TOKEN", is_githubs),
        ("GH_ENTERPRISE_TOKEN", is_named),
        ("GITHUB_ENTERPRISE_TOKEN", is_named),
    ] {
        env = match inherited.get(name).filter(|_| applies) {
            Some(token) => env.set(name, token),
            None => env.remove(name),
        };
    }
    env
}

impl Location {
    /// Reads `https://host/owner/name.git`, `ssh://git@host:22/owner/name` or `git@host:owner/name`.
    fn parse(url: &str) -> Option<Self> {
        let (is_ssh, (authority, path)) = match url.split_once("://") {
            Some((scheme, rest)) => (scheme.contains("ssh"), rest.split_once('/')?),
            None => (true, url.split_once(':')?),
        };
        let host = authority.rsplit('@').next()?.split(':').next()?.to_ascii_lowercase();
        let path = path.trim_matches('/');
        let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
        let is_name = |part: &&str| {
            part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
                && !part.trim_matches('.').is_empty()
        };
        let is_valid = [host.as_str(), owner, name].iter().all(is_name) && !host.starts_with('-');
        is_valid.then(|| Self { host, repository: format!("{owner}/{name}"), is_ssh })
    }

    /// People with two accounts give the host another name in SSH's configuration.
    async fn resolve_alias(&mut self, repo: &Repository) {
        if self.is_ssh && self.host != "github.com" {
            let ssh = Process::new("ssh", ["-G", &self.host]).with_timeout(GITHUB_TIMEOUT);
            if let Ok(run) = ssh.capture(&repo.supervision).await
                && let Some(host) = run.output.lines().find_map(|it| it.strip_prefix("hostname "))
            {
                self.host = host.to_owned();
            }
        }
        if self.host.ends_with(".github.com") {
            self.host = "github.com".to_owned();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Location;

    #[test]
    fn every_form_of_address_names_its_host_and_repository() {
        for url in [
            "https://github.com/me/my.app",
            "https://user:token@GitHub.com/me/my.app.git/",
            "ssh://git@github.com:22/me/my.app.git",
            "git@github.com:me/my.app.git",
        ] {
            let Location { host, repository, .. } = Location::parse(url).unwrap();
            assert_eq!([host, repository], ["github.com", "me/my.app"], "{url}");
        }
        for url in
            ["/srv/me/app.git", "file:///me/app", "-x:me/app", "https://host/a/b/c", "h:../a"]
        {
            assert_eq!(Location::parse(url), None, "{url}");
        }
    }
}
