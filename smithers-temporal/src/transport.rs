//! The refs on the git remote through which one attempt's files and messages travel.

use std::fmt;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smithers_git::Git;
use smithers_git::transfer::carrier_commit;

const MESSAGE_FILE: &str = "note.json";

/// One ref of an attempt. Its commit holds a message, and its parent the files that go with that.
#[derive(Clone, Copy)]
pub(crate) enum RefKind {
    Request,
    Page(u32),
    Report,
}

impl fmt::Display for RefKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request => f.write_str("order"),
            Self::Page(number) => write!(f, "page-{number}"),
            Self::Report => f.write_str("report"),
        }
    }
}

/// One attempt's refs on the git remote. It makes no local refs, so a kill leaves nothing behind on
/// this side.
#[derive(Clone)]
pub(crate) struct GitTransport {
    pub git: Git,
    pub url: String,
    /// The random name below which the refs are.
    pub transfer_id: String,
}

impl GitTransport {
    pub fn reference(&self, kind: impl fmt::Display) -> String {
        format!("refs/smithers/remote/{}/{kind}", self.transfer_id)
    }

    /// Pushes `message`, in a commit whose parents are `files`.
    pub async fn put(&self, kind: RefKind, message: &impl Serialize, files: &[&str]) -> Result<()> {
        let message = serde_json::to_string(message)?;
        let blob = self.git.run_with_stdin(&["hash-object", "-w", "--stdin"], &message).await?;
        let tree = self
            .git
            .run_with_stdin(&["mktree"], &format!("100644 blob {blob}\t{MESSAGE_FILE}\n"))
            .await?;
        let commit = carrier_commit(&self.git, &tree, files).await?;
        self.push("--force", &format!("{commit}:{}", self.reference(kind))).await
    }

    /// The commit that a ref has on the remote.
    pub async fn find(&self, kind: RefKind) -> Result<Option<String>> {
        let found = self.git.run(&["ls-remote", "--", &self.url, &self.reference(kind)]).await?;
        Ok(found.split_once('\t').map(|(commit, _)| commit.to_owned()))
    }

    /// Fetches a ref, and gives its message and its commit.
    pub async fn fetch<T: DeserializeOwned>(&self, kind: RefKind) -> Result<Option<(T, String)>> {
        let Some(commit) = self.find(kind).await? else { return Ok(None) };
        let reference = self.reference(kind);
        let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        self.git.run(&[&["fetch"], &options[..], &["--", &self.url, &reference]].concat()).await?;
        let message =
            self.git.run(&["cat-file", "blob", &format!("{commit}:{MESSAGE_FILE}")]).await?;
        let message =
            serde_json::from_str(&message).with_context(|| format!("`{reference}` is damaged"));
        Ok(Some((message?, commit)))
    }

    /// Removes all of the attempt's refs, by making them match local ones that do not exist.
    pub async fn clear(&self) -> Result<()> {
        self.push("--prune", &format!("refs/smithers/nothing/*:{}", self.reference("*"))).await
    }

    async fn push(&self, how: &str, refspec: &str) -> Result<()> {
        let options = ["--quiet", "--no-signed", "--no-follow-tags", "--recurse-submodules=no"];
        let args = [&["push", how], &options[..], &["--", &self.url, refspec]].concat();
        self.git.run(&args).await.map(drop)
    }
}
