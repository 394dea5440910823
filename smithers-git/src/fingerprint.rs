//! Telling whether a loop's iteration changed any file.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use smithers_core::engine::Fingerprint;

use crate::command::Git;
use crate::tree::{Tree, text};
use smithers_context::use_dir;
use smithers_process::Supervision;

/// What `stall_after` compares: `HEAD`, and the content of every file that git does not ignore.
///
/// It looks at the work tree of the loop's directory, and writes nothing to the repository. Outside
/// a repository it is constant.
pub fn fingerprint() -> Fingerprint {
    Fingerprint(Arc::new(|| Box::pin(sum_up(use_dir()))))
}

async fn sum_up(dir: PathBuf) -> Result<String> {
    if !dir.canonicalize()?.ancestors().any(|folder| folder.join(".git").exists()) {
        // Git need not even be installed.
        return Ok(String::new());
    }
    let Some(tree) = Tree::find(Git::new(dir, Supervision::default())).await? else {
        return Ok(String::new());
    };
    let (mut git, scratch) = tree.with_scratch_index()?;
    let objects = scratch.path().join("objects");
    fs::create_dir_all(objects.join("info"))?;
    fs::write(objects.join("info/alternates"), text(&tree.common_dir.join("objects"))?)?;
    git.env = git.env.set("GIT_OBJECT_DIRECTORY", text(&objects)?);
    let files = Tree::snapshot(&git).await?;
    Ok(format!("{} {files}", tree.resolve("HEAD").await?.unwrap_or_default()))
}
