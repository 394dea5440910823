//! Telling whether conflicts have been resolved.
//!
//! The index cannot say: an agent may leave a resolved file unstaged, or commit one with its
//! markers.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smithers_core::Failure;

use crate::causes::Conflict;
use crate::json_file::JsonFile;
use crate::repository::Repository;

/// The files in which two commits disagreed.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Conflicts {
    files: BTreeSet<String>,
    sides: Vec<String>,
    /// When git wrote each file that has no markers, because it is binary or one side deleted it.
    #[serde(default)]
    unmarked: BTreeMap<String, SystemTime>,
}

impl Conflicts {
    /// The file in which `<Merge>` keeps the conflicts that it met, until they are resolved.
    pub fn file(repo: &Repository) -> JsonFile<Self> {
        JsonFile::new(repo.git_dir.join("smithers-conflicts.json"))
    }

    /// The conflicts that the index has now.
    pub async fn unmerged(repo: &Repository) -> Result<Option<Self>> {
        let entries = repo.list(&["ls-files", "-z", "--unmerged"]).await?;
        let files: BTreeSet<_> =
            entries.iter().filter_map(|entry| Some(entry.split_once('\t')?.1.into())).collect();
        if files.is_empty() {
            return Ok(None);
        }
        let sides = [repo.resolve("HEAD").await?, repo.resolve("MERGE_HEAD").await?];
        Ok(Some(Self { files, sides: sides.into_iter().flatten().collect(), ..Self::default() }))
    }

    /// Stores them. Call it right after the merge, before anything else writes the files.
    pub async fn record(&mut self, repo: &Repository, sides: [&str; 2]) -> Result<()> {
        self.sides = sides.map(str::to_owned).into();
        for file in &self.files {
            if let Some(time) = written_at(repo, file)
                && !self.has_markers(repo, file).await?
            {
                self.unmarked.insert(file.clone(), time);
            }
        }
        Self::file(repo).write(self)
    }

    pub fn into_error(self) -> anyhow::Error {
        Failure::caused_by(&Conflict { files: self.files.into_iter().collect() }).into()
    }

    /// Fails with a [`Conflict`] while any file that had one still has markers, or never had any
    /// and has been neither written, deleted nor staged.
    pub async fn require_resolved(repo: &Repository) -> Result<()> {
        let mut files = BTreeSet::new();
        let unmerged = Self::unmerged(repo).await?.unwrap_or_default();
        let recorded = Self::file(repo).read()?.unwrap_or_default();
        let unrecorded = Self {
            files: &unmerged.files - &recorded.files,
            sides: unmerged.sides,
            ..Self::default()
        };
        for conflicts in [&recorded, &unrecorded] {
            for file in &conflicts.files {
                let is_untouched =
                    unmerged.files.contains(file) && conflicts.is_as_git_wrote_it(repo, file);
                if is_untouched || conflicts.has_markers(repo, file).await? {
                    files.insert(file.clone());
                }
            }
        }
        if files.is_empty() { Ok(()) } else { Err(Self { files, ..Self::default() }.into_error()) }
    }

    /// Whether `file` never had markers, and has not been written since the merge.
    fn is_as_git_wrote_it(&self, repo: &Repository, file: &str) -> bool {
        self.unmarked.get(file).is_some_and(|&then| written_at(repo, file) == Some(then))
    }

    /// Whether `file` has more marker lines than either side had. Lines that only look like
    /// markers, such as a heading's underline, were there before the merge.
    async fn has_markers(&self, repo: &Repository, file: &str) -> Result<bool> {
        let content = fs::read(on_disk(repo, file)).unwrap_or_default();
        let now = count_markers(&String::from_utf8_lossy(&content));
        if now == [0; 4] {
            return Ok(false);
        }
        let mut before = [0; 4];
        for side in &self.sides {
            let blob =
                repo.run_unchecked(&["cat-file", "blob", &format!("{side}:{file}")], "").await?;
            for (most, count) in before.iter_mut().zip(count_markers(&blob.output)) {
                *most = count.max(*most);
            }
        }
        // Both sides may have added an underline, so `=======` counts only if neither had one.
        let has_new_separator = now[0] > 0 && before[0] == 0;
        Ok(has_new_separator || (1..4).any(|kind| now[kind] > before[kind]))
    }
}

fn written_at(repo: &Repository, file: &str) -> Option<SystemTime> {
    on_disk(repo, file).symlink_metadata().ok()?.modified().ok()
}

/// The path of a file that git named. Bytes that are not UTF-8 were replaced in that name, so those
/// parts are looked up.
fn on_disk(repo: &Repository, file: &str) -> PathBuf {
    let mut path = repo.dir.clone();
    for part in file.split('/') {
        let mut name = OsString::from(part);
        if part.contains(char::REPLACEMENT_CHARACTER)
            && let Ok(entries) = fs::read_dir(&path)
        {
            let mut names = entries.flatten().map(|entry| entry.file_name());
            name = names.find(|found| found.to_string_lossy() == part).unwrap_or(name);
        }
        path.push(name);
    }
    path
}

/// How many lines are markers, for each of `=`, `<`, `|` and `>`.
pub(crate) fn count_markers(text: &str) -> [usize; 4] {
    ['=', '<', '|', '>'].map(|sign| {
        let is_marker = |line: &&str| {
            let rest = line.trim_start_matches(sign);
            match (sign, line.len() - rest.len()) {
                ('=', length) => length == 7 && rest.is_empty(),
                (_, length) => length >= 7 && (rest.is_empty() || rest.starts_with(' ')),
            }
        };
        text.lines().filter(is_marker).count()
    })
}
