//! Ownership: what is disposed with a component, and the context that it passes down.

use std::any::Any;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::anyhow;
use parking_lot::Mutex;

use super::Returned;
use super::graph::{self, Created, NodeId};
use super::{ambient, effect, raise};

pub(crate) type Background = Pin<Box<dyn Future<Output = anyhow::Result<()>> + Send>>;

type Cleanup = Box<dyn FnOnce() -> anyhow::Result<()> + Send>;

/// A node of the workflow, or an effect. What an effect is told, it passes to its parent.
pub(crate) trait Owner: Any + Send + Sync {
    fn scope(&self) -> &Scope;

    fn parent(&self) -> Option<Arc<dyn Owner>>;

    /// Runs `future` until it has to wait, and leaves the rest to the run.
    fn start(self: Arc<Self>, future: Background) -> anyhow::Result<()> {
        match self.parent() {
            Some(parent) => parent.start(future),
            None => effect::finish_at_once(future),
        }
    }

    /// Code that ran under this owner has changed a signal.
    fn changed_state(&self) {
        if let Some(parent) = self.parent() {
            parent.changed_state();
        }
    }

    /// An in-memory signal that lives as long as this owner has changed.
    fn holds_changed_signal(self: Arc<Self>, created: Created) {
        if let Some(parent) = self.parent() {
            parent.holds_changed_signal(created);
        }
    }
}

fn lineage(owner: Option<Arc<dyn Owner>>) -> impl Iterator<Item = Arc<dyn Owner>> {
    std::iter::successors(owner, |owner| owner.parent())
}

pub(super) fn outermost(owner: Arc<dyn Owner>) -> Arc<dyn Owner> {
    lineage(owner.parent()).last().unwrap_or(owner)
}

/// What an owner has to dispose of. Most own nothing, so it is one pointer until they do.
#[derive(Default)]
pub(crate) struct Scope(Mutex<Option<Box<Owned>>>);

#[derive(Default)]
struct Owned {
    nodes: Vec<NodeId>,
    cleanups: Vec<Cleanup>,
    contexts: Vec<Arc<dyn Any + Send + Sync>>,
}

impl Scope {
    pub(super) fn adopt(&self, id: NodeId) {
        self.0.lock().get_or_insert_default().nodes.push(id);
    }

    pub fn on_dispose(&self, cleanup: Cleanup) {
        self.0.lock().get_or_insert_default().cleanups.push(cleanup);
    }

    pub fn provide(&self, value: Arc<dyn Any + Send + Sync>) {
        self.0.lock().get_or_insert_default().contexts.push(value);
    }

    pub fn context<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        let owned = self.0.lock();
        let found = owned.as_ref()?.contexts.iter().rfind(|value| value.is::<T>())?;
        Arc::clone(found).downcast().ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().is_none()
    }

    /// Runs every cleanup, newest first, and gives the first error.
    pub fn clean_up(&self) -> anyhow::Result<()> {
        let next = || self.0.lock().as_mut()?.cleanups.pop();
        let run = |cleanup| super::untrack(|| ambient::catch(cleanup)?);
        let results: Vec<_> = std::iter::from_fn(next).map(run).collect();
        results.into_iter().collect()
    }

    /// Cleans up, then removes the signals, memos and effects.
    pub fn dispose(&self) -> anyhow::Result<()> {
        let cleaned = self.clean_up();
        let owned = self.0.lock().take();
        if let Some(owned) = owned {
            graph::remove(owned.nodes);
        }
        cleaned
    }
}

#[track_caller]
fn required_owner(function: &str) -> Arc<dyn Owner> {
    match ambient::owner() {
        Some(owner) => owner,
        None => raise(anyhow!(
            "`{function}` was called outside a run; call it in a `#[component]` function"
        )),
    }
}

/// Runs `cleanup` when the component ends, or before the enclosing effect runs again.
///
/// It returns `()` or `anyhow::Result<()>`. It cannot run after SIGKILL.
#[track_caller]
pub fn on_cleanup<R: Returned<()>>(cleanup: impl FnOnce() -> R + Send + 'static) {
    required_owner("on_cleanup").scope().on_dispose(Box::new(|| cleanup().into_result()));
}

/// Makes `value` available to [`use_context`] in this component and everything below it.
#[track_caller]
pub fn provide_context<T: Clone + Send + Sync + 'static>(value: T) {
    required_owner("provide_context").scope().provide(Arc::new(value));
}

/// The nearest value of type `T` that [`provide_context`] was given.
pub fn use_context<T: Clone + Send + Sync + 'static>() -> Option<T> {
    lineage(ambient::owner()).find_map(|owner| owner.scope().context::<T>()).map(|v| T::clone(&v))
}
