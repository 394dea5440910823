//! Code that runs when signals change, and code that runs once a component has mounted.

use std::future::poll_fn;
use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};

use anyhow::{Context as _, bail};

use super::commit::MAX_CASCADE;
use super::graph::{self, Created, Graph, Kind, Node, NodeId, Source, graph};
use super::snapshot::with_snapshot;
use super::{Async, Plain, Returned};
use super::{Background, Owner, Scope, Transaction, ambient, atomically, raise};

type Run = Arc<dyn Fn() -> anyhow::Result<()> + Send + Sync>;

#[derive(Clone)]
pub(super) struct EffectNode {
    /// Rises with each effect that is created. Queued effects run in this order.
    pub order: u64,
    run: Run,
    owner: Arc<EffectOwner>,
    created: Created,
}

/// Owns what one run of an effect creates, until the next run.
struct EffectOwner {
    scope: Scope,
    parent: Option<Arc<dyn Owner>>,
}

impl Owner for EffectOwner {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn parent(&self) -> Option<Arc<dyn Owner>> {
        self.parent.clone()
    }
}

/// A closure for [`create_effect`]: plain or `async`, returning `()` or `anyhow::Result<()>`.
#[diagnostic::on_unimplemented(
    message = "this is not an effect",
    note = "write `move || …` or `async move || …`, returning `()` or `anyhow::Result<()>`"
)]
pub trait Effect<Marker>: Send + Sync + 'static {
    #[doc(hidden)]
    fn run(&self) -> anyhow::Result<()>;
}

impl<F, R> Effect<Plain> for F
where
    F: Fn() -> R + Send + Sync + 'static,
    R: Returned<()>,
{
    fn run(&self) -> anyhow::Result<()> {
        self().into_result()
    }
}

// The future of an async closure borrows from the closure, so each run takes a clone of it.
impl<F, Fut> Effect<Async> for F
where
    F: FnOnce() -> Fut + Clone + Send + Sync + 'static,
    Fut: Future<Output: Returned<()>> + Send + 'static,
{
    fn run(&self) -> anyhow::Result<()> {
        Mounted::<Async>::run(self.clone())
    }
}

/// A closure for [`on_mount`]: plain or `async`, returning `()` or `anyhow::Result<()>`.
#[diagnostic::on_unimplemented(
    message = "`on_mount` cannot run this",
    note = "write `move || …` or `async move || …`, returning `()` or `anyhow::Result<()>`"
)]
pub trait Mounted<Marker>: Send + 'static {
    #[doc(hidden)]
    fn run(self) -> anyhow::Result<()>;
}

impl<F, R> Mounted<Plain> for F
where
    F: FnOnce() -> R + Send + 'static,
    R: Returned<()>,
{
    fn run(self) -> anyhow::Result<()> {
        self().into_result()
    }
}

impl<F, Fut> Mounted<Async> for F
where
    F: FnOnce() -> Fut + Send + 'static,
    Fut: Future<Output: Returned<()>> + Send + 'static,
{
    fn run(self) -> anyhow::Result<()> {
        // A write after an `.await` is a commit of its own, so no single commit would notice
        // effects that set each other off for ever. The future carries the count instead.
        let depth = ambient::cascade_depth() + 1;
        if depth > MAX_CASCADE {
            bail!(
                "`async` effects keep feeding each other; read the signal with `untrack`, or \
                 repeat work with `<Ralph>`"
            );
        }
        let future = self();
        let future = Box::pin(async move {
            let mut future = pin!(future);
            let counted =
                poll_fn(|cx| ambient::with_cascade_depth(depth, || future.as_mut().poll(cx)));
            counted.await.into_result()
        });
        match ambient::owner() {
            Some(owner) => owner.start(future),
            None => finish_at_once(future),
        }
    }
}

/// Polls `future` once. Outside a run there is no executor to poll it again.
pub(super) fn finish_at_once(mut future: Background) -> anyhow::Result<()> {
    match future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result,
        Poll::Pending => bail!("it has to wait, which needs a run; create it inside a component"),
    }
}

/// Runs `effect` now, or when the component has mounted, and again whenever what it read changes.
///
/// An effect belongs to the commit that triggers it: if it fails, so does that commit. An `async`
/// effect is like that until it first has to wait. The rest is not tracked, commits each write at
/// once, and holds its component open.
///
/// ```
/// # use smithers_core::*;
/// let phase = create_signal("research");
/// create_effect(move || println!("phase: {phase}"));
/// phase.set("implement");
/// ```
#[track_caller]
pub fn create_effect<Marker>(effect: impl Effect<Marker>) {
    install(Arc::new(move || effect.run()), Location::caller());
}

