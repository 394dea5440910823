//! Waiting for a time, or for signals.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use smithers_db::Waiting;
use smithers_macros::component;

use crate::failure::Halt;
use crate::reactive::Watcher;
use crate::schedule::{Condition, SignalWait, Workflow, read};
use crate::step::{Step, StepOptions, step};

/// Waits. The deadline is stored, so a resume waits only for what is left.
#[component]
pub fn Sleep(
    /// How long.
    duration: Duration,
) -> Workflow {
    step(StepOptions { quick: true, ..StepOptions::default() }, async move |step| {
        let until = Some(step.deadline(duration));
        let wait = step.wait("sleep", Waiting { reason: "sleeping".into(), until, question: None });
        step.attempt("sleep").await?.end(wait.elapse().await)
    })
}

/// Waits until a condition holds. It holds up only its own branch.
///
/// Something else must change a signal that the condition reads: a parallel branch, another
/// thread, or an operator. If a branch beside it has failed or reached a `<Break>`, it fails as
/// soon as nothing else is running.
#[component]
pub fn Wait(
    /// A signal, or a closure that reads signals.
    until: Condition,
) -> Workflow {
    step(StepOptions { quick: true, ..StepOptions::default() }, async move |step| {
        let (holds, _) = read(None, || Ok(until.holds()));
        if holds? {
            return Ok(());
        }
        let attempt = step.attempt("wait").await?;
        attempt.end(step.unless_interrupted(until_it_holds(&step, &until)).await.flatten())
    })
}

async fn until_it_holds(step: &Step, condition: &Condition<'_>) -> Result<(), Halt> {
    let wait = SignalWait::new(&step.node);
    let mut watcher = None;
    poll_fn(|cx| {
        let (holds, reads) = read(None, || Ok(condition.holds()));
        if holds? {
            return Poll::Ready(Ok(()));
        }
        if reads.is_empty() {
            return Poll::Ready(Err(Halt::fail(
                "`until` is false and reads no signal, so nothing could end the wait; to check \
                 something outside, use `<Sleep>` in a `<Ralph>`",
            )));
        }
        if wait.is_deadlocked(cx.waker()) {
            return Poll::Ready(Err(Halt::fail(
                "gave up, as the branches beside it have ended early and nothing else is running",
            )));
        }
        watcher.replace(Watcher::new(&reads, cx.waker()));
        Poll::Pending
    })
    .await
}
