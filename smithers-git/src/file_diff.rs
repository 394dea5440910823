//! How single files differ between trees, as git's raw format tells it.

use std::path::PathBuf;

use anyhow::Result;
use smithers_checkpoints::Entry;

use crate::command::Git;
use crate::commit::listing::{lines, unquote};

/// A file as one tree has it, or `None` if that tree lacks it.
pub(crate) type Version = Option<Entry>;

pub(crate) struct FileDiff {
    pub path: PathBuf,
    pub old: Version,
    pub new: Version,
}

const RAW: [&str; 4] = ["--raw", "--no-abbrev", "--no-renames", "--ignore-submodules=none"];

impl FileDiff {
    /// The files that differ between two commits or trees.
    pub async fn between(git: &Git, old: &str, new: &str) -> Result<Vec<Self>> {
        let args = [&["diff-tree", "-r"], &RAW[..], &[old, new, "--"]].concat();
        Ok(lines(git, &args).await?.iter().filter_map(|line| Self::parse(line)).collect())
    }

    /// What each commit changed, oldest first, of those that `tips` have and `known` do not.
    pub async fn of_commits(git: &Git, tips: &[&str], known: &[&str]) -> Result<Vec<Self>> {
        if tips.iter().all(|tip| known.contains(tip)) {
            return Ok(Vec::new());
        }
        let log = [
            "-c",
            "core.quotePath=true",
            "log",
            "--stdin",
            "--topo-order",
            "--reverse",
            "--root",
            "--diff-merges=first-parent",
            "--format=",
        ];
        let output = git.run_with_stdin(&[&log[..], &RAW].concat(), &range(tips, known)).await?;
        Ok(output.lines().filter_map(Self::parse).collect())
    }

    /// Reads a line such as `:100644 000000 <id> <id> D\t<path>`.
    fn parse(line: &str) -> Option<Self> {
        let (fields, path) = line.strip_prefix(':')?.split_once('\t')?;
        let fields: Vec<_> = fields.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, _status] = fields[..] else { return None };
        let version = |mode, id: &str| {
            let mode = u32::from_str_radix(mode, 8).ok().filter(|&mode| mode != 0)?;
            Some(Entry { mode, id: id.to_owned() })
        };
        Some(Self {
            path: unquote(path),
            old: version(old_mode, old_id),
            new: version(new_mode, new_id),
        })
    }

    pub fn reversed(self) -> Self {
        Self { path: self.path, old: self.new, new: self.old }
    }

    /// The mode that the file ends up with, unless it is deleted.
    pub fn new_mode(&self) -> Option<u32> {
        self.new.as_ref().map(|entry| entry.mode)
    }
}

/// The commits that `tips` have and `known` do not, as git reads them with `--stdin`.
pub(crate) fn range(tips: &[&str], known: &[&str]) -> String {
    let mut text = String::new();
    for tip in tips {
        text += &format!("{tip}\n");
    }
    for commit in known {
        text += &format!("^{commit}\n");
    }
    text
}
