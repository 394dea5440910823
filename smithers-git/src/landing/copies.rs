//! Keeping the content of copied files, such as `.env`, from landing under another name.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Landing;
use crate::build_output::is_made_by_tool;
use crate::causes::CannotLand;
use crate::commit::listing::files_of;
use crate::file_diff::FileDiff;
use crate::staging::path_lines;

/// A file that was copied into the worktree.
struct CopiedFile {
    /// Relative to the top.
    name: PathBuf,
    /// The copy or the original. A step may have edited or moved the copy, so both count.
    file: PathBuf,
    size: u64,
}

impl Landing<'_> {
    /// Fails for repair if `change`, which the worktree's files have, gives a file the content of a
    /// copied one. It starts no process unless one has.
    pub(super) async fn refuse_copies(&self, tip: &str, change: &[FileDiff]) -> Result<()> {
        let copies = self.copied_files()?;
        let mut found = Vec::new();
        for diff in change {
            let Some(entry) = &diff.new else { continue };
            let file = self.repo.dir.join(&diff.path);
            // A file that the user has committed since it was copied is like any other.
            if copies.iter().all(|copy| copy.name != diff.path)
                && let Some(copy) = copy_with_content_of(&copies, &file)
            {
                found.push((diff, entry, copy));
            }
        }
        if found.is_empty() {
            return Ok(());
        }
        let public = self.content_ids(tip).await?;
        found.retain(|(_, entry, _)| !public.contains(&entry.id));
        let Some((_, _, copy)) = found.first() else { return Ok(()) };
        let mut reason = format!(
            "the content of a file that was copied into the worktree, such as {:?}, cannot land \
             under another name; remove it, or replace its values with placeholders",
            copy.name
        );
        if self.options.keep_commits {
            reason += &format!(". If you have committed it, {}", advice_to_recommit(tip));
        }
        let files: Vec<_> = found.iter().map(|(diff, ..)| diff.path.clone()).collect();
        Err(CannotLand::because(reason, &files))
    }

    /// The ids that the copied files' contents have in a commit, but for those that `tip` has.
    pub(super) async fn private_ids(&self, tip: &str) -> Result<BTreeSet<String>> {
        let files: Vec<_> = self.copied_files()?.into_iter().map(|copy| copy.file).collect();
        if files.is_empty() {
            return Ok(BTreeSet::new());
        }
        let args = ["hash-object", "--stdin-paths"];
        let ids = self.repo.run_with_stdin(&args, &path_lines(&files)).await?;
        let ids: BTreeSet<_> = ids.lines().map(str::to_owned).collect();
        Ok(&ids - &self.content_ids(tip).await?)
    }

    async fn content_ids(&self, commit: &str) -> Result<BTreeSet<String>> {
        let files = files_of(self.repo, Some(commit)).await?;
        Ok(files.into_values().map(|entry| entry.id).collect())
    }

    /// Those that are not empty, and are not in a tool's folder such as `node_modules`.
    fn copied_files(&self) -> Result<Vec<CopiedFile>> {
        let managed = &self.worktree.managed;
        let copied = managed.copied()?;
        let mut copies = Vec::new();
        for top in [&managed.main.dir, &managed.path] {
            let mut names: Vec<_> = copied.iter().map(PathBuf::from).collect();
            while let Some(name) = names.pop() {
                let file = top.join(&name);
                let Ok(found) = file.metadata() else { continue };
                if found.is_file() && found.len() > 0 {
                    copies.push(CopiedFile { name, file, size: found.len() });
                } else if found.is_dir()
                    && !file.is_symlink()
                    && !name.ends_with(".git")
                    && !is_made_by_tool(top, &name)
                {
                    let entries = fs::read_dir(file).into_iter().flatten().flatten();
                    names.extend(entries.map(|entry| name.join(entry.file_name())));
                }
            }
        }
        Ok(copies)
    }
}

/// The failure for a `commit` of the branch in which `file` has a copied file's content.
pub(super) fn committed_copy_error(commit: &str, file: PathBuf, tip: &str) -> anyhow::Error {
    let reason = format!(
        "in the commit {commit:.12} this has the content of a file that was copied into the \
         worktree, which cannot land under another name; {}",
        advice_to_recommit(tip)
    );
    CannotLand::because(reason, &[file])
}

fn advice_to_recommit(tip: &str) -> String {
    format!("make the commits anew without it, as after `git reset {tip:.12}`")
}

fn copy_with_content_of<'c>(copies: &'c [CopiedFile], file: &Path) -> Option<&'c CopiedFile> {
    let size = file.symlink_metadata().ok().filter(|found| found.is_file())?.len();
    let mut alike = copies.iter().filter(|copy| copy.size == size).peekable();
    alike.peek()?;
    let content = fs::read(file).ok()?;
    alike.find(|copy| fs::read(&copy.file).is_ok_and(|other| other == content))
}