#[track_caller]
fn install(run: Run, created: Created) {
    static ORDER: AtomicU64 = AtomicU64::new(0);
    let parent = ambient::owner();
    let owner = Arc::new(EffectOwner { scope: Scope::default(), parent: parent.clone() });
    let order = ORDER.fetch_add(1, Ordering::Relaxed);
    let node = EffectNode { order, run, owner: Arc::clone(&owner), created };
    let id = graph().nodes.insert(Node::new(Kind::Effect(node)));
    if let Some(parent) = parent {
        // Other nodes are removed after all the cleanups. An effect must go in its turn, or a write
        // in a later cleanup would run it again.
        parent.scope().on_dispose(Box::new(move || {
            graph::remove(vec![id]);
            owner.scope.dispose()
        }));
    }
    atomically(|transaction| transaction.drafts(|drafts| drafts.effects.push(id)));
}

/// Runs `action` once the component's body has, before its first step. It runs again on resume.
///
/// An `async` action holds the component open until it ends.
#[track_caller]
pub fn on_mount<Marker>(action: impl Mounted<Marker>) {
    let action = Box::new(move || super::untrack(|| action.run()));
    let run_now = match ambient::transaction() {
        Some(transaction) => transaction.after_body(action),
        None => Some(action as _),
    };
    if let Some(action) = run_now
        && let Err(error) = action()
    {
        raise(error);
    }
}

pub(super) fn order(graph: &Graph, id: NodeId) -> Option<u64> {
    match &graph.nodes.get(id)?.kind {
        Kind::Effect(effect) => Some(effect.order),
        _ => None,
    }
}

/// Makes an effect that has just failed run again whatever its sources say, unless that was its
/// first run. It says whether it did.
pub(super) fn force_rerun(id: NodeId) -> bool {
    match graph().nodes.get_mut(id) {
        Some(node) if node.version > 1 => {
            node.version = 0;
            node.stale = true;
            true
        }
        _ => false,
    }
}

/// How an effect stands after [`run_if_outdated`].
#[derive(PartialEq)]
pub(super) enum Outcome {
    UpToDate,
    /// Another thread changed one of its sources while it ran, so the caller must run it again.
    StillStale,
}

/// Runs an effect, with its writes going to `writes`, unless its sources turn out unchanged.
pub(super) fn run_if_outdated(id: NodeId, writes: &Arc<Transaction>) -> anyhow::Result<Outcome> {
    let (effect, is_new) = match graph().nodes.get(id) {
        // An effect has no value, so its version counts its runs.
        Some(Node { kind: Kind::Effect(effect), version, .. }) => (effect.clone(), *version == 0),
        _ => return Ok(Outcome::UpToDate),
    };
    let run = || {
        // A memo that fails here fails again, and is reported, when the effect reads it.
        if !is_new && !ambient::catch(|| graph::is_outdated(id)).unwrap_or(true) {
            return Ok(Outcome::UpToDate);
        }
        let cleaned = effect.owner.scope.dispose();
        with_snapshot(None, || {
            let (result, sources) = ambient::collect_reads(|| ambient::catch(&*effect.run));
            let result = result.and_then(|returned| returned).and(cleaned);
            let outcome = subscribe(id, sources, result.is_ok());
            result.map(|()| outcome)
        })
    };
    let owner: Arc<dyn Owner> = effect.owner.clone();
    ambient::with_owner(Some(owner), || writes.enter(run))
        .with_context(|| format!("the effect created at {} failed", effect.created))
}

/// Ends a run of an effect by subscribing it to what it read.
fn subscribe(id: NodeId, sources: Vec<Source>, succeeded: bool) -> Outcome {
    let mut graph = graph();
    let missed_a_commit = graph.frozen_values().is_some();
    graph.link(id, sources);
    let Some(node) = graph.nodes.get_mut(id) else { return Outcome::UpToDate };
    node.version += 1;
    // Writes pass over a stale effect, so it may stay stale only if the caller will run it again.
    node.stale = node.stale && missed_a_commit && succeeded;
    if node.stale { Outcome::StillStale } else { Outcome::UpToDate }
}
