//! Refusing to commit where the user has taken the work tree over.

use std::time::{Duration, SystemTime};

use smithers_core::engine::Step;
use smithers_core::{Failure, Halt};
use smithers_db::{Task, TaskStatus, Timestamp};

use crate::facts;
use crate::operation::Operation;
use crate::repository::Repository;
use crate::timeline::{Attempts, TASK, Timeline};

/// How far the time of a file may lag behind the clock.
const FILE_TIME_LAG: Duration = Duration::from_millis(10);

/// No agent can mend the cause, so it passes through a `<Try>`.
pub(super) fn refusal(message: String) -> Halt {
    Halt::Failed(Failure::new(message).into_setup_fault())
}

pub(super) async fn refuse_users_operation(step: &Step, repo: &Repository) -> Result<(), Halt> {
    let Some(operation) = Operation::under_way(repo).await? else { return Ok(()) };
    let own = step.recall_shared(facts::own_operation(&repo.git_dir.canonicalize()?))?;
    if own.as_ref() == Some(&operation)
        || Attempts::of(step).await?.0.iter().any(|attempt| is_task_at(attempt, operation.began))
    {
        return Ok(());
    }
    Err(refusal(format!(
        "{} that the workflow did not begin is under way in `{}`; finish or abort it, then resume",
        operation.name,
        repo.dir.display()
    )))
}

/// Nothing watches the repository around a `<Task>`, so only its times tell what it began.
fn is_task_at(attempt: &Task, time: SystemTime) -> bool {
    attempt.component_type == TASK
        && attempt.status == TaskStatus::Completed
        && system_time(attempt.started_at) <= time + FILE_TIME_LAG
        && attempt
            .completed_at
            .is_some_and(|end| time <= system_time(end) + Duration::from_millis(1))
}

/// The times of attempts are rounded down to milliseconds.
fn system_time(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(time.as_millisecond().unsigned_abs())
}

pub(super) async fn refuse_other_branch(
    repo: &Repository,
    timeline: &Timeline,
) -> Result<(), Halt> {
    if timeline.start().is_none() {
        return Ok(());
    }
    let expected = timeline.expected_branch.as_deref();
    let now = repo.branch().await?.map(|branch| branch.reference());
    let has_no_commit = repo.resolve("HEAD").await?.is_none();
    if now.as_deref() == expected || (expected.is_none() && has_no_commit) {
        return Ok(());
    }
    let describe = |reference: Option<&str>| match reference {
        Some(reference) => format!("`{}`", reference.trim_start_matches("refs/heads/")),
        None => "a detached HEAD".to_owned(),
    };
    Err(refusal(format!(
        "the run was on {}, and `{}` is now on {}, though no `<Command>` or `<Task>` switched to \
         that; switch back, then resume",
        describe(expected),
        repo.dir.display(),
        describe(now.as_deref())
    )))
}
