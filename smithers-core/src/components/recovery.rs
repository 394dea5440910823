//! Components for when their children go wrong.

use serde_json::json;
use smithers_macros::component;

use crate::event::Event;
use crate::failure::{Failure, Halt};
use crate::journal::summary;
use crate::reactive::{provide_context, use_context};
use crate::schedule::{Action, Children, ListMode, Recorded, Workflow, catching, encode};
use crate::step::{FilesHook, InRollback, Step, container};

/// Catches a failure or a loop's limit below it. Its value is a `Result`.
///
/// Each failure that it catches is logged and counted. Budgets, `<Stop>`, `<Break>` and
/// interruptions pass through, and so does a [fault of set-up](Failure::is_setup_fault) that `only`
/// does not ask for.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # fn _f() -> Workflow {
/// workflow! {
///     let deployed = <Try><Fail reason="no route to host" /></Try>;
///     if let Err::<(), _>(failure) = deployed {
///         println!("going on without it: {failure}");
///     }
/// }
/// # }
/// # fn main() {}
/// ```
#[component]
pub fn Try<T>(
    /// Catches only the failures for which this holds. A caught failure is final, but one that goes
    /// on up gets another chance when the execution is resumed.
    /// It is asked about faults of set-up too.
    only: Option<fn(&Failure) -> bool>,
    /// When it catches a failure, takes back what the steps below it did to the files.
    rollback: bool,
    children: Children<T>,
) -> Workflow<Result<T, Failure>> {
    let accepts = only.unwrap_or(|failure| !failure.is_setup_fault());
    // Among several failures, a fault of set-up must be accepted by itself too.
    let catches = move |failure: &Failure| {
        let mut faults = failure.all().iter().filter(|part| part.is_setup_fault());
        accepts(failure) && faults.all(accepts)
    };
    container(async move |step| {
        let rollback = if rollback { Some(begin_rollback(&step).await?) } else { None };
        Ok(Recorded::from_json(match children.run_in(ListMode::Live).await {
            Ok(value) => json!({ "Ok": value }),
            Err(Halt::Failed(mut failure)) if catches(&failure) => {
                step.node.locate(&mut failure);
                if let Some(FilesHook(rollback)) = rollback {
                    // The failure must be on disk, or a resume would go on among half the files.
                    step.sync().await?;
                    match rollback.roll_back(&step).await {
                        Err(Halt::Failed(other)) => {
                            return Err(Halt::Failed(failure.also("`rollback`", &other)));
                        }
                        rolled_back => rolled_back?,
                    }
                }
                // A loop that retries must not take a failure for having nothing to do.
                step.node.mark_worked();
                let value = json!({ "Err": encode(&failure)? });
                if step.node.is_recorded() {
                    let count = failure.all().len() as u64;
                    summary::count_caught(step.node.session(), step.node.id, count);
                }
                for caught in failure.all() {
                    step.node.run.emit(|| Event::Caught {
                        path: step.path(),
                        origin: caught.path().unwrap_or_default().to_owned(),
                        message: caught.message().to_owned(),
                    });
                }
                value
            }
            Err(halt) => return Err(halt),
        }))
    })
}

async fn begin_rollback(step: &Step) -> Result<FilesHook, Halt> {
    let Some(hook) = use_context::<FilesHook>() else {
        let message = "`rollback` needs checkpoints; run the workflow with `#[smithers::main]`, `smithers::run` or `Agents::runner`";
        return Err(Halt::Failed(Failure::new(message).into_setup_fault()));
    };
    hook.0.begin_rollback(step).await?;
    provide_context(InRollback(hook.clone()));
    Ok(hook)
}

/// Keeps a service up while its children run.
///
/// `setup` runs whenever a process enters it, resume included. Once that has succeeded, `teardown`
/// runs on every way out short of SIGKILL. Like a `<Task>`'s `run`, neither is a callback.
#[component]
pub fn Using<T>(
    /// Starts the service. After SIGKILL it may find the last one still there.
    setup: Action,
    /// Stops the service.
    teardown: Action,
    children: Children<T>,
) -> Workflow<T> {
    container(async move |step| {
        // On a resume all that came before is on disk, and a wait would let new work start first.
        if !step.is_resumed() {
            step.sync().await?;
        }
        // Dropping `setup` half-way would leave a service that nothing tears down.
        step.node.interrupter().check()?;
        let setting_up = step.node.begin_user_code();
        setup.call_directly().await.map_err(|error| error.context("`setup` failed"))?;
        drop(setting_up);
        let result = catching(children.run()).await;
        let _tearing_down = step.node.begin_user_code();
        match (result, catching(async { Ok(teardown.call_directly().await?) }).await) {
            (Err(Halt::Failed(failure)), Err(Halt::Failed(other))) => {
                Err(Halt::Failed(failure.also("`teardown`", &other)))
            }
            (result, Err(Halt::Failed(other))) => {
                let text = format!("`teardown` failed: {}", other.message());
                if let Err(Halt::Interrupted) = result {
                    step.lasting_notice(text);
                    return result;
                }
                Err(Halt::fail(text))
            }
            (result, _) => result,
        }
    })
}
