//! Waiting for a time, or for signals.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use crate::durable::Idler;
use crate::engine::{StepOptions, Waiting, step};
use crate::reactive::Watcher;
use crate::schedule::read;
use crate::{Condition, Halt, Workflow, component};

/// Waits. The deadline is stored, so a resume waits only for what is left.
#[component]
pub fn Sleep(
    /// How long.
    duration: Duration,
) -> Workflow {
    step(StepOptions { quick: true, ..StepOptions::default() }, async move |step| {
        let wait = step.wait("sleep", Waiting::lasting("sleeping", duration));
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
        let holds = || read(None, || Ok(until.holds()));
        if holds().0? {
            return Ok(());
        }
        let attempt = step.attempt("wait").await?;
        let (mut watcher, idler) = (None, Idler::new(&step.node));
        let held = poll_fn(|cx| match holds() {
            (Ok(false), reads) if reads.is_empty() => Poll::Ready(Err(Halt::fail(
                "`until` is false and reads no signal, so nothing could end the wait; to check \
                 something outside, use `<Sleep>` in a `<Ralph>`",
            ))),
            (Ok(false), _) if idler.is_stranded(cx.waker()) => Poll::Ready(Err(Halt::fail(
                "gave up, as the branches beside it have ended early and nothing else is running",
            ))),
            (Ok(false), reads) => {
                watcher.replace(Watcher::new(&reads, cx.waker()));
                Poll::Pending
            }
            (held, _) => Poll::Ready(held.map(drop)),
        });
        attempt.end(step.unless_interrupted(held).await.flatten())
    })
}
