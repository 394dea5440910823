//! The life of a step: do the work once, keep its result, and hand that to the callbacks.

use futures_util::future::BoxFuture;
use serde_json::Value;
use smithers_db::{NodeKind, json};

use super::Step;
use super::once::Decision;
use crate::flow::encode;
use crate::schedule::{Node, catching};
use crate::{Callback, Failure, Flow, Halt, Recordable, facts};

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
    /// Whether the result is so cheap that its commit can wait for the next step's start.
    pub quick: bool,
}

impl<T> Default for StepOptions<'_, T> {
    fn default() -> Self {
        Self { on_finished: None, on_error: None, once: false, inputs: None, quick: false }
    }
}

/// An element that does work. Once `work` has given a result it never runs again.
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
    let work = Box::pin(async { encode(&work(Step { node: Node::current() }).await?) });
    Flow::from_running(Box::pin(run(
        StepOptions { on_finished, on_error, once, inputs, quick },
        work,
    )))
}

async fn run(
    options: StepOptions<'_, Value>,
    work: BoxFuture<'_, Result<Value, Halt>>,
) -> Result<Value, Halt> {
    let step = Step { node: Node::current() };
    let node = &step.node;
    node.session.check_is_the_journal()?;
    node.state().kind = NodeKind::Step;
    node.state().syncs_end = !options.quick;
    node.mark_worked();

    let kept_result = node.recall(facts::RESULT)?;
    let kept_failure =
        if node.remounted { node.recall(facts::failure(node.reopened))? } else { None };
    let result = match (kept_result, kept_failure) {
        (Some(value), _) => Ok(value),
        (None, Some(failure)) => Err(Halt::Failed(failure)),
        (None, None)
            if options.once && step.decide_once(options.inputs.as_deref())? == Decision::Skip =>
        {
            return Ok(Value::Null);
        }
        (None, None) if !options.once && step.is_asked_to_skip() => return Err(step.refuse_skip()),
        (None, None) => catching(work).await,
    };

    match (result, options.on_finished, options.on_error) {
        (Ok(value), Some(on_finished), _) => {
            node.remember_json(&facts::RESULT, value.to_string());
            if !options.quick {
                step.sync().await?;
            }
            step.call_once(facts::ON_FINISHED, &on_finished, value.clone()).await?;
            Ok(value)
        }
        (Err(Halt::Failed(mut failure)), _, Some(on_error)) => {
            node.locate(&mut failure);
            step.remember(facts::failure(node.reopened), &failure)?;
            Err(match Box::pin(step.call(&on_error, failure.clone())).await {
                Ok(()) => Halt::Failed(failure),
                Err(Halt::Failed(other)) => Halt::Failed(failure.also("`on_error`", &other)),
                Err(halt) => halt,
            })
        }
        (result, ..) => result,
    }
}
