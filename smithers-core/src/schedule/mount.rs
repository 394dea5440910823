//! Running a component's body.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::{Node, catching};
use crate::reactive::Transaction;
use crate::{Flow, Halt, Running, facts};

/// What `#[component]` knows about a mount.
pub struct About {
    pub name: Option<String>,
    /// False for a component with children, so that wrapping them does not move their keys.
    pub scopes_keys: bool,
}

pub(super) type Body<'a> = BoxFuture<'a, Result<Running<'a>, Halt>>;

pub fn component<'a, T>(about: About, body: Body<'a>) -> Flow<'a, T> {
    Flow::from_running(mount(about, body))
}

/// Says which `let` of a body is about to run, as its signals are known by that.
pub fn begin_let(variables: &'static str) {
    if let Some(node) = Node::mounting() {
        node.state().signals.variables = variables;
    }
}

pub(super) fn mount<'a>(about: About, body: Body<'a>) -> Running<'a> {
    Box::pin(async move {
        let node = Node::current();
        node.describe(about);
        let mounted = node.run_body(body).await;
        node.state().mounting = false;
        node.note_unmounted(mounted.is_err());
        drop(node);
        mounted?.await
    })
}

impl Node {
    fn describe(&self, about: About) {
        let mut state = self.state();
        (state.scopes_keys, state.mounting) = (about.scopes_keys, true);
        let Some(name) = about.name else { return };
        state.label = match self.place {
            Some(place) if !self.transparent => place.label(Some(&name)).into(),
            _ => name.as_str().into(),
        };
        self.span.record("label", &*state.label);
        state.name = Some(name.into());
    }

    /// Whether an earlier process committed what this node's body wrote.
    pub fn has_mounted_before(self: &Arc<Self>) -> Result<bool, Halt> {
        Ok(self.remounted && self.recall(facts::UNMOUNTED)? != Some(true))
    }

    pub(super) fn note_unmounted(self: &Arc<Self>, unmounted: bool) {
        let is_news = unmounted || self.has_fact(facts::UNMOUNTED);
        if is_news && !self.transparent && matches!(self.has_mounted_before(), Ok(false)) {
            self.remember(facts::UNMOUNTED, &unmounted);
        }
    }

    async fn run_body<'a>(self: &Arc<Self>, body: Body<'a>) -> Result<Running<'a>, Halt> {
        let again = self.has_mounted_before()?;
        let writes = Transaction::for_mount(again.then_some(self.cursor));
        let mut body = pin!(catching(body));
        let polled = poll_fn(|cx| {
            let poll = writes.enter(|| body.as_mut().poll(cx));
            if poll.is_pending() {
                self.note_unmounted(true);
            }
            poll
        });
        let tree = self.interrupter().or(polled).await??;
        crate::reactive::catch(|| writes.end_body())??;
        // A body that has run before wrote the same then, so its writes to storage are dropped.
        self.finish_signals(|| {
            Ok(if again { writes.commit_in_memory() } else { writes.commit() }?)
        })?;
        Ok(tree)
    }
}
