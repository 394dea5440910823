//! What differs between two checkpoints.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::checkpoint::Checkpoint;
use crate::git::{items, path_of};
use crate::patterns::check_ignore;
use crate::scratch_index::ScratchIndex;
use crate::store::{MISSING, Store};

pub(crate) const IGNORE_FILE: &str = ".gitignore";

/// How much a comparison finds out.
#[derive(Clone, Copy)]
enum Detail {
    /// Which files differ.
    Files,
    /// And by how many lines, for which git must read them all.
    Lines,
}

impl Detail {
    /// The options that make git print what [`parse`] reads.
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Files => &["-z", "--no-renames", "--raw", "--end-of-options"],
            Self::Lines => &["-z", "--no-renames", "--raw", "--numstat", "--end-of-options"],
        }
    }
}

const RECENT_DIFFS: usize = 32;

/// The differences that scans worked out on their way, by the old and the new tree.
#[derive(Default)]
pub(crate) struct RecentDiffs(Mutex<VecDeque<([String; 2], Vec<Difference>)>>);

/// One path that two checkpoints disagree on.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Difference {
    /// Relative to the top folder.
    pub path: PathBuf,
    /// `None` if it was added.
    pub old: Option<Entry>,
    /// `None` if it was deleted.
    pub new: Option<Entry>,
    /// `None` for a binary file, or if they were not counted.
    pub lines: Option<Lines>,
}

impl Difference {
    /// What happened to the file.
    pub fn kind(&self) -> ChangeKind {
        match (&self.old, &self.new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Deleted,
            _ => ChangeKind::Changed,
        }
    }
}

/// What happened to a file. One that was renamed counts as deleted and added. Deletions sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    /// It is gone.
    Deleted,
    /// Its content or its mode differs.
    Changed,
    /// It is new.
    Added,
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Deleted => "deleted",
            Self::Changed => "changed",
            Self::Added => "added",
        })
    }
}

/// A file or a link, as the store has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// As git has it: `0o100644`, `0o100755`, or `0o120000` for a link.
    pub mode: u32,
    /// The id of its content.
    pub id: String,
}

/// How many lines a change added and removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lines {
    /// Lines that are new.
    pub added: u64,
    /// Lines that are gone.
    pub removed: u64,
}

impl Lines {
    /// Reads the start of a line of `--numstat`. A binary file has `-` for both numbers.
    pub(crate) fn parse(counts: &[u8]) -> Option<Self> {
        let mut fields = counts.split(|byte| *byte == b'\t');
        let mut number = || str::from_utf8(fields.next()?).ok()?.parse().ok();
        Some(Self { added: number()?, removed: number()? })
    }
}

impl Store {
    /// The paths that differ between two checkpoints of one directory, in order.
    ///
    /// A path that either of them leaves out is not among them. Nor is a new one that `before`
    /// ignored: that may have been there all along, and must never be deleted for having been added.
    pub async fn diff(&self, before: &Checkpoint, after: &Checkpoint) -> Result<Vec<Difference>> {
        self.compare(before, after, Detail::Lines).await
    }

    /// The same without counting lines, which takes most of the time.
    pub async fn diff_uncounted(
        &self,
        before: &Checkpoint,
        after: &Checkpoint,
    ) -> Result<Vec<Difference>> {
        self.compare(before, after, Detail::Files).await
    }

    async fn compare(
        &self,
        before: &Checkpoint,
        after: &Checkpoint,
        detail: Detail,
    ) -> Result<Vec<Difference>> {
        if before.tree == after.tree {
            return Ok(Vec::new());
        }
        let mut differences = self.compare_trees(&before.tree, &after.tree, detail).await?;
        let may_ignore_less = may_ignore_less(before, after, &differences);
        differences.retain(|it| !before.leaves_out(&it.path) && !after.leaves_out(&it.path));
        if may_ignore_less {
            let added = differences.iter().filter(|it| it.old.is_none()).map(|it| &*it.path);
            let ignored = self.ignored_by(before, added.collect()).await?;
            differences.retain(|difference| !ignored.contains(&difference.path));

            // A tool's cache often brings a `.gitignore` that ignores itself.
            let new_rules =
                differences.iter().filter(|it| it.old.is_none() && it.path.ends_with(IGNORE_FILE));
            let ignored = self.ignored_by(after, new_rules.map(|it| &*it.path).collect()).await?;
            differences.retain(|difference| !ignored.contains(&difference.path));
        }
        Ok(differences)
    }

