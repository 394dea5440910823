//! Budgets around a part of the tree.

use std::time::Duration;

use smithers_macros::component;

use crate::failure::{Failure, Halt};
use crate::interrupt::Interruption;
use crate::journal::facts;
use crate::reactive::Transaction;
use crate::schedule::{Action, Callback, Children, ListMode, Recorded, Workflow};
use crate::step::{StopCondition, budget, container};

/// Ends the execution as `exhausted` when its children reach a limit. Running agents are stopped,
/// and `<Try>` cannot catch it. What they have spent carries over a resume.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # use std::time::Duration;
/// # fn _f() -> Workflow {
/// workflow! {
///     <Orchestration
///         global_timeout={Duration::from_secs(3600)}
///         stop_conditions={[StopCondition::TotalTokens(50_000), StopCondition::Cost(5.0)]}
///     >
///         <Task run={async || {}} />
///     </Orchestration>
/// }
/// # }
/// # fn main() {}
/// ```
#[component]
pub fn Orchestration<T>(
    /// The most time that the children may run for.
    global_timeout: Option<Duration>,
    /// Further limits. The first that is reached is named in the outcome.
    #[prop(into, default)]
    stop_conditions: Vec<StopCondition>,
    /// Called when the children have finished.
    on_complete: Option<Action>,
    /// Observes a failure of the children, or a limit. Either goes on up regardless.
    on_error: Option<Callback<Failure>>,
    children: Children<T>,
) -> Workflow<T> {
    container(async move |step| {
        let node = &step.node;
        let timeout = global_timeout.map(StopCondition::Time);
        let conditions = stop_conditions.into_iter().chain(timeout).collect();
        let halt = match budget::within(conditions, children.run_in(ListMode::Live)).await {
            Ok(value) => {
                step.act_once(facts::ON_COMPLETE, on_complete.as_ref()).await?;
                return Ok(Recorded::from_json(value));
            }
            Err(halt) => halt,
        };
        let failure = match (&halt, node.interrupter().reason()) {
            (Halt::Failed(failure), _) => failure.clone(),
            (Halt::Interrupted, Some(Interruption::Budget(reason))) => Failure::new(reason),
            _ => return Err(halt),
        };
        let Some(on_error) = on_error else { return Err(halt) };
        // A limit leaves the node open, so each resume meets it again until it is raised.
        let limit = matches!(halt, Halt::Interrupted).then(|| {
            let totals = node.session().totals();
            (failure.message().to_owned(), totals.steps, totals.spend.calls)
        });
        if limit.is_some() && node.recall(facts::OBSERVED_LIMIT)? == limit {
            return Err(halt);
        }
        let observe = async { Ok(on_error.call_directly(failure).await?) };
        match (node.callback_with_commit(observe, Transaction::commit).await, halt) {
            (Err(Halt::Failed(other)), Halt::Failed(failure)) => {
                Err(Halt::Failed(failure.also("`on_error`", &other)))
            }
            (Err(Halt::Failed(other)), halt) => {
                step.lasting_notice(format!("`on_error` failed: {}", other.message()));
                Err(halt)
            }
            (Ok(_), halt) => {
                if let Some(limit) = limit {
                    node.remember(facts::OBSERVED_LIMIT, &limit);
                }
                Err(halt)
            }
            (Err(_), halt) => Err(halt),
        }
    })
}
