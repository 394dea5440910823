//! A component's view of the loop that it is in.

use std::sync::Arc;

use smithers_db::{TaskId, TaskStatus};

use crate::schedule::Node;

/// The current iteration, and tasks that hold it open. See [`use_ralph`].
#[derive(Clone)]
pub struct RalphHandle {
    component: Arc<Node>,
}

/// The nearest `<Ralph>`. Outside any, the iteration is 0 and tasks still hold their component.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// #[component]
/// fn Fetch() -> Workflow {
///     let ralph = use_ralph();
///     on_mount(move || {
///         let task = ralph.register_task();
///         tokio::spawn(async move { ralph.complete_task(task) });
///     });
///     workflow! {}
/// }
/// # fn main() {}
/// ```
#[track_caller]
pub fn use_ralph() -> RalphHandle {
    RalphHandle { component: Node::required("use_ralph") }
}

impl RalphHandle {
    /// Inside the component's own tree, that is wherever the caller is.
    fn here(&self) -> Arc<Node> {
        let is_below =
            |node: &Arc<Node>| node.lineage().any(|above| Arc::ptr_eq(above, &self.component));
        Node::try_current().filter(is_below).unwrap_or_else(|| Arc::clone(&self.component))
    }

    /// The number of the iteration, from 1.
    pub fn iteration(&self) -> u32 {
        self.here().iteration
    }

    /// Starts a task. The component and the iteration do not end until it has.
    pub fn register_task(&self) -> TaskId {
        TaskId::new(self.here().register_task("custom", None))
    }

    /// Marks a task as completed, and says whether it was still running.
    pub fn complete_task(&self, id: TaskId) -> bool {
        self.component.session().tasks.end(id.seq(), TaskStatus::Completed, None).is_some()
    }

    /// Marks a task as failed, and says whether it was still running. The run goes on.
    pub fn fail_task(&self, id: TaskId) -> bool {
        self.component.session().tasks.end(id.seq(), TaskStatus::Failed, None).is_some()
    }
}
