//! Rust code as a step.

use smithers_macros::component;

use crate::failure::{Failure, Halt};
use crate::reactive::use_context;
use crate::schedule::{Action, Callback, Recordable, Workflow, catching};
use crate::step::{FilesHook, InRollback, Step, StepOptions, step};

/// Runs a closure as a step. Its result is on disk before the next step starts, and from then on it
/// never runs again.
///
/// `run` is not a callback: tasks overlap, and what `run` writes takes effect at once and may
/// repeat after a crash. For a write that happens exactly once, return a value and write it in
/// `on_finished`. Tasks share one thread, so pass blocking work to `tokio::task::spawn_blocking`.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # fn _f() -> Workflow {
/// let total = create_persisted("total", 0);
/// workflow! {
///     <Task run={async || Ok(2 + 2)} on_finished={|n| total.update(|total| *total += n)} />
/// }
/// # }
/// # fn main() {}
/// ```
#[component]
pub fn Task<T: Recordable + Send>(
    /// The work. It returns `()` or `anyhow::Result<T>`.
    run: Action<T>,
    /// After a crash in the middle of it, a resume asks whether to run it again or skip it.
    once: bool,
    /// Receives the result.
    on_finished: Option<Callback<T>>,
    /// Observes a failure, which goes on up regardless.
    on_error: Option<Callback<Failure>>,
) -> Workflow<T> {
    step(
        StepOptions { on_finished, on_error, once, inputs: None, quick: !once },
        async move |step| {
            // The steps that it overlaps are labelled in the commit that its attempt waits for.
            let _running = step.node.begin_user_code();
            let attempt = step.attempt("task").await?;
            let work = catching(async { Ok(run.call_directly().await?) });
            let work = async { step.unless_interrupted(work).await.flatten() };
            let result = match use_context() {
                Some(InRollback(hook)) => Box::pin(tracked(&step, hook, work)).await,
                None => work.await,
            };
            attempt.end(result)
        },
    )
}

async fn tracked<T: Send>(
    step: &Step,
    FilesHook(rollback): FilesHook,
    work: impl Future<Output = Result<T, Halt>> + Send,
) -> Result<T, Halt> {
    let mut result = Err(Halt::Interrupted);
    rollback.track(step, Box::pin(async { result = work.await })).await?;
    result
}
