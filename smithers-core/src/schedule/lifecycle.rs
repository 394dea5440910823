//! Running a node from its opening to its end.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use serde_json::Value;
use smithers_db::{NodeKind, Seq};

use super::Node;
use crate::reactive::{self, Background, Created, Owner, Reads, Scope, Transaction};
use crate::secrets::Redact;
use crate::{Failure, Halt, Running, durable};

/// Deeper than any real workflow, and shallow enough for a thread's stack.
const MAX_DEPTH: usize = 200;

/// Polls `future`, turning a panic into a failure.
pub(super) fn poll_catching<T>(
    future: Pin<&mut (impl Future<Output = Result<T, Halt>> + ?Sized)>,
    cx: &mut Context<'_>,
) -> Poll<Result<T, Halt>> {
    reactive::catch(|| future.poll(cx)).unwrap_or_else(|panic| Poll::Ready(Err(panic.into())))
}

/// Runs `work`, turning a panic into a failure.
pub(crate) async fn catching<T>(work: impl Future<Output = Result<T, Halt>>) -> Result<T, Halt> {
    let mut work = pin!(work);
    poll_fn(|cx| poll_catching(work.as_mut(), cx)).await
}

/// Evaluates a condition or props, which may not write, against the state at `past` or else now.
pub(crate) fn read<T>(
    past: Option<Seq>,
    evaluate: impl FnOnce() -> Result<T, Halt>,
) -> (Result<T, Halt>, Reads) {
    let (result, reads) = reactive::track(|| {
        reactive::read_only("a condition or a prop", || {
            reactive::catch(|| match past {
                Some(_) => Transaction::new(past).enter(evaluate),
                None => evaluate(),
            })?
        })
    });
    // A loop that looks for work in its regions wants to know what they all read.
    reads.pass_on();
    (result, reads)
}

/// Disposes of what a node owns, also when the run's future is dropped.
struct Disposal<'n>(&'n Arc<Node>);

impl Drop for Disposal<'_> {
    fn drop(&mut self) {
        if !self.0.scope.is_empty() {
            _ = self.0.enter(|| self.0.scope.dispose());
        }
    }
}

impl Node {
    pub fn enter<R>(self: &Arc<Self>, body: impl FnOnce() -> R) -> R {
        let _span = self.span.enter();
        reactive::with_owner(Some(self.clone()), body)
    }

