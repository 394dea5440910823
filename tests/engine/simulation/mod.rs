//! Crashes random workflows at every commit, and compares each with an uninterrupted run.
//!
//! Steps wait at gates, and a [conductor] opens one whenever nothing else can happen, choosing by
//! a hash of who is waiting. So a seed fixes one schedule that an uninterrupted run can have. A
//! step's gate is named after its path and all that it read, so a crashed run passes the same
//! gates in the same order only if no step ran again, was skipped, or saw other state.
//!
//! `SIMULATION_SEEDS=first..last` picks the trees, and crashes each in many more ways.

mod conductor;
mod tree;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::FutureExt;
use parking_lot::Mutex;
use serde_json::Value;
use smithers::prelude::*;
use smithers::{Event, Runner};

use conductor::{Conducted, Conductor, Pace};
use tree::{Program, Tree};

/// How an execution ended, and all that led there.
#[derive(Debug, PartialEq)]
struct History {
    gates: Vec<String>,
    status: Status,
    state: BTreeMap<String, Value>,
}

struct Simulation {
    db: Db,
    executions: u64,
    resumes: u64,
}

impl Simulation {
    /// Runs `tree` to its end, crashing after each of `crashes` more commits. Gives its commits too.
    async fn execute(
        &mut self,
        tree: &Tree,
        conductor: Conductor,
        crashes: &[u32],
    ) -> (History, u32) {
        self.executions += 1;
        let db = self.db.with_execution(self.executions.to_string());
        let (commits, mut crashes) = (Arc::new(AtomicU32::new(0)), crashes.iter());
        let mut crash_at = crashes.next().copied();
        let (mut status, mut extensions, mut failures) = (Status::Interrupted, 0, 0);
        loop {
            let (counted, observer, inbox) = (Arc::clone(&commits), conductor.clone(), db.inbox());
            let runner = Runner::new().db(db.clone()).observe(move |event| {
                observer.observe(event, &inbox);
                let is_commit = matches!(event, Event::Committed);
                if is_commit && Some(counted.fetch_add(1, Ordering::Relaxed) + 1) == crash_at {
                    resume_unwind(Box::new("crash"));
                }
            });
            let runner = runner.more_iterations((status == Status::Exhausted).into());
            conductor.restart();
            let conductor = &conductor;
            let run = runner.run(workflow! {
                <Conducted conductor={conductor}><Program tree={tree} conductor={conductor} /></Conducted>
            });
            status = match AssertUnwindSafe(run).catch_unwind().await {
                Ok(Ok(outcome)) => outcome.status(),
                Ok(Err(error)) => {
                    let reason = error.to_string();
                    assert!(
                        reason.contains("flaky") || error.status() == Status::Exhausted,
                        "{reason}"
                    );
                    error.status()
                }
                Err(panic) if panic.downcast_ref() == Some(&"crash") => {
                    self.resumes += 1;
                    crash_at = crashes.next().map(|more| commits.load(Ordering::Relaxed) + more);
                    db.executions().get(db.execution_id()).await.unwrap().unwrap().status
                }
                Err(panic) => resume_unwind(panic),
            };
            extensions += u32::from(status == Status::Exhausted);
            failures += usize::from(status == Status::Failed);
            // Each flaky step fails once, so a resume that clears the failure gets further.
            assert!(failures <= conductor.failures(), "stuck on a failure");
            if status.is_final() || extensions > 1 {
                let state = db.state().get_all().await.unwrap();
                return (
                    History { gates: conductor.passed(), status, state },
                    commits.load(Ordering::Relaxed),
                );
            }
        }
    }
}

