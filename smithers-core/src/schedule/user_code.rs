//! Which of the user's own code is running: tasks, callbacks, statements, `setup` and `teardown`.
//! Any of it may change files, with no checkpoint around it.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use slotmap::{DefaultKey, DenseSlotMap};

use super::node::Node;

type Observer = Box<dyn Fn(&Arc<Node>) + Send + Sync>;

#[derive(Default)]
pub(crate) struct UserCode {
    running: Mutex<DenseSlotMap<DefaultKey, Arc<Node>>>,
    observer: OnceLock<Observer>,
}

/// Counts a node's code as running, until it is dropped.
pub(crate) struct RunningCode<'n> {
    node: &'n Node,
    key: DefaultKey,
}

impl UserCode {
    /// The nodes whose code is running.
    pub fn running(&self) -> Vec<Arc<Node>> {
        self.running.lock().values().cloned().collect()
    }

    /// Has `observer` called before any code begins. A run keeps its first one.
    pub fn observe(&self, observer: impl Fn(&Arc<Node>) + Send + Sync + 'static) {
        self.observer.get_or_init(|| Box::new(observer));
    }
}

impl Node {
    pub fn begin_user_code(self: &Arc<Self>) -> RunningCode<'_> {
        let code = &self.run.user_code;
        let key = code.running.lock().insert(Arc::clone(self));
        let running = RunningCode { node: self, key };
        if let Some(observer) = code.observer.get() {
            observer(self);
        }
        running
    }
}

impl Drop for RunningCode<'_> {
    fn drop(&mut self) {
        self.node.run.user_code.running.lock().remove(self.key);
    }
}
