//! What the engine offers to the crate that keeps track of files. The engine itself reads none.

use std::path::Path;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use smithers_db::Seq;
use smithers_db::engine::{ChangeRow, stable_hash};

use super::Step;
use crate::failure::Halt;
use crate::journal::{SeenFiles, facts};

/// Runs in the root before the workflow, in each process. Provide one as context.
#[derive(Clone)]
pub struct StartHook(pub Arc<dyn Fn(Step) -> BoxFuture<'static, Result<(), Halt>> + Send + Sync>);

/// `workflow!` registers one for each element that compares the files with how the execution found
/// them. By the time such an element is reached, it is too late to look.
pub struct NeedsStartFiles;

inventory::collect!(NeedsStartFiles);

impl NeedsStartFiles {
    /// Whether this program has such an element anywhere.
    pub fn in_this_program() -> bool {
        inventory::iter::<Self>.into_iter().next().is_some()
    }
}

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

    /// The ids of this node and of those above it, innermost first.
    pub fn lineage(&self) -> Vec<Seq> {
        self.node.lineage().map(|node| node.id).collect()
    }

    /// Runs `body` with this node's context.
    pub fn enter<R>(&self, body: impl FnOnce() -> R) -> R {
        self.node.enter(body)
    }

    /// The nodes in which a `<Task>`, a callback, a statement, `setup` or `teardown` is running.
    pub fn running_user_code(&self) -> Vec<Self> {
        self.node.run.user_code.running().into_iter().map(|node| Self { node }).collect()
    }

    /// Has `observer` called before any such code of this run begins. A run keeps its first one.
    pub fn observe_user_code(&self, observer: fn(&Self)) {
        self.node.run.user_code.observe(move |node| observer(&Self { node: Arc::clone(node) }));
    }

    /// Tells the loops with `stall_after` around this node what `dir` holds now. `contents` is any
    /// text that differs when the files do, or `None` if they could not be read.
    pub fn note_files(&self, dir: &Path, contents: Option<&str>) -> Result<(), Halt> {
        for node in self.node.lineage() {
            let Some(mut stall) = node.recall(facts::STALL)? else { continue };
            if let Some(hash) = contents.map(stable_hash) {
                let seen = stall.directories.entry(stable_hash(&dir.to_string_lossy()));
                let seen = seen.or_insert(SeenFiles { first: hash, last: None });
                if seen.last.replace(hash) == Some(hash) {
                    continue;
                }
            } else {
                stall.has_unknown_changes = true;
                let text = "`stall_after` cannot end a loop whose steps have no checkpoints; \
                            `max_iterations` still does";
                self.standing_notice("stall", Some(text.to_owned()));
            }
            node.remember(facts::STALL, &stall);
        }
        Ok(())
    }
}

/// What `<Try rollback>` and `stall_after` call, as the engine reads no files. Provide one as a
/// [`FilesHook`].
pub trait FileTracking: Send + Sync {
    /// Called before a `<Try>`'s children run, in each process. It fails if it could not roll them back.
    fn begin_rollback<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>>;

    /// Does the work of a `<Task>` among the children, and records what that does to the files.
    fn track<'a>(&self, task: &'a Step, work: BoxFuture<'a, ()>)
    -> BoxFuture<'a, Result<(), Halt>>;

    /// Takes back what the children did to the files. After a kill it is called again.
    fn roll_back<'a>(&self, container: &'a Step) -> BoxFuture<'a, Result<(), Halt>>;

    /// Takes a checkpoint between two iterations of a loop, and passes it to [`Step::note_files`].
    /// No step's checkpoint need have seen what a `<Task>` or a callback wrote.
    fn look<'a>(&self, ralph: &'a Step) -> BoxFuture<'a, Result<(), Halt>>;
}

/// A [`FileTracking`], as context.
#[derive(Clone)]
pub struct FilesHook(pub &'static dyn FileTracking);

/// In the context of what is below a `<Try rollback>`.
#[derive(Clone)]
pub(crate) struct InRollback(pub FilesHook);