    /// Runs `work` as this node, waits for what holds it open, and records how it ended.
    pub fn drive<'a>(self: Arc<Self>, mut work: Running<'a>) -> Running<'a> {
        Box::pin(async move {
            let disposal = Disposal(&self);
            let mut result = match self.depth {
                ..MAX_DEPTH => poll_fn(|cx| self.enter(|| poll_catching(work.as_mut(), cx))).await,
                _ => Err(Halt::fail(format!(
                    "nodes are nested more than {MAX_DEPTH} deep; does a component contain \
                     itself? Repeat work with `<Ralph>` instead"
                ))),
            };
            self.enter(|| drop(work));
            if !matches!(result, Err(Halt::Failed(_) | Halt::Interrupted)) && self.is_held() {
                result = Box::pin(self.released()).await.and(result);
            }
            let result = self.close(result, disposal);
            if self.state().syncs_end {
                self.session.durable().await?;
            }
            result
        })
    }

    fn close(
        self: &Arc<Self>,
        result: Result<Value, Halt>,
        disposal: Disposal<'_>,
    ) -> Result<Value, Halt> {
        let stays_open = matches!(result, Err(Halt::Interrupted));
        let cleaned = if self.scope.is_empty() { Ok(()) } else { self.clean_up(stays_open) };
        drop(disposal);
        if self.is_held() {
            self.session.abandon_tasks(self);
        }
        self.end(match (result, cleaned) {
            (result @ Err(Halt::Failed(_) | Halt::Interrupted), _) | (result, Ok(())) => result,
            (_, Err(error)) => Err(error.context("`on_cleanup` failed").into()),
        })
    }

    /// A node that stays open is cleaned up again after the resume, so only that time may store.
    fn clean_up(self: &Arc<Self>, stays_open: bool) -> anyhow::Result<()> {
        let writes = Transaction::new(None);
        self.enter(|| {
            writes.enter(|| self.scope.clean_up())?;
            if stays_open { writes.commit_in_memory() } else { writes.commit() }
        })
    }

    /// Records the node's end, and passes it on.
    pub fn end(self: &Arc<Self>, mut result: Result<Value, Halt>) -> Result<Value, Halt> {
        let kind = self.kind();
        if let (Err(Halt::Break(_) | Halt::Continue), NodeKind::Root) = (&result, kind) {
            result =
                Err(Halt::fail("a `<Break>` or `<Continue>` was reached outside any `<Ralph>`"));
        }
        if let Err(Halt::Failed(failure)) = &mut result {
            self.locate(failure);
        }
        if !self.transparent {
            let keeps_value = self.wanted || kind == NodeKind::Step;
            let worked = self.state().worked;
            if let Some(end) = self.session.end_of(self.id, &result, keeps_value, worked) {
                self.notice_stored_secret(end.value.as_deref());
                self.state().end = Some(end);
                self.save();
            }
        }
        result
    }

    fn notice_stored_secret(self: &Arc<Self>, stored: Option<&str>) {
        if stored.is_some_and(|value| self.secrets().redactor().finds(value)) {
            let text = "its value holds a secret, which is stored as it is because a resume reads it \
                        back; read the secret where it is used, or pass it in a file";
            self.notice(text.into(), true);
        }
    }

    /// Readies a failure to be stored and shown: says where it happened, and redacts it.
    pub fn locate(self: &Arc<Self>, failure: &mut Failure) {
        failure.locate(|| (self.path(), self.location()));
        failure.redact(&self.secrets().redactor());
    }

    /// Runs `work` as a callback: alone, unseen until it returns, and then all at once.
    ///
    /// The caller records that it ran before its next `await`, so the two share a commit.
    pub async fn callback<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, Halt>>,
    ) -> Result<T, Halt> {
        self.interrupter()
            .or(self.callback_then(work, Transaction::commit))
            .await?
            .map(|done| done.0)
    }

    /// A callback that no interruption drops, and whose commit the caller makes.
    pub async fn callback_then<T, C>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, Halt>>,
        commit: impl FnOnce(&Transaction) -> anyhow::Result<C>,
    ) -> Result<(T, C), Halt> {
        let turns = &self.session.run.callbacks;
        let _turn = match turns.try_lock() {
            Ok(turn) => turn,
            Err(_) => turns.lock().await,
        };
        let (writes, mut work) = (Transaction::new(None), pin!(work));
        let value = poll_fn(|cx| writes.enter(|| poll_catching(work.as_mut(), cx))).await?;
        Ok((value, commit(&writes)?))
    }

    /// The component or iteration that a task started here holds open.
    pub fn holder(self: &Arc<Self>) -> &Arc<Node> {
        let holds = |node: &&Arc<Node>| {
            let state = node.state();
            match state.kind {
                NodeKind::Root | NodeKind::Iteration => true,
                NodeKind::Element => state.scopes_keys || state.mounting,
                _ => false,
            }
        };
        self.lineage().find(holds).unwrap_or(self)
    }

    fn is_held(&self) -> bool {
        let holds = &self.state().holds;
        holds.count > 0 || holds.failure.is_some()
    }

    async fn released(self: &Arc<Self>) -> Result<(), Halt> {
        let released = poll_fn(|cx| {
            let holds = &mut self.state().holds;
            holds.waker = Some(cx.waker().clone());
            match (holds.failure.take(), holds.count) {
                (Some(failure), _) => Poll::Ready(Err(failure)),
                (None, 0) => Poll::Ready(Ok(())),
                (None, _) => Poll::Pending,
            }
        });
        tokio::select! {
            biased;
            released = self.interrupter().or(released) => released?,
            halt = self.show_wait_for_tasks() => Err(halt),
        }
    }
}

/// The tasks and futures that a node must wait for.
#[derive(Default)]
pub(super) struct Holds {
    count: usize,
    waker: Option<Waker>,
    failure: Option<Halt>,
}

/// Keeps a node open for as long as it lives.
pub(crate) struct Hold(pub Arc<Node>);

impl Hold {
    pub fn new(node: &Arc<Node>) -> Self {
        node.state().holds.count += 1;
        Self(Arc::clone(node))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.0.state();
        state.holds.count -= 1;
        let waker = state.holds.waker.take();
        drop(state);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Owner for Node {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn parent(&self) -> Option<Arc<dyn Owner>> {
        self.parent.clone().map(|parent| parent as _)
    }

    fn start(self: Arc<Self>, mut future: Background) -> anyhow::Result<()> {
        // An effect runs on whichever thread wrote, and may need the runtime there.
        let runtime = self.session.runtime.clone();
        let _runtime = runtime.enter();
        if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            return result;
        }
        let (hold, session) = (Hold::new(self.holder()), Arc::clone(&self.session));
        session.spawn(Box::pin(async move {
            let mut rest = pin!(async { Ok(future.await?) });
            if let Err(halt) = poll_fn(|cx| self.enter(|| poll_catching(rest.as_mut(), cx))).await {
                hold.0.state().holds.failure.get_or_insert(halt);
            }
        }));
        Ok(())
    }

    fn changed_state(&self) {
        for node in std::iter::successors(Some(self), |node| node.parent.as_deref()) {
            let mut state = node.state();
            (state.worked, state.changed) = (true, true);
        }
    }

    fn holds_changed_signal(self: Arc<Self>, created: Created) {
        // A step or a statement that is cut short runs again from its start, and makes its own anew.
        if !matches!(self.kind(), NodeKind::Step | NodeKind::Statement) {
            durable::distrust(&self, || {
                format!("the signal created at {created} had changed, and is not recorded")
            });
        }
    }
}
