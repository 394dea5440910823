//! Decides when each step ends.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::future::poll_fn;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::json;
use smithers::Event;
use smithers::db::{Inbox, Message};
use smithers::engine::container;
use smithers::prelude::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// One gate at a time, and an async callback's before any other. The order repeats exactly.
    Steady,
    /// Several at once, so that callbacks queue and overlap with steps.
    Hurried,
}

#[derive(Clone)]
pub struct Conductor(Arc<Mutex<Score>>);

struct Score {
    seed: u64,
    pace: Pace,
    waiting: HashMap<String, Waker>,
    opened: HashSet<String>,
    /// The engine's own waits, which end without a gate.
    waits: BTreeSet<i64>,
    passed: Vec<String>,
    failed: HashSet<String>,
}

impl Conductor {
    pub fn new(seed: u64, pace: Pace) -> Self {
        let (waiting, opened, waits, passed, failed) = Default::default();
        Self(Arc::new(Mutex::new(Score { seed, pace, waiting, opened, waits, passed, failed })))
    }

    /// Forgets what belonged to the last process.
    pub fn restart(&self) {
        let score = &mut *self.0.lock();
        (score.waiting, score.opened, score.waits) = Default::default();
    }

    pub fn passed(&self) -> Vec<String> {
        self.0.lock().passed.clone()
    }

    pub fn failures(&self) -> usize {
        self.0.lock().failed.len()
    }

    pub async fn gate(&self, name: String) {
        poll_fn(|cx| {
            let mut score = self.0.lock();
            if score.opened.remove(&name) {
                score.passed.push(name.clone());
                return Poll::Ready(());
            }
            score.waiting.insert(name.clone(), cx.waker().clone());
            Poll::Pending
        })
        .await;
    }

    pub fn fail_the_first_time(&self, name: &str) -> anyhow::Result<()> {
        anyhow::ensure!(!self.0.lock().failed.insert(name.to_owned()), "flaky");
        Ok(())
    }

    /// Plays the person who approves every other request.
    pub fn observe(&self, event: &Event, inbox: &Inbox) {
        match event {
            Event::WaitStarted { request, path, waiting } => {
                self.0.lock().waits.insert(*request);
                if waiting.question.is_some() && path.len() % 2 == 0 {
                    let value = json!({ "approved": true, "note": path });
                    // The first poll queues it, ahead of the engine's look at the inbox.
                    inbox.send(Message::Answer { request: *request, value }).now_or_never();
                }
            }
            Event::WaitEnded { request } => _ = self.0.lock().waits.remove(request),
            _ => {}
        }
    }

    fn open_next(&self) {
        let score = &mut *self.0.lock();
        if !score.waits.is_empty() {
            return;
        }
        let rank = |name: &String| {
            let mut hasher = DefaultHasher::new();
            (score.seed, name).hash(&mut hasher);
            (score.pace == Pace::Steady && !name.starts_with("callback"), hasher.finish())
        };
        let mut names: Vec<_> = score.waiting.keys().cloned().collect();
        names.sort_by_key(rank);
        names.truncate(if score.pace == Pace::Steady { 1 } else { 1 + score.passed.len() % 3 });
        for name in &names {
            score.waiting.remove(name).into_iter().for_each(Waker::wake);
            score.opened.insert(name.clone());
        }
    }
}

struct Stirred(AtomicBool, Waker);

impl Wake for Stirred {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
        self.1.wake_by_ref();
    }
}

/// Opens a gate whenever its children are at rest and all that they did is on disk.
#[component]
pub fn Conducted(conductor: &Conductor, children: Children) -> Workflow {
    container(async move |step| {
        let (mut children, mut stirred) = (pin!(children.run()), None);
        let mut synced = pin!(step.sync());
        poll_fn(|cx| {
            let stirred =
                stirred.get_or_insert_with(|| Arc::new(Stirred(false.into(), cx.waker().clone())));
            stirred.0.store(false, Ordering::Relaxed);
            let waker = Waker::from(Arc::clone(stirred));
            if let Poll::Ready(result) = children.as_mut().poll(&mut Context::from_waker(&waker)) {
                return Poll::Ready(result.and_then(|_| smithers::Recorded::new(&())));
            }
            synced.set(step.sync());
            if synced.as_mut().poll(cx).is_ready() && !stirred.0.load(Ordering::Relaxed) {
                conductor.open_next();
            }
            Poll::Pending
        })
        .await
    })
}
