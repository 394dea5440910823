//! What an execution has recorded of one directory.

use std::path::Path;

use smithers_checkpoints::{Change, Checkpoint};
use smithers_core::engine::Step;
use smithers_core::{Halt, use_db};
use smithers_db::{Seq, Task};

/// The kinds of attempt that are the workflow's own code.
pub(crate) const TASK: &str = "task";
const COMMAND: &str = "command";

pub(crate) struct Timeline {
    /// The directory's changes, oldest first.
    pub changes: Vec<Change>,
    /// The attempts of all steps, oldest first.
    pub attempts: Vec<Task>,
    /// Whether a step worked with no checkpoints before the directory's first, which may then hold
    /// that work.
    pub begins_late: bool,
}

impl Timeline {
    pub async fn of(step: &Step, root: &Path) -> Result<Self, Halt> {
        step.sync().await?;
        let db = use_db();
        let mut changes = Change::all(&db).await?;
        changes.retain(|change| change.id >= step.first_moment());
        let mut attempts = db.tasks().list().await.map_err(anyhow::Error::from)?;
        attempts.retain(|attempt| attempt.id.seq() >= step.first_moment());

        let first = changes.iter().find(|change| change.dir == root).map_or(Seq::MAX, |it| it.id);
        let mut earlier = attempts.iter().take_while(|attempt| attempt.id.seq() < first);
        let begins_late = earlier.any(|attempt| {
            let only_reads = attempt.component_type == crate::diff::KIND;
            !only_reads && !has_change(attempt, &attempts, &changes)
        });
        changes.retain(|change| change.dir == root);
        Ok(Self { changes, attempts, begins_late })
    }

    /// The directory's first checkpoint.
    pub fn start(&self) -> Option<&Checkpoint> {
        self.changes.first().map(|change| &change.before)
    }

    /// The branch that the execution began on, or that a command or a task last switched to.
    pub fn expected_branch(&self) -> Option<&str> {
        let mut sightings = Vec::new();
        for change in &self.changes {
            sightings.push((change.id, &change.before, None));
            if let Some(after) = &change.after {
                sightings.push((change.ended.unwrap_or(change.id), after, Some(change)));
            }
        }
        sightings.sort_by_key(|(moment, ..)| *moment);

        let mut expected = self.start()?.branch.as_deref();
        for pair in sightings.windows(2) {
            let ((since, earlier, _), (until, later, ended)) = (pair[0], pair[1]);
            let is_by_command = ended.is_some_and(|change| {
                change.before.branch != later.branch && self.is_of_command(change)
            });
            // Until a branch's first commit, a checkpoint does not name it.
            let is_first_commit = expected.is_none() && earlier.head.is_none();
            if is_by_command
                || is_first_commit
                || (earlier.branch != later.branch && self.has_task_between(since, until))
            {
                expected = later.branch.as_deref();
            }
        }
        expected
    }

    fn is_of_command(&self, change: &Change) -> bool {
        let attempt = self.attempts.iter().rfind(|attempt| attempt.path == change.path);
        attempt.is_some_and(|attempt| attempt.component_type == COMMAND)
    }

    pub fn has_task_between(&self, since: Seq, until: Seq) -> bool {
        let mut tasks = self.attempts.iter().filter(|attempt| attempt.component_type == TASK);
        // A task inside a `<Try rollback>` begins just before its own first checkpoint.
        let own = self.changes.iter().find(|change| change.id == since);
        tasks.any(|task| {
            (since..until).contains(&task.id.seq()) || own.is_some_and(|it| it.path == task.path)
        })
    }
}

/// Whether checkpoints were taken around `attempt`, and not only around a later one of its step.
fn has_change(attempt: &Task, attempts: &[Task], changes: &[Change]) -> bool {
    let next = attempts.iter().find(|it| it.id > attempt.id && it.path == attempt.path);
    let moments = attempt.id.seq()..next.map_or(Seq::MAX, |next| next.id.seq());
    changes.iter().any(|change| change.path == attempt.path && moments.contains(&change.id))
}
