//! How threads that write at the same time keep out of each other's way.
//!
//! A thread is a *writer* from the start of a `set`, `update`, `batch` or commit until its last
//! effect has run. Those closures cannot be run a second time, so a conflict must be avoided by
//! waiting. But they may themselves wait for another thread that writes, so every wait has an end.
//!
//! - A writer *reserves* each signal that it updates or commits. Nobody else changes that signal
//!   until the writer has finished, so no update is lost, an undo erases no other write, and
//!   storage gets the signal's writes in order. A wait for a reserved signal ends in an error
//!   after [`RESERVATION_TIMEOUT`].
//! - Two writers that reserve the same signals in opposite orders would wait for each other. So
//!   writers that could meet *take turns*. A writer that is still busy after [`TURN_TIMEOUT`] may
//!   be waiting for the next one, which then goes ahead beside it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use anyhow::bail;
use parking_lot::{Condvar, MutexGuard};

use super::Owner;
use super::ambient::{self, OnDrop};
use super::graph::{Graph, NodeId, graph};
use super::owner::outermost;

const TURN_TIMEOUT: Duration = Duration::from_millis(500);
const RESERVATION_TIMEOUT: Duration = Duration::from_secs(10);

/// A strict queue would switch threads at every write, so a new writer may pass those that have
/// waited for less than this.
const FAIR_AFTER: Duration = Duration::from_millis(5);

/// Notified when a writer finishes or pauses.
static WRITERS_CHANGED: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq)]
pub(super) struct WriterId(u64);

/// Tells runs apart, by the address of their outermost owner.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunId(usize);

impl RunId {
    fn of(owner: Arc<dyn Owner>) -> Self {
        Self(Arc::as_ptr(&outermost(owner)).addr())
    }
}

/// What writers need to know about one signal.
pub(super) struct Access {
    /// `None` for a signal that was created outside a run, which any run may use.
    run: Option<RunId>,
    /// The last writer to reserve the signal. It means nothing once that writer has finished.
    reserved_by: Option<WriterId>,
}

impl Access {
    pub fn new(creator: Option<Arc<dyn Owner>>) -> Self {
        Self { run: creator.map(RunId::of), reserved_by: None }
    }
}

pub(super) struct Writer {
    id: WriterId,
    /// The run whose signals it has used, or `None` if they are not all of one run.
    run: Option<RunId>,
    state: State,
    /// When another writer began to wait for this one's turn to end.
    awaited_since: Option<Instant>,
    reserved_keys: BTreeSet<StateKey>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// It has only just asked for its first signal.
    New,
    /// It has been waiting for its first signal since then.
    Queued(Instant),
    Running,
    /// It has used some signals, and is waiting for another.
    Paused,
}

type StateKey = (Option<RunId>, Arc<str>);

enum Resource {
    Signal(NodeId),
    /// A key of a run's state that no signal stands for.
    Key(StateKey),
}

struct TimedOut;

/// Runs `body` as a writer, or as part of the one that this thread already is.
pub(super) fn as_writer<R>(body: impl FnOnce() -> R) -> R {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    if ambient::writer().is_some() {
        return body();
    }
    let id = WriterId(NEXT.fetch_add(1, Ordering::Relaxed));
    let _finish = OnDrop(|| {
        graph().writers.retain(|writer| writer.id != id);
        WRITERS_CHANGED.notify_all();
    });
    ambient::with_writer(id, body)
}

/// If this thread is a writer, waits for its turn to use `signal`.
pub(super) fn take_turn(graph: &mut MutexGuard<'_, Graph>, signal: NodeId) {
    if let Some(me) = ambient::writer()
        && let Some(cell) = graph.cell(signal)
    {
        let run = cell.access.run;
        // Only the wait for a reservation can fail.
        _ = wait(graph, me, run, None);
    }
}

/// If this thread is a writer, reserves the signal that `place` is, or is a part of.
pub(super) fn reserve(graph: &mut MutexGuard<'_, Graph>, place: NodeId) -> anyhow::Result<()> {
    let Some(me) = ambient::writer() else { return Ok(()) };
    let Some(place) = graph.place(place) else { return Ok(()) };
    let signal = place.path.cell;
    let created = place.path.created;
    let run = graph.cell(signal).and_then(|cell| cell.access.run);
    if wait(graph, me, run, Some(&Resource::Signal(signal))).is_err() {
        return give_up(&format!("the signal created at {created}"));
    }
    if let Some(cell) = graph.cell(signal) {
        cell.access.reserved_by = Some(me);
    }
    Ok(())
}

