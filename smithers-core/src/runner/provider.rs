//! Naming the run's journal from inside the workflow.

use std::sync::{Arc, OnceLock};

use smithers_db::Db;
use smithers_db::engine::NodeKind;
use smithers_macros::component;

use super::execution::{ExecutionOptions, execute};
use super::not_loaded;
use crate::failure::Halt;
use crate::journal::load;
use crate::schedule::{Children, ListMode, Node, Recorded, Workflow};
use crate::step::budget::Budget;
use crate::step::container;

/// The id of the execution that a provider named, whether or not it could take that over.
#[derive(Default)]
pub(super) struct ProvidedExecution(pub OnceLock<String>);

/// Records everything below it in an execution of `db`, and resumes that if it is unfinished.
///
/// A run has one, before any step or persisted signal. `#[smithers::main]` supplies its own.
/// Running a finished execution again is a new pass over its keys.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # #[tokio::main]
/// # async fn main() -> anyhow::Result<()> {
/// let db = smithers_db::Db::in_memory().await?;
/// smithers::run(workflow! {
///     <SmithersProvider db={db} execution_id="nightly">
///         use_db().state().set("phase", "done").await?;
///     </SmithersProvider>
/// })
/// .await?;
/// # Ok(())
/// # }
/// ```
#[component]
pub fn SmithersProvider(
    /// The database.
    db: Db,
    /// The execution. The default is the handle's own.
    execution_id: Option<String>,
    children: Children,
) -> Workflow {
    container(async move |step| {
        let node = &step.node;
        let run = &node.run;
        check_placement(node)?;
        let db = match execution_id {
            Some(id) => db.with_execution(id),
            None => db,
        };
        let options = node.root().scope.context::<ExecutionOptions>().unwrap_or_default();

        _ = run.local::<ProvidedExecution>().0.set(db.execution_id().to_owned());
        run.session.detach();
        let loaded = Box::pin(load(Some(db), options.launch.as_ref(), options.memory)).await;
        let (loaded, start) =
            loaded.map_err(|error| run.settings.interrupter.raise(not_loaded(&error)))?;
        run.session.attach(loaded);
        let children = children.run_in(ListMode::Live);
        let result = Box::pin(execute(run, &options, start, Some(node), children)).await;
        result.map(Recorded::from_json)
    })
}

fn check_placement(node: &Arc<Node>) -> Result<(), Halt> {
    let has_budget = |node: &Arc<Node>| {
        node.kind() != NodeKind::Root && node.scope.context::<Budget>().is_some()
    };
    let problem = if node.is_resumable() || !node.is_recorded() {
        "this run already has its journal, from `#[smithers::main]`, the runner or another provider"
    } else if node.run.has_used_journal() {
        "a step or a persisted signal came before it; move the provider to the top"
    } else if node.lineage().any(has_budget) {
        "it is inside an `<Orchestration>`, whose spend could not be stored; swap the two"
    } else {
        return Ok(());
    };
    Err(Halt::fail(format!("`<SmithersProvider>` cannot name the journal: {problem}")))
}
