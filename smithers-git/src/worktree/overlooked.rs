//! Finding the edits that `git update-index --assume-unchanged` or `--skip-worktree` hides.

use std::fs;

use anyhow::Result;
use smithers_db::engine::{git_common_dir, git_dir_of};

use super::contents::Status;
use crate::command::Git;
use crate::repository::Repository;
use crate::staging::Listing;

/// The signature and the version of an index that has no room for `--skip-worktree`.
const PLAIN_INDEX: &[u8] = b"DIRC\0\0\0\x02";
/// In an entry, the times, the mode and such come before the id, and the flags after it.
const STAT_BYTES: usize = 40;
const ASSUME_UNCHANGED: u8 = 0x80;
/// Names the extension by which an index has its entries in another file.
const SPLIT_INDEX: &[u8] = b"link";

impl Status {
    /// Like [`Self::of`], with the edits to files that git was told to overlook.
    pub async fn of_all_files(git: &Git) -> Result<Self> {
        let status = Self::of(git).await?;
        let (Some(git_dir), Some(common_dir)) = (git_dir_of(&git.dir), git_common_dir(&git.dir))
        else {
            return Ok(status);
        };
        let index = fs::read(git_dir.join("index")).unwrap_or_default();
        if overlooks_nothing(&index, status.head.len() / 2) == Some(true) {
            return Ok(status);
        }
        let repo = Repository { git: git.clone(), git_dir, common_dir };
        let listing = Listing::read(&repo).await?;
        if listing.overlooked.is_empty() {
            return Ok(status);
        }
        let (scratch, _folder) = repo.with_scratch_index()?;
        listing.stop_overlooking(&scratch).await?;
        Self::of(&scratch).await
    }
}

/// Spares a process in the usual case. `None` if only git can tell.
fn overlooks_nothing(index: &[u8], id_bytes: usize) -> Option<bool> {
    if !matches!(id_bytes, 20 | 32) {
        return None;
    }
    let (count, mut rest) = index.strip_prefix(PLAIN_INDEX)?.split_first_chunk()?;
    let flags = STAT_BYTES + id_bytes;
    let name = flags + 2;
    for _ in 0..u32::from_be_bytes(*count) {
        if rest.get(flags)? & ASSUME_UNCHANGED != 0 {
            return Some(false);
        }
        let name_bytes = rest.get(name..)?.iter().position(|byte| *byte == 0)?;
        rest = rest.get((name + name_bytes + 1).next_multiple_of(8)..)?;
    }
    let may_be_split = rest.windows(SPLIT_INDEX.len()).any(|bytes| bytes == SPLIT_INDEX);
    (!may_be_split).then_some(true)
}
