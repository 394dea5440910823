//! Telling whether a loop's iteration changed any file.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use smithers_checkpoints::{Change, Checkpoint};
use smithers_context::use_dir;
use smithers_core::engine::{Fingerprint, Step};
use smithers_core::{Halt, use_db};
use smithers_db::engine::{git_dir_of, stable_hash};
use smithers_process::Supervision;

use crate::changes::{Freshness, Tracker};
use crate::command::Git;
use crate::repository::{Repository, path_arg};

/// What `stall_after` compares: the files and `HEAD` of the loop's work tree, and of every other
/// directory that its steps have changed.
pub fn fingerprint() -> Fingerprint {
    Fingerprint(Arc::new(|| Box::pin(compute(use_dir()))))
}

async fn compute(dir: PathBuf) -> Result<String> {
    let step = Step::current().context("a loop's files were asked for outside a run")?;
    let mut text = String::new();
    let mut own_root = None;
    // No step need have used the loop's directory: a `<Task>` or a callback may work there.
    if git_dir_of(&dir).is_some() {
        if let Some(directory) = Tracker::of(&step).directory(&step, &dir).await
            && let Some(now) = directory.checkpoint(&step, Freshness::New).await
        {
            text = describe(&now);
            own_root = Some(directory.files.root().to_owned());
        } else {
            text = without_checkpoints(dir).await?;
        }
    }

    step.sync().await.map_err(Halt::into_error)?;
    let below = format!("{}/", step.path());
    let mut changes = Change::all(&use_db()).await?;
    changes.retain(|change| change.id > step.id() && change.path.starts_with(&below));
    changes.retain(|change| Some(&change.dir) != own_root.as_ref());
    changes.sort_by_key(|change| change.ended);
    let mut others = BTreeMap::new();
    for change in &changes {
        if let Some(after) = &change.after
            && describe(after) != describe(&change.before)
        {
            others.insert(&change.dir, describe(after));
        }
    }
    if !others.is_empty() {
        text += &format!(" {:016x}", stable_hash(&format!("{others:?}")));
    }
    Ok(text)
}

fn describe(checkpoint: &Checkpoint) -> String {
    format!("{} {}", checkpoint.head.as_deref().unwrap_or_default(), checkpoint.tree)
}

/// Keeps the guard when checkpoints are off. It writes nothing to the repository.
async fn without_checkpoints(dir: PathBuf) -> Result<String> {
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
