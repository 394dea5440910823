//! Telling whether a loop's iteration changed any file.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use smithers_context::use_dir;
use smithers_core::engine::Fingerprint;
use smithers_process::Supervision;

use crate::command::Git;
use crate::repository::{Repository, path_arg};

/// What `stall_after` compares: `HEAD`, and the content of every file that git does not ignore.
///
/// It looks at the work tree of the loop's directory, and writes nothing to the repository. Outside
/// a repository it is constant.
pub fn fingerprint() -> Fingerprint {
    Fingerprint(Arc::new(|| Box::pin(compute(use_dir()))))
}

async fn compute(dir: PathBuf) -> Result<String> {
    if !dir.canonicalize()?.ancestors().any(|folder| folder.join(".git").exists()) {
        // Git need not even be installed.
        return Ok(String::new());
    }
    let Some(repo) = Repository::find(Git::new(dir, Supervision::default())).await? else {
        return Ok(String::new());
    };
    let (mut git, scratch) = repo.with_scratch_index()?;
    let objects = scratch.path().join("objects");
    fs::create_dir_all(objects.join("info"))?;
    fs::write(objects.join("info/alternates"), path_arg(&repo.common_dir.join("objects"))?)?;
    git.env = git.env.set("GIT_OBJECT_DIRECTORY", path_arg(&objects)?);
    let files = Repository::snapshot(&git).await?;
    Ok(format!("{} {files}", repo.resolve("HEAD").await?.unwrap_or_default()))
}
