//! Running a component's body, which gives the tree that its node then runs.

use std::any::Any;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Node;
use crate::failure::Halt;
use crate::journal::facts;
use crate::reactive;
use crate::reactive::Transaction;
use crate::schedule::evaluate::catching;
use crate::schedule::flow::NodeFuture;

/// What `#[component]` knows about a mount.
pub struct About {
    pub name: Option<String>,
    /// False for a component with children, so that wrapping them does not move their keys.
    pub scopes_keys: bool,
}

/// What a node knows of the component that is mounted on it.
#[derive(Default)]
pub(super) struct Component {
    /// Its `name` prop.
    pub name: Option<Arc<str>>,
    /// Whether its name is part of the keys of the persisted signals below it.
    pub scopes_keys: bool,
    /// Whether its body is running.
    pub is_mounting: bool,
    /// How many bodies have run. `<Try>{helper()}</Try>` mounts two on one node.
    finished_bodies: u32,
    /// The variables of the `let` that the body is running.
    variables: &'static str,
    listener: Option<Arc<dyn MountListener>>,
}

/// Takes part in the end of a body.
pub(crate) trait MountListener: Any + Send + Sync {
    /// An error keeps the body's writes from being committed.
    fn before_commit(&self, node: &Arc<Node>) -> Result<(), Halt>;
    fn after_commit(&self, node: &Arc<Node>);
}

/// Says which `let` of a body is about to run, as its signals are known by that.
pub fn begin_let(variables: &'static str) {
    if let Some(node) = Node::mounting() {
        node.state.lock().component.variables = variables;
    }
}

/// Runs `body` on the current node, and then the tree that it gives.
pub(crate) fn mount<'a>(
    about: About,
    body: BoxFuture<'a, Result<NodeFuture<'a>, Halt>>,
) -> NodeFuture<'a> {
    Box::pin(async move {
        let node = Node::current();
        node.begin_mount(about);
        let tree = node.run_body(body).await;
        node.end_mount();
        node.note_unmounted(tree.is_err());
        drop(node);
        tree?.await
    })
}

impl Node {
    /// The node whose body is running on this thread, unless an effect in that body is.
    pub fn mounting() -> Option<Arc<Node>> {
        let owner: Arc<dyn Any + Send + Sync> = reactive::owner()?;
        let node: Arc<Node> = owner.downcast().ok()?;
        let is_mounting = node.state.lock().component.is_mounting;
        is_mounting.then_some(node)
    }

    /// Its `name` prop.
    pub fn name(&self) -> Option<Arc<str>> {
        self.state.lock().component.name.clone()
    }

    /// How many bodies have run on this node before the one that is running.
    pub fn body_number(&self) -> u32 {
        self.state.lock().component.finished_bodies
    }

    /// The variables of the `let` that the body is running, or `""` if the macros could see none.
    pub fn current_let(&self) -> &'static str {
        self.state.lock().component.variables
    }

    /// The listener of the body that is running. The first caller makes it.
    pub fn mount_listener<L: MountListener>(
        &self,
        make: impl FnOnce() -> Result<L, Halt>,
    ) -> Result<Arc<L>, Halt> {
        let known = self.state.lock().component.listener.clone();
        if let Some(Ok(listener)) =
            known.map(|known| (known as Arc<dyn Any + Send + Sync>).downcast())
        {
            return Ok(listener);
        }
        let listener = Arc::new(make()?);
        self.state.lock().component.listener = Some(listener.clone());
        Ok(listener)
    }

    /// Whether an earlier process committed what this node's body wrote.
    pub fn has_mounted_before(self: &Arc<Self>) -> Result<bool, Halt> {
        Ok(self.is_resumed && self.recall(facts::UNMOUNTED)? != Some(true))
    }

    /// Records whether the node's row would reach the disk without its body's writes.
    pub(in crate::schedule) fn note_unmounted(self: &Arc<Self>, is_unmounted: bool) {
        let is_news = is_unmounted || self.has_fact(facts::UNMOUNTED);
        if is_news && !self.is_transparent && matches!(self.has_mounted_before(), Ok(false)) {
            self.remember(facts::UNMOUNTED, &is_unmounted);
        }
    }

    fn begin_mount(self: &Arc<Self>, about: About) {
        let mut state = self.state.lock();
        state.component.scopes_keys = about.scopes_keys;
        state.component.is_mounting = true;
        let Some(name) = about.name else { return };
        let label: Arc<str> = match self.place {
            Some(place) if !self.is_transparent => place.label(Some(&name)).into(),
            _ => name.as_str().into(),
        };
        state.component.name = Some(name.into());
        // A name that is not a literal is known only now.
        if label != state.label {
            self.span.record("label", &*label);
            state.label = label;
            drop(state);
            self.save(None);
        }
    }

    fn end_mount(&self) {
        let component = &mut self.state.lock().component;
        component.is_mounting = false;
        component.finished_bodies += 1;
        component.variables = "";
    }

    async fn run_body<'a>(
        self: &Arc<Self>,
        body: BoxFuture<'a, Result<NodeFuture<'a>, Halt>>,
    ) -> Result<NodeFuture<'a>, Halt> {
        let has_run_before = self.has_mounted_before()?;
        // Resume rule `past state`: a body reads what it read the first time.
        let writes = Transaction::for_mount(has_run_before.then_some(self.cursor));
        let mut body = pin!(catching(body));
        let polled = poll_fn(|cx| {
            let poll = writes.enter(|| body.as_mut().poll(cx));
            if poll.is_pending() {
                self.note_unmounted(true);
            }
            poll
        });
        let tree = self.interrupter().or(polled).await??;
        reactive::catch(|| writes.end_body())??;

        let listener = self.state.lock().component.listener.take();
        if let Some(listener) = &listener {
            listener.before_commit(self)?;
        }
        if has_run_before {
            // Resume rule `first writes dropped`: storage has what the body wrote the first time.
            writes.commit_in_memory()?;
        } else {
            writes.commit()?;
        }
        if let Some(listener) = &listener {
            listener.after_commit(self);
        }
        Ok(tree)
    }
}
