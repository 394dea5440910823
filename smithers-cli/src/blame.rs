//! Following a line of a file back through the checkpoints, to the change that wrote it.

use std::cmp::Reverse;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use similar::{Algorithm, DiffOp, capture_diff_slices_deadline};
use smithers_checkpoints::{Change, Entry, Store};

/// After this long, two versions of a file are matched more roughly.
const DIFF_TIMEOUT: Duration = Duration::from_secs(5);

/// One line of one version of a file.
#[derive(Clone)]
pub struct Line {
    content: Vec<u8>,
    /// The id of that content, if it was read from the store.
    id: Option<String>,
    /// From 0.
    index: usize,
}

impl Line {
    /// The line with this number, from 1, if `content` has so many.
    pub fn new(content: Vec<u8>, number: usize) -> Option<Self> {
        let index = number.checked_sub(1).filter(|index| *index < lines(&content).len())?;
        Some(Self { content, id: None, index })
    }

    /// The same line in another version of the file, if that has it.
    async fn find_in(&self, store: &Store, version: &Entry) -> Result<Option<Self>> {
        // A step usually finds the file as the one before left it.
        if self.id.as_ref() == Some(&version.id) {
            return Ok(Some(self.clone()));
        }
        let content = store.read(version).await?;
        let index = self.index_in(&content);
        Ok(index.map(|index| Self { content, id: Some(version.id.clone()), index }))
    }

    fn index_in(&self, content: &[u8]) -> Option<usize> {
        let deadline = Some(Instant::now() + DIFF_TIMEOUT);
        let (other, own) = (lines(content), lines(&self.content));
        for operation in capture_diff_slices_deadline(Algorithm::Patience, &other, &own, deadline) {
            if let DiffOp::Equal { old_index, new_index, len } = operation
                && (new_index..new_index + len).contains(&self.index)
            {
                return Some(old_index + (self.index - new_index));
            }
        }
        None
    }
}

/// Without their endings, which git may convert on the way through a merge.
fn lines(content: &[u8]) -> Vec<&[u8]> {
    let mut lines = Vec::new();
    for line in content.split_inclusive(|byte| *byte == b'\n') {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        lines.push(line.strip_suffix(b"\r").unwrap_or(line));
    }
    lines
}

/// Where a line came from, in one run.
pub struct Origin {
    /// The change in which it appeared, or each of those that overlapped when it did.
    pub changes: Vec<Change>,
    /// The change with which a merge brought it from there.
    pub landing: Option<Change>,
}

/// What a change did to a line.
enum Effect {
    /// It left the file without the line.
    Unrelated,
    /// It found the line there, as this.
    Kept(Line),
    /// It left the line there, as this.
    Wrote(Line),
}

/// A search for the origin of a line of the file at `path`, which is relative to a top folder.
pub struct Search<'s> {
    pub store: &'s Store,
    pub path: &'s Path,
    /// The line, in the oldest version that is known to have it.
    pub line: Line,
}

impl Search<'_> {
    /// Goes back through what one run did in `dir`, and on through a merge that landed the line there.
    pub async fn through(&mut self, run: &[Change], dir: &Path) -> Result<Option<Origin>> {
        let mut landing = None;
        let mut changes = self.writers(run.iter().filter(|change| change.dir == dir)).await?;
        let landings = Change::landings(run);
        while let Some((source, target)) =
            landings.iter().find(|(_, target)| changes.iter().any(|it| it.id == target.id))
        {
            let earlier = run.iter().filter(|it| it.dir == source.dir && it.id < source.id);
            let in_source = self.writers(earlier).await?;
            if in_source.is_empty() {
                break;
            }
            landing.get_or_insert_with(|| (*target).clone());
            changes = in_source;
        }
        Ok((!changes.is_empty()).then_some(Origin { changes, landing }))
    }

    /// The newest of `changes` that wrote the line, and those beside it that saw it appear too.
    async fn writers(&mut self, changes: impl Iterator<Item = &Change>) -> Result<Vec<Change>> {
        let changes: Vec<_> = changes.cloned().collect();
        let mut touching = self.store.touching(&changes, self.path).await?;
        touching.sort_by_key(|change| Reverse(change.ended));

        for (place, change) in touching.iter().enumerate() {
            match self.effect_of(change).await? {
                Effect::Unrelated => {}
                Effect::Kept(line) => self.line = line,
                Effect::Wrote(line) => {
                    self.line = line;
                    let mut writers = vec![(*change).clone()];
                    for other in touching[place + 1..].iter().filter(|it| it.overlaps(change)) {
                        if let Effect::Wrote(_) = self.effect_of(other).await? {
                            writers.push((*other).clone());
                        }
                    }
                    writers.sort_by_key(|change| change.id);
                    return Ok(writers);
                }
            }
        }
        Ok(Vec::new())
    }

    async fn effect_of(&self, change: &Change) -> Result<Effect> {
        let Some(after) = &change.after else { return Ok(Effect::Unrelated) };
        let differences = self.store.diff_uncounted(&change.before, after).await?;
        let Some(difference) = differences.iter().find(|it| it.path == self.path) else {
            return Ok(Effect::Unrelated);
        };
        let Some(new) = &difference.new else { return Ok(Effect::Unrelated) };
        let Some(left) = self.line.find_in(self.store, new).await? else {
            return Ok(Effect::Unrelated);
        };
        let found = match &difference.old {
            Some(old) => left.find_in(self.store, old).await?,
            None => None,
        };
        Ok(found.map_or(Effect::Wrote(left), Effect::Kept))
    }
}
