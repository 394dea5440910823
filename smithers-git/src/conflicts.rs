//! Telling whether conflicts have been resolved.
//!
//! The index cannot say: an agent may leave a resolved file unstaged, or commit one with its markers.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use smithers_core::Failure;

use crate::causes::Conflict;
use crate::files::Note;
use crate::tree::Tree;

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
    /// Where `<Merge>` keeps those that it met, until they are resolved.
    pub fn note(tree: &Tree) -> Note<Self> {
        Note::at(tree.git_dir.join("smithers-conflicts.json"))
    }

    /// Those that the index has now.
    pub async fn unmerged(tree: &Tree) -> Result<Option<Self>> {
        let entries = tree.list(&["ls-files", "-z", "--unmerged"]).await?;
        let files: BTreeSet<_> =
            entries.iter().filter_map(|entry| Some(entry.split_once('\t')?.1.into())).collect();
        if files.is_empty() {
            return Ok(None);
        }
        let sides = [tree.resolve("HEAD").await?, tree.resolve("MERGE_HEAD").await?];
        Ok(Some(Self { files, sides: sides.into_iter().flatten().collect(), ..Self::default() }))
    }

    /// Notes them, as a merge has just left them.
    pub async fn record(&mut self, tree: &Tree) -> Result<()> {
        for file in &self.files {
            if let Some(time) = written_at(tree, file)
                && !self.has_markers(tree, file).await?
            {
                self.unmarked.insert(file.clone(), time);
            }
        }
        Self::note(tree).write(self)
    }

    pub fn into_error(self) -> anyhow::Error {
        Failure::caused_by(&Conflict { files: self.files.into_iter().collect() }).into()
    }

    /// Fails with a [`Conflict`] while any file that had one still has markers, or never had any and has
    /// been neither written, deleted nor staged.
    pub async fn require_resolved(tree: &Tree) -> Result<()> {
        let mut files = BTreeSet::new();
        let unmerged = Self::unmerged(tree).await?.unwrap_or_default();
        for conflicts in Self::note(tree).read()?.iter().chain([&unmerged]) {
            for file in &conflicts.files {
                let is_untouched = unmerged.files.contains(file)
                    && conflicts
                        .unmarked
                        .get(file)
                        .is_some_and(|&then| written_at(tree, file) == Some(then));
                if is_untouched || conflicts.has_markers(tree, file).await? {
                    files.insert(file.clone());
                }
            }
        }
        if files.is_empty() { Ok(()) } else { Err(Self { files, ..Self::default() }.into_error()) }
    }

    /// Lines that only look like markers, such as a heading's underline, were there before.
    async fn has_markers(&self, tree: &Tree, file: &str) -> Result<bool> {
        let now =
            markers(&String::from_utf8_lossy(&fs::read(on_disk(tree, file)).unwrap_or_default()));
        let mut before = [0; 4];
        for side in self.sides.iter().filter(|_| now != [0; 4]) {
            let blob = tree.attempt(&["cat-file", "blob", &format!("{side}:{file}")], "").await?;
            let counts = markers(&blob.output);
            before = std::array::from_fn(|kind| before[kind].max(counts[kind]));
        }
        // Both sides may have added an underline, so one more `=======` alone is let through there.
        let is_left = |kind: usize| now[kind] > before[kind] && (kind != 0 || before[0] == 0);
        Ok((0..4).any(is_left))
    }
}

fn written_at(tree: &Tree, file: &str) -> Option<SystemTime> {
    on_disk(tree, file).symlink_metadata().ok()?.modified().ok()
}

/// The path of a file that git named. Bytes that are not UTF-8 were replaced in that name, so those parts are looked up.
fn on_disk(tree: &Tree, file: &str) -> PathBuf {
    let mut path = tree.dir.clone();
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
fn markers(text: &str) -> [usize; 4] {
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
