//! Components that leave: the iteration, the loop, or the run.

use serde::Serialize;
use smithers_macros::component;

use crate::expansion::ValueSlot;
use crate::failure::Halt;
use crate::interrupt::Interruption;
use crate::schedule::{Workflow, encode};
use crate::step::container;

/// Ends the nearest `<Ralph>` normally, once the work that has started beside it has finished.
#[component(built_in)]
pub fn Break<V: Serialize + Send>(
    /// What the `<Ralph>` gives, inside `Some`.
    value: Option<V>,
    #[doc(hidden)] breaks_with: &ValueSlot<V>,
) -> Workflow {
    _ = breaks_with;
    container(async move |_| Err(Halt::Break(value.as_ref().map(encode).transpose()?)))
}

/// Ends this iteration of the nearest `<Ralph>`, and asks for another, even if it did nothing.
#[component(built_in)]
pub fn Continue() -> Workflow {
    container(async |_| Err(Halt::Continue))
}

/// Ends the run as `stopped`, with exit code 0. Running steps are interrupted.
#[component(built_in)]
pub fn Stop(
    /// Shown in the outcome.
    #[prop(default = "`<Stop>` was reached".into())]
    reason: String,
) -> Workflow {
    container(async move |step| Err(step.node.interrupter().raise(Interruption::Stop(reason))))
}

/// Fails, as a step would. Unless a `<Try>` is above it, the run ends `failed`.
#[component(built_in)]
pub fn Fail(
    /// The failure's message.
    #[prop(default = "`<Fail>` was reached".into())]
    reason: String,
) -> Workflow {
    container(async move |_| Err(Halt::fail(reason)))
}
