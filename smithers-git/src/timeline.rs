//! What an execution has recorded of one directory.
//!
//! Each change is read once in a process, so asking does not cost more as the run goes on.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use smithers_checkpoints::{Change, Checkpoint, Reason};
use smithers_core::engine::Step;
use smithers_core::{Halt, use_db};
use smithers_db::{Seq, Task};

/// The kinds of attempt that are the workflow's own code.
pub(crate) const TASK: &str = "task";
const COMMAND: &str = "command";

#[derive(Default)]
struct Timelines(Mutex<HashMap<PathBuf, Timeline>>);

#[derive(Clone, Default)]
pub(crate) struct Timeline {
    /// The directory's oldest change.
    pub first: Option<Change>,
    /// The branch that the execution began on, or that a command or a task last switched to.
    pub expected_branch: Option<String>,
    /// The logs and the database of each of the execution's runs.
    pub own_files: HashSet<PathBuf>,
    newest: Option<Sighting>,
    /// Changes from this moment on are new, or were open when they were read.
    unread_from: Seq,
    begins_late: Option<bool>,
}

/// One checkpoint, and its place in a change.
#[derive(Clone)]
struct Sighting {
    moment: Seq,
    checkpoint: Checkpoint,
    /// The path of the change's step.
    path: String,
    is_before: bool,
    /// Whether the change ended with it, on another branch than it began on.
    ends_a_switch: bool,
}

impl Timeline {
    pub async fn of(step: &Step, root: &Path) -> Result<Self, Halt> {
        step.sync().await?;
        let mut timeline =
            step.run_local::<Timelines>().0.lock().get(root).cloned().unwrap_or_default();
        let since = timeline.unread_from.max(step.first_moment());
        let changes = Change::in_dir(&use_db(), root, since).await?;
        if timeline.first.is_none() {
            timeline.first = changes.first().cloned();
            timeline.expected_branch = timeline.start().and_then(|start| start.branch.clone());
        }
        if let Some(last) = changes.last() {
            let first_open = changes.iter().find(|change| change.after.is_none());
            timeline.unread_from = first_open.map_or(last.id + 1, |open| open.id);
        }

        let mut attempts = None;
        for sighting in sightings(changes) {
            if timeline.newest.as_ref().is_none_or(|newest| newest.moment < sighting.moment) {
                timeline.follow(step, sighting, &mut attempts).await?;
            }
        }
        timeline.keep(step, root);
        Ok(timeline)
    }

    fn keep(&self, step: &Step, root: &Path) {
        step.run_local::<Timelines>().0.lock().insert(root.to_owned(), self.clone());
    }

    /// The `attempts` are loaded only if the branch has changed.
    async fn follow(
        &mut self,
        step: &Step,
        later: Sighting,
        attempts: &mut Option<Attempts>,
    ) -> Result<(), Halt> {
        self.own_files.extend(own_files(&later.checkpoint));
        if let Some(earlier) = &self.newest {
            let has_switched = earlier.checkpoint.branch != later.checkpoint.branch;
            // Until a branch's first commit, a checkpoint does not name it.
            let mut is_expected =
                self.expected_branch.is_none() && earlier.checkpoint.head.is_none();
            if !is_expected && (has_switched || later.ends_a_switch) {
                let attempts = match attempts {
                    Some(attempts) => attempts,
                    None => attempts.insert(Attempts::of(step).await?),
                };
                // A task inside a `<Try rollback>` begins just before its own first checkpoint.
                let is_by_task = attempts.has_task_between(earlier.moment, later.moment)
                    || (earlier.is_before && attempts.is_of_kind(&earlier.path, TASK));
                is_expected = (has_switched && is_by_task)
                    || (later.ends_a_switch && attempts.is_of_kind(&later.path, COMMAND));
            }
            if is_expected {
                self.expected_branch = later.checkpoint.branch.clone();
            }
        }
        self.newest = Some(later);
        Ok(())
    }

    /// The directory's first checkpoint.
    pub fn start(&self) -> Option<&Checkpoint> {
        self.first.as_ref().map(|change| &change.before)
    }

    /// Whether a step worked with no checkpoints before the directory's first, which may then hold
    /// that work.
    pub async fn begins_late(&self, step: &Step) -> Result<bool, Halt> {
        if let Some(begins_late) = self.begins_late {
            return Ok(begins_late);
        }
        let Attempts(attempts) = Attempts::of(step).await?;
        let changes = Change::all(&use_db()).await?;
        let first = self.first.as_ref().map_or(Seq::MAX, |first| first.id);
        let mut earlier = attempts.iter().take_while(|attempt| attempt.id.seq() < first);
        let begins_late = earlier.any(|attempt| {
            let only_reads = attempt.component_type == crate::diff::KIND;
            !only_reads && !has_change(attempt, &attempts, &changes)
        });
        if let Some(first) = &self.first {
            Self { begins_late: Some(begins_late), ..self.clone() }.keep(step, &first.dir);
        }
        Ok(begins_late)
    }
}

/// The checkpoints of `changes`, in the order in which they were taken.
fn sightings(changes: Vec<Change>) -> Vec<Sighting> {
    let mut sightings = Vec::new();
    for Change { id, path, before, after, ended, .. } in changes {
        let opening = Sighting {
            moment: id,
            checkpoint: before,
            path,
            is_before: true,
            ends_a_switch: false,
        };
        let closing = after.map(|after| Sighting {
            moment: ended.unwrap_or(id),
            ends_a_switch: after.branch != opening.checkpoint.branch,
            checkpoint: after,
            path: opening.path.clone(),
            is_before: false,
        });
        sightings.push(opening);
        sightings.extend(closing);
    }
    sightings.sort_by_key(|sighting| sighting.moment);
    sightings
}

/// The logs and the database that a checkpoint leaves out.
pub(crate) fn own_files(checkpoint: &Checkpoint) -> impl Iterator<Item = PathBuf> {
    let own = checkpoint.left_out.iter().filter(|it| it.reason == Reason::Own);
    own.map(|it| PathBuf::from(&it.path))
}

/// The attempts of all steps, oldest first.
pub(crate) struct Attempts(pub Vec<Task>);

impl Attempts {
    pub async fn of(step: &Step) -> Result<Self, Halt> {
        step.sync().await?;
        let mut attempts = use_db().tasks().list().await.map_err(anyhow::Error::from)?;
        attempts.retain(|attempt| attempt.id.seq() >= step.first_moment());
        Ok(Self(attempts))
    }

    fn is_of_kind(&self, path: &str, kind: &str) -> bool {
        let attempt = self.0.iter().rfind(|attempt| attempt.path == path);
        attempt.is_some_and(|attempt| attempt.component_type == kind)
    }

    pub fn has_task_between(&self, since: Seq, until: Seq) -> bool {
        let mut tasks = self.0.iter().filter(|attempt| attempt.component_type == TASK);
        tasks.any(|task| (since..until).contains(&task.id.seq()))
    }
}

/// Whether checkpoints were taken around `attempt`, and not only around a later one of its step.
fn has_change(attempt: &Task, attempts: &[Task], changes: &[Change]) -> bool {
    let next = attempts.iter().find(|it| it.id > attempt.id && it.path == attempt.path);
    let moments = attempt.id.seq()..next.map_or(Seq::MAX, |next| next.id.seq());
    changes.iter().any(|change| change.path == attempt.path && moments.contains(&change.id))
}
