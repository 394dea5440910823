//! What the engine offers to the crate that keeps track of files. The engine itself reads none.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use smithers_db::Seq;
use smithers_db::engine::ChangeRow;

use super::Step;
use crate::failure::Halt;

/// Runs in the root before the workflow, in each process. Provide one as context.
#[derive(Clone)]
pub struct StartHook(pub Arc<dyn Fn(Step) -> BoxFuture<'static, Result<(), Halt>> + Send + Sync>);

#[doc(hidden)]
impl Step {
    /// A moment that nothing else of the execution has, for the id of a row.
    pub fn new_moment(&self) -> Seq {
        self.node.session().queue.tick()
    }

    /// The moment at which the work that this run continues began. Earlier rows are of earlier passes.
    pub fn first_moment(&self) -> Seq {
        self.node.execution.since
    }

    /// Puts a row in the next commit.
    pub fn save_change(&self, row: ChangeRow) {
        if self.node.is_recorded() {
            self.node.session().queue.push(|batch| batch.changes.push(row));
        }
    }

    /// Grows whenever a user's own code may have changed files: a callback, a statement or a `<Task>`.
    pub fn user_code_runs(&self) -> u64 {
        self.node.run.user_code_runs()
    }
}

/// What a `<Try rollback>` calls, as the engine reads no files. Provide one as a [`RollbackHook`].
pub trait Rollback: Send + Sync {
    /// Called before the children run, in each process. It fails if it could not roll them back.
    fn begin<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>>;

    /// Does the work of a `<Task>` among the children, and records what that does to the files.
    fn track<'a>(&self, task: &'a Step, work: BoxFuture<'a, ()>)
    -> BoxFuture<'a, Result<(), Halt>>;

    /// Takes back what the children did to the files. After a kill it is called again.
    fn roll_back<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>>;
}

/// A [`Rollback`], as context.
#[derive(Clone)]
pub struct RollbackHook(pub &'static dyn Rollback);

/// In the context of what is below a `<Try rollback>`.
#[derive(Clone)]
pub(crate) struct InRollback(pub RollbackHook);
