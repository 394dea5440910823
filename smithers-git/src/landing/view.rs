//! Which ignored files a check may see, besides those that a tool is known to have made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::build_output::{is_build_output, is_made_by_tool};
use crate::managed::ManagedWorktree;
use crate::worktree::stamp;

pub(super) struct View {
    /// What `copy` and `setup` gave the worktree.
    provided: Vec<PathBuf>,
    /// The build folders that are as set-up or an earlier check left them.
    untouched: Vec<PathBuf>,
}

impl View {
    pub fn of(managed: &ManagedWorktree) -> Result<Self> {
        let top = &managed.path;
        let mut untouched = Vec::new();
        for (path, stamped) in managed.require_record()?.stamps {
            if is_build_output(top, path.as_ref()) && stamp(&top.join(&path)) == stamped {
                untouched.push(path.into());
            }
        }
        let provided = managed.provided()?.into_iter().map(PathBuf::from).collect();
        Ok(Self { provided, untouched })
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        [&self.provided[..], &self.untouched].concat()
    }

    /// Records how the check has left the build folders among the `ignored` paths, so that a step's
    /// later work in one can be told. Call it while the steps' own files are still out of the way.
    pub fn note_builds(&self, managed: &ManagedWorktree, ignored: &BTreeSet<String>) -> Result<()> {
        let top = &managed.path;
        let mut stamps = Vec::new();
        for name in ignored {
            let path = Path::new(name);
            if is_build_output(top, path)
                && !is_made_by_tool(top, path)
                && !self.may_hold_work(path)
            {
                stamps.push((name.clone(), stamp(&top.join(path))));
            }
        }
        if stamps.is_empty() {
            return Ok(());
        }
        let mut record = managed.require_record()?;
        record.stamps.extend(stamps);
        managed.save(&record)
    }

    /// What was provided stays in view even if a step has written to it.
    fn may_hold_work(&self, path: &Path) -> bool {
        let mut touched = self.provided.iter().filter(|it| !self.untouched.contains(it));
        touched.any(|it| it.starts_with(path) || path.starts_with(it))
    }
}