/// If this thread is a writer, reserves a state key of the run that `owner` is in.
pub(crate) fn reserve_key(owner: Option<Arc<dyn Owner>>, name: &str) -> anyhow::Result<()> {
    let Some(me) = ambient::writer() else { return Ok(()) };
    let run = owner.map(RunId::of);
    let key: StateKey = (run, name.into());
    let mut graph = graph();
    if wait(&mut graph, me, run, Some(&Resource::Key(key.clone()))).is_err() {
        return give_up(&format!("state key {name:?}"));
    }
    graph.writer(me).reserved_keys.insert(key);
    Ok(())
}

fn give_up(resource: &str) -> anyhow::Result<()> {
    bail!(
        "{resource} was not written, because another thread has been in the middle of changing it \
         for {} seconds and may be waiting for this one; wait for threads, and do slow work, \
         outside that thread's `update`, `batch` or effect",
        RESERVATION_TIMEOUT.as_secs()
    )
}

/// Waits until it is `me`'s turn among the writers of `run`, and nobody else has reserved `wanted`.
fn wait(
    graph: &mut MutexGuard<'_, Graph>,
    me: WriterId,
    run: Option<RunId>,
    wanted: Option<&Resource>,
) -> Result<(), TimedOut> {
    let mut has_turn = graph.register(me, run);
    if let [only_writer] = &mut graph.writers[..] {
        only_writer.state = State::Running;
        return Ok(());
    }
    let mut blocked_by: Option<(WriterId, Instant)> = None;
    let result = loop {
        let holder = wanted.and_then(|wanted| graph.holder(wanted));
        let deadline = match (holder, blocked_by) {
            (Some(holder), Some((earlier, deadline))) if holder == earlier => {
                if Instant::now() >= deadline {
                    break Err(TimedOut);
                }
                deadline
            }
            (Some(holder), _) if holder != me => {
                let deadline = Instant::now() + RESERVATION_TIMEOUT;
                blocked_by = Some((holder, deadline));
                deadline
            }
            _ if has_turn => return Ok(()),
            _ => match graph.next_turn_at(me) {
                Some(deadline) => deadline,
                None => break Ok(()),
            },
        };
        has_turn = false;
        graph.writer(me).pause();
        WRITERS_CHANGED.wait_until(graph, deadline);
    };
    let writer = graph.writer(me);
    writer.state = State::Running;
    writer.awaited_since = None;
    result
}

impl Writer {
    fn pause(&mut self) {
        match self.state {
            State::New => self.state = State::Queued(Instant::now()),
            State::Running => {
                self.state = State::Paused;
                WRITERS_CHANGED.notify_all();
            }
            State::Queued(_) | State::Paused => {}
        }
    }
}

impl Graph {
    fn writer(&mut self, id: WriterId) -> &mut Writer {
        let found = self.writers.iter_mut().find(|writer| writer.id == id);
        found.expect("a writer is registered before it waits")
    }

    /// Notes that a writer uses a signal of `run`, and says whether its present turn covers that.
    fn register(&mut self, id: WriterId, run: Option<RunId>) -> bool {
        if let Some(writer) = self.writers.iter_mut().find(|writer| writer.id == id) {
            if writer.run.is_none() || writer.run == run {
                return true;
            }
            writer.run = None;
            return false;
        }
        let reserved_keys = BTreeSet::new();
        self.writers.push(Writer {
            id,
            run,
            state: State::New,
            awaited_since: None,
            reserved_keys,
        });
        false
    }

    /// The unfinished writer that has reserved `resource`.
    fn holder(&mut self, resource: &Resource) -> Option<WriterId> {
        let holder = match resource {
            Resource::Signal(signal) => {
                let id = self.cell(*signal)?.access.reserved_by?;
                self.writers.iter().find(|writer| writer.id == id)
            }
            Resource::Key(key) => {
                self.writers.iter().find(|writer| writer.reserved_keys.contains(key))
            }
        };
        holder.map(|writer| writer.id)
    }

    /// When `me` stops waiting for the writers ahead of it, or `None` if it may go on now.
    fn next_turn_at(&mut self, me: WriterId) -> Option<Instant> {
        let Writer { run, state, .. } = *self.writer(me);
        let has_begun = matches!(state, State::Running | State::Paused);
        let mut came_earlier = true;
        let mut latest = None;
        for other in &mut self.writers {
            if other.id == me {
                came_earlier = false;
                continue;
            }
            let could_meet = run.is_none() || other.run.is_none() || run == other.run;
            let is_ahead = match other.state {
                State::Running => true,
                // It may be waiting for a signal that `me` has reserved.
                State::Paused => !has_begun,
                State::Queued(since) => !has_begun && came_earlier && since.elapsed() > FAIR_AFTER,
                State::New => false,
            };
            if could_meet && is_ahead {
                let now = Instant::now();
                let deadline = *other.awaited_since.get_or_insert(now) + TURN_TIMEOUT;
                if deadline > now {
                    latest = latest.max(Some(deadline));
                }
            }
        }
        latest
    }
}
