//! Reading a work tree into the user's repository, for a merge or a remote worker.

use std::path::PathBuf;

use anyhow::Result;
use smithers_checkpoints::OwnFiles;
use smithers_core::engine::Step;
use smithers_core::use_db;

use crate::command::Git;
use crate::repository::Repository;

impl Repository {
    /// Writes a tree of the files as they are now, using `git` from [`Self::with_scratch_index`].
    /// Like a checkpoint, it leaves out the run's own log and database.
    ///
    /// A checkpoint cannot stand in for it. This tree is compared and merged with commits, so it
    /// must be in the user's repository, with their filters applied and submodules as commits.
    pub async fn snapshot(git: &Git) -> Result<String> {
        let exclusions: Vec<_> =
            own_files(git).await?.iter().map(|file| format!(":(exclude,literal){file}")).collect();
        let mut add = vec!["add", "--all", "--sparse", "--ignore-errors", "--"];
        add.extend(exclusions.iter().map(String::as_str));
        let with_magic =
            Git { env: git.env.clone().remove("GIT_LITERAL_PATHSPECS"), ..git.clone() };
        // Exit code 1 says that something was left out, such as a file that cannot be read.
        with_magic.run_optional(&add).await?;
        git.run(&["write-tree"]).await
    }
}

/// Those of the run's own files that `git add --all` would take.
async fn own_files(git: &Git) -> Result<Vec<String>> {
    let own = OwnFiles::new(database());
    let mut found = Vec::new();
    if own.may_be_in(&git.dir) {
        let args = ["ls-files", "-z", "--others", "--modified", "--exclude-standard"];
        for file in git.list(&args).await? {
            let path = git.dir.join(&file);
            if path.symlink_metadata().is_ok_and(|metadata| own.has(&path, &metadata)) {
                found.push(file);
            }
        }
    }
    Ok(found)
}

/// A remote worker has no run, and so no database.
pub(crate) fn database() -> Option<PathBuf> {
    Step::current()?;
    use_db().path()?.canonicalize().ok()
}
