//! Naming the run's journal from inside the workflow.

use std::sync::Arc;

use smithers_db::{Db, NodeKind};

use crate::engine::container;
use crate::run::Provided;
use crate::schedule::{Node, Order};
use crate::step::budget::Budget;
use crate::{Children, Halt, Recorded, Workflow, component, durable};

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
        let (node, run) = (&step.node, &step.node.session.run);
        check_placement(node)?;
        let db = execution_id.map_or_else(|| db.clone(), |id| db.with_execution(id));
        *run.provided.lock() = Some(Provided::Running(std::sync::Weak::new()));
        let children = children.run_in(Order::Reactive);
        let (outcome, result) = Box::pin(durable::host(run, Some(db), Some(node), children)).await;
        *run.provided.lock() = Some(Provided::Ended(outcome));
        result.map(Recorded::from_json)
    })
}

fn check_placement(node: &Arc<Node>) -> Result<(), Halt> {
    let run = &node.session.run;
    let has_budget = |node: &Arc<Node>| {
        node.kind() != NodeKind::Root && node.scope.context::<Budget>().is_some()
    };
    let problem = if run.has_journal || run.provided.lock().is_some() {
        "this run already has its journal, from `#[smithers::main]`, the runner or another provider"
    } else if node.session.books().in_use {
        "a step or a persisted signal came before it; move the provider to the top"
    } else if node.lineage().any(has_budget) {
        "it is inside an `<Orchestration>`, whose spend could not be stored; swap the two"
    } else {
        return Ok(());
    };
    Err(Halt::fail(format!("`<SmithersProvider>` cannot name the journal: {problem}")))
}

/// The handle on the running execution. In a callback its writes commit with the callback's.
#[track_caller]
pub fn use_db() -> Db {
    Node::required("use_db").session.db.clone()
}
