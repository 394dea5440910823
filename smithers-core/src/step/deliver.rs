//! The life of a step: do the work once, keep its result, and hand that to the callbacks.

use std::sync::Arc;

use serde_json::Value;
use smithers_db::json;

use super::Step;
use super::once::OnceDecision;
use crate::failure::{Failure, Halt};
use crate::journal::facts;
use crate::schedule::{Callback, Flow, Node, NodeFuture, Recordable, catching, encode};

/// The props that all steps share.
pub struct StepOptions<'a, T> {
    /// Receives the result. If it fails, a resume delivers the same result again.
    pub on_finished: Option<Callback<'a, T>>,
    /// Observes a failure, which goes on up regardless.
    pub on_error: Option<Callback<'a, Failure>>,
    /// Whether work that a crash cut short may only run again when the user says so.
    pub once: bool,
    /// All that decides what a `once` step does, such as a command line. After a start from the top,
    /// the user is asked only about a step with the same. Only a hash of it is stored.
    pub inputs: Option<String>,
    /// Whether the work is so cheap to repeat that nothing waits for its result to be on disk. The
    /// result then gets there with the next step's start, at the latest.
    pub quick: bool,
}

impl<T> Default for StepOptions<'_, T> {
    fn default() -> Self {
        Self { on_finished: None, on_error: None, once: false, inputs: None, quick: false }
    }
}

/// An element that does work. Once the result of `work` is on disk, it never runs again.
///
/// `work` should begin with [`Step::attempt`], which puts the start on disk.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::{*, engine::{step, StepOptions}};
/// #[component]
/// fn Read(path: std::path::PathBuf, on_finished: Option<Callback<String>>) -> Workflow<String> {
///     step(StepOptions { on_finished, ..Default::default() }, async move |step| {
///         let attempt = step.attempt("read").await?;
///         attempt.end(std::fs::read_to_string(&path).map_err(Halt::from))
///     })
/// }
/// # fn main() {}
/// ```
pub fn step<'a, T, F>(
    options: StepOptions<'a, T>,
    work: impl FnOnce(Step) -> F + Send + 'a,
) -> Flow<'a, T>
where
    T: Recordable + Send + 'a,
    F: Future<Output = Result<T, Halt>> + Send + 'a,
{
    let StepOptions { on_finished, on_error, once, inputs, quick } = options;
    let on_finished = on_finished.map(|callback| {
        Callback::new(move |value: Value| match json::decode(&value) {
            Ok(result) => callback.call_directly(result),
            Err(cause) => Box::pin(async move {
                anyhow::bail!("its recorded result no longer fits its type: {cause}")
            }),
        })
    });
    let work = Box::pin(async move {
        let step = Step { node: Node::current() };
        let result = work(step.clone()).await?;
        // A result that cannot be encoded fails the step, but the work has had its effect.
        if once {
            step.outcome_unknown();
        }
        encode(&result)
    });
    Flow::from_future(Box::pin(run(
        StepOptions { on_finished, on_error, once, inputs, quick },
        work,
    )))
}

async fn run(options: StepOptions<'_, Value>, work: NodeFuture<'_>) -> Result<Value, Halt> {
    let step = Step { node: Node::current() };
    let node = &step.node;
    node.require_recorded()?;
    // Unless the step is `quick`, `Node::drive` will wait until its end is on disk.
    node.become_step(!options.quick);

    let result = match kept_result(node)? {
        Some(result) => result,
        None => match step.decide_to_run(options.once, options.inputs.as_deref())? {
            OnceDecision::Run => catching(work).await,
            OnceDecision::Skip => return Ok(Value::Null),
        },
    };

    match (result, options.on_finished, options.on_error) {
        (Ok(value), Some(on_finished), _) => {
            // Resume rule `kept result`: unless the step is `quick`, the result is on disk before
            // the callback runs. So neither a kill nor a callback that fails makes the work run again.
            node.remember_json(&facts::RESULT, value.to_string());
            if !options.quick {
                step.sync().await?;
            }
            step.call_unless_marked(facts::ON_FINISHED, &on_finished, value.clone()).await?;
            Ok(value)
        }
        (Err(Halt::Failed(mut failure)), _, Some(on_error)) => {
            node.locate(&mut failure);
            node.remember(facts::failure(node.generation), &failure);
            Err(match Box::pin(step.call(&on_error, failure.clone())).await {
                Ok(()) => Halt::Failed(failure),
                Err(Halt::Failed(other)) => Halt::Failed(failure.also("`on_error`", &other)),
                Err(halt) => halt,
            })
        }
        (result, ..) => result,
    }
}

/// How the work ended in an earlier process, which did not get to the end of the callback.
fn kept_result(node: &Arc<Node>) -> Result<Option<Result<Value, Halt>>, Halt> {
    if !node.is_resumed {
        return Ok(None);
    }
    if let Some(value) = node.recall(facts::RESULT)? {
        return Ok(Some(Ok(value)));
    }
    let failure = node.recall(facts::failure(node.generation))?;
    Ok(failure.map(|failure| Err(Halt::Failed(failure))))
}
