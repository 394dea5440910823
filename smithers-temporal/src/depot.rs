//! The refs on the git remote through which one attempt's files and messages travel.

use std::fmt;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smithers_agents::git::Git;
use smithers_agents::git::transfer::wrap;

const NOTE: &str = "note.json";

/// One ref of an attempt. Its commit holds a message, and its parent the files that go with that.
#[derive(Clone, Copy)]
pub(crate) enum Shelf {
    Order,
    Page(u32),
    Report,
}

impl fmt::Display for Shelf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Order => f.write_str("order"),
            Self::Page(number) => write!(f, "page-{number}"),
            Self::Report => f.write_str("report"),
        }
    }
}

/// It makes no local refs, so a kill leaves nothing behind on this side.
#[derive(Clone)]
pub(crate) struct Depot {
    pub git: Git,
    pub url: String,
    pub parcel: String,
}

impl Depot {
    pub fn reference(&self, shelf: impl fmt::Display) -> String {
        format!("refs/smithers/remote/{}/{shelf}", self.parcel)
    }

    pub async fn put(&self, shelf: Shelf, note: &impl Serialize, files: &[&str]) -> Result<()> {
        let note = serde_json::to_string(note)?;
        let blob = self.git.feed(&["hash-object", "-w", "--stdin"], &note).await?;
        let tree = self.git.feed(&["mktree"], &format!("100644 blob {blob}\t{NOTE}\n")).await?;
        let commit = wrap(&self.git, &tree, files).await?;
        self.push("--force", &format!("{commit}:{}", self.reference(shelf))).await
    }

    /// The commit on a shelf.
    pub async fn find(&self, shelf: Shelf) -> Result<Option<String>> {
        let found = self.git.run(&["ls-remote", "--", &self.url, &self.reference(shelf)]).await?;
        Ok(found.split_once('\t').map(|(commit, _)| commit.to_owned()))
    }

    /// Fetches a shelf, and gives its message and its commit.
    pub async fn take<T: DeserializeOwned>(&self, shelf: Shelf) -> Result<Option<(T, String)>> {
        let Some(commit) = self.find(shelf).await? else { return Ok(None) };
        let reference = self.reference(shelf);
        let options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
        self.git.run(&[&["fetch"], &options[..], &["--", &self.url, &reference]].concat()).await?;
        let note = self.git.run(&["cat-file", "blob", &format!("{commit}:{NOTE}")]).await?;
        let note = serde_json::from_str(&note).with_context(|| format!("`{reference}` is damaged"));
        Ok(Some((note?, commit)))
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