    /// All that differs between two trees, whatever a checkpoint says of it.
    pub(crate) async fn diff_trees(&self, old: &str, new: &str) -> Result<Vec<Difference>> {
        self.compare_trees(old, new, Detail::Lines).await
    }

    async fn compare_trees(&self, old: &str, new: &str, detail: Detail) -> Result<Vec<Difference>> {
        if let Ok(recent) = self.recent_diffs().0.lock()
            && let Some((_, differences)) = recent.iter().find(|(trees, _)| *trees == [old, new])
        {
            return Ok(differences.clone());
        }
        let git = self.git()?.args(["diff-tree", "-r"]).args(detail.options()).args([old, new]);
        let output = git.run().await.context(MISSING)?;
        parse(&output).context("`git diff-tree` printed something unexpected")
    }

    /// The same between a tree and an index.
    pub(crate) async fn diff_index(&self, old: &str, index: &Path) -> Result<Vec<Difference>> {
        let git = self.git()?.env("GIT_INDEX_FILE", index).args(["diff-index", "--cached"]);
        let output = git.args(Detail::Lines.options()).args([old, "--"]).run().await?;
        parse(&output).context("`git diff-index` printed something unexpected")
    }

    pub(crate) fn remember_diff(&self, old: &str, new: &str, differences: Vec<Difference>) {
        if let Ok(mut recent) = self.recent_diffs().0.lock() {
            recent.push_front(([old.to_owned(), new.to_owned()], differences));
            recent.truncate(RECENT_DIFFS);
        }
    }

    /// The content of a file, or the target of a link.
    pub async fn read(&self, entry: &Entry) -> Result<Vec<u8>> {
        self.git()?.args(["cat-file", "blob", &entry.id]).run().await
    }

    /// Those of `paths` that the rules of a checkpoint ignore.
    pub async fn ignored_by(
        &self,
        checkpoint: &Checkpoint,
        paths: Vec<&Path>,
    ) -> Result<HashSet<PathBuf>> {
        if paths.is_empty() {
            return Ok(HashSet::new());
        }
        // Git reads rules only from files, so the checkpoint's are written to a folder of their own.
        let rules = TempDir::new_in(self.scratch())?;
        let index = ScratchIndex::of_tree(self, &checkpoint.tree).await?;
        let git = || index.git_with_work_tree(rules.path());
        let files = git()?
            .args(["ls-files", "-z", "--", &format!(":(glob)**/{IGNORE_FILE}")])
            .run()
            .await?;
        git()?.args(["checkout-index", "-z", "--stdin"]).input(files).run().await?;

        let check = git()?.config("core.excludesFile", self.excludes_file(checkpoint.excludes));
        check_ignore(check, &paths).await
    }
}

/// Whether `after` may hold a file that was there all along, and that `before` ignored.
pub(crate) fn may_ignore_less(
    before: &Checkpoint,
    after: &Checkpoint,
    differences: &[Difference],
) -> bool {
    before.excludes != after.excludes
        || before.forced != after.forced
        || before.epoch != after.epoch
        || differences.iter().any(|difference| difference.path.ends_with(IGNORE_FILE))
}

/// Git prints `:MODE MODE ID ID STATUS` and a path for each file, and then the counts for each.
fn parse(output: &[u8]) -> Option<Vec<Difference>> {
    let mut items = items(output).peekable();
    let mut differences = Vec::new();
    while let Some(header) = items.next_if(|item| item.starts_with(b":")) {
        let fields: Vec<_> = str::from_utf8(&header[1..]).ok()?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _] = fields[..] else { return None };
        let entry = |mode, id: &str| {
            let mode = u32::from_str_radix(mode, 8).ok().filter(|mode| *mode != 0)?;
            Some(Entry { mode, id: id.to_owned() })
        };
        let path = path_of(items.next()?);
        differences.push(Difference {
            path,
            old: entry(old_mode, old_id),
            new: entry(new_mode, new_id),
            lines: None,
        });
    }
    for (difference, counts) in differences.iter_mut().zip(items) {
        difference.lines = Lines::parse(counts);
    }
    Some(differences)
}