/// Holds on any schedule: each callback's writes are there once, whole or not at all.
fn assert_writes_are_exact(history: &History, context: &str) {
    let trace: Vec<String> = serde_json::from_value(history.state["trace"].clone()).unwrap();
    let distinct: BTreeSet<_> = trace.iter().collect();
    assert_eq!(distinct.len(), trace.len(), "a write was doubled: {context}\n{trace:#?}");
    assert_eq!(history.state["writes"], trace.len(), "a write was torn: {context}");
    assert_eq!(history.state["echo"], trace.len(), "an effect was doubled or lost: {context}");
    for step in history.gates.iter().filter_map(|gate| gate.strip_prefix("writer ")) {
        let is_unfinished = history.status != Status::Completed;
        assert!(
            is_unfinished || step.contains("Try") || distinct.contains(&step.to_owned()),
            "`{step}` was lost: {context}"
        );
    }
}

/// The seeds that `SIMULATION_SEEDS` asks for.
pub fn seeds() -> Option<Range<u64>> {
    let seeds = std::env::var("SIMULATION_SEEDS").ok()?;
    let (first, last) = seeds.split_once("..").expect("seeds are written as first..last");
    Some(first.parse().unwrap()..last.parse().unwrap())
}

/// Crashes one tree at each of its commits. Gives the number of resumes, and how the tree ends.
#[tokio::main(flavor = "current_thread")]
async fn simulate(seed: u64, is_thorough: bool) -> (u64, String) {
    let mut random = fastrand::Rng::with_seed(seed);
    let tree = Tree::random(&mut random, 3);
    let mut simulation =
        Simulation { db: Db::in_memory().await.unwrap(), executions: 0, resumes: 0 };
    let (expected, commits) =
        simulation.execute(&tree, Conductor::new(seed, Pace::Steady), &[]).await;
    assert_writes_are_exact(&expected, &format!("seed {seed}"));

    for first_crash in 1..=commits {
        // Up to three crashes in a row from here, and then a crash after every commit or two.
        let few = (first_crash, random.usize(0..3), 3);
        let endless = (random.u32(1..=3), 10 * commits as usize, 2);
        let plans = if is_thorough || first_crash == 2 { 2 } else { 1 };
        for (first, more, longest_gap) in [few, endless].into_iter().take(plans) {
            let later = std::iter::repeat_with(|| random.u32(1..=longest_gap)).take(more);
            let crashes: Vec<_> = [first].into_iter().chain(later).collect();
            let context = format!("seed {seed}, round {first_crash}, {more} more, {tree:?}");
            let steady = Conductor::new(seed, Pace::Steady);
            let (history, _) = simulation.execute(&tree, steady, &crashes).await;
            let differing = expected.gates.iter().zip(&history.gates).find(|(a, b)| a != b);
            assert_eq!(differing, None, "{context}");
            assert_eq!(history, expected, "{context}");
            if first_crash % 4 == 1 {
                let hurried = Conductor::new(random.u64(..), Pace::Hurried);
                let (history, _) = simulation.execute(&tree, hurried, &crashes).await;
                assert_writes_are_exact(&history, &context);
            }
        }
    }
    (simulation.resumes, expected.status.to_string())
}

#[test]
fn a_crash_at_any_commit_changes_nothing() {
    match seeds() {
        Some(seeds) => simulate_all(seeds, true),
        None => simulate_all(2..14, false),
    }
}

#[test]
#[ignore = "slow"]
fn nor_does_a_crash_in_more_trees() {
    simulate_all(14..62, false);
}

/// Shares the trees among the cores.
fn simulate_all(seeds: Range<u64>, is_thorough: bool) {
    let remaining = Mutex::new(seeds.clone());
    let results = Mutex::new(Vec::new());
    let next_seed = || remaining.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let result = simulate(seed, is_thorough);
                    results.lock().push(result);
                }
            });
        }
    });
    let results = results.into_inner();
    let resumes: u64 = results.iter().map(|(resumes, _)| resumes).sum();
    let endings: BTreeSet<_> = results.iter().map(|(_, ending)| ending).collect();
    println!("{resumes} resumes of trees {seeds:?}, which ended {endings:?}");
    assert!(resumes > 0);
}
