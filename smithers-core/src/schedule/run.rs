//! What all the nodes of one run share.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use parking_lot::{Mutex, ReentrantMutex};

use super::node::Node;
use super::signal_waits::SignalWaits;
use super::user_code::UserCode;
use crate::event::Event;
use crate::interrupt::Interrupter;
use crate::journal::Session;
use crate::reactive::Scope;
use crate::secrets::RunSecrets;

type Observer = Box<dyn Fn(&Event) + Send + Sync>;

/// What the user has said about this run.
#[derive(Default)]
pub(crate) struct Settings {
    pub more_iterations: u32,
    /// The names or paths of the `once` steps to run again, and of those to count as done.
    pub retry: Vec<String>,
    pub skip: Vec<String>,
    pub restart: bool,
    pub accept_changes: bool,
    pub interrupter: Interrupter,
    pub secrets: RunSecrets,
    pub observers: Vec<Observer>,
}

pub(crate) struct Run {
    pub session: Session,
    pub settings: Settings,
    pub runtime: tokio::runtime::Handle,
    /// Held by the one callback that is running.
    pub callback_turn: tokio::sync::Mutex<()>,
    pub signal_waits: SignalWaits,
    pub user_code: UserCode,
    /// The root that the session records.
    root: Mutex<Weak<Node>>,
    /// Futures that the commit loop has yet to take on. `None` once the run has ended.
    spawned: Mutex<Option<Vec<BoxFuture<'static, ()>>>>,
    /// One value of each type, for the layers above.
    locals: Scope,
    /// Keeps two threads from each making the same one.
    locals_turn: ReentrantMutex<()>,
    has_used_journal: AtomicBool,
}

impl Run {
    pub fn new(session: Session, settings: Settings) -> Self {
        Self {
            session,
            settings,
            runtime: tokio::runtime::Handle::current(),
            callback_turn: tokio::sync::Mutex::default(),
            signal_waits: SignalWaits::default(),
            root: Mutex::default(),
            spawned: Mutex::new(Some(Vec::new())),
            locals: Scope::default(),
            locals_turn: ReentrantMutex::default(),
            has_used_journal: AtomicBool::new(false),
            user_code: UserCode::default(),
        }
    }

    pub fn emit(&self, event: impl FnOnce() -> Event) {
        if self.settings.observers.is_empty() {
            return;
        }
        let event = event();
        for observer in &self.settings.observers {
            observer(&event);
        }
    }

    pub fn root(&self) -> Option<Arc<Node>> {
        self.root.lock().upgrade()
    }

    pub(super) fn set_root(&self, root: &Arc<Node>) {
        *self.root.lock() = Arc::downgrade(root);
    }

    /// The node that a write belongs to: the one whose code is running, or else the root.
    pub fn author(&self) -> Option<Arc<Node>> {
        match Node::try_current() {
            Some(node) if std::ptr::eq(&*node.run, self) && node.is_recorded() => Some(node),
            _ => self.root(),
        }
    }

    /// The run's one value of type `T`.
    pub fn local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        let _turn = self.locals_turn.lock();
        if let Some(value) = self.locals.context() {
            return value;
        }
        let value = Arc::<T>::default();
        self.locals.provide(value.clone());
        value
    }

    /// Notes that a step or a key has been recorded, so that it is too late to name another journal.
    pub fn note_journal_used(&self) {
        self.has_used_journal.store(true, Ordering::Relaxed);
    }

    pub fn has_used_journal(&self) -> bool {
        self.has_used_journal.load(Ordering::Relaxed)
    }

    /// Runs `future` beside the workflow.
    pub fn spawn(&self, future: BoxFuture<'static, ()>) {
        if let Some(spawned) = &mut *self.spawned.lock() {
            spawned.push(future);
        }
        self.session.queue.wake_commit_loop();
    }

    pub fn take_spawned(&self) -> Vec<BoxFuture<'static, ()>> {
        self.spawned.lock().as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Frees the execution, and lets go of all that holds a node, and through it this run.
    pub fn close(&self) {
        self.session.close();
        let spawned = self.spawned.lock().take();
        drop(spawned);
    }
}
