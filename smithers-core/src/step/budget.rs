//! Limits on what a part of the tree may spend, counted across restarts.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smithers_db::{Millis, Severity, Spend, Usage, now};

use super::Step;
use super::share::Shares;
use crate::interrupt::Interruption;
use crate::reactive::{self, Watcher};
use crate::schedule::Node;
use crate::{Halt, Running, facts};

/// A limit that ends the execution as `exhausted`, and stops the agents that are running.
#[derive(Clone)]
#[non_exhaustive]
pub enum StopCondition {
    /// Input and output tokens, with cache writes and without cache reads.
    TotalTokens(u64),
    /// US dollars.
    Cost(f64),
    /// This many agent calls may run, failed ones included. The next may not start.
    AgentCalls(u64),
    /// Time spent running. Time between processes, or waiting out a usage limit, does not count.
    Time(Duration),
    /// A report of this severity or worse.
    ReportSeverity(Severity),
    /// See [`StopCondition::custom`].
    Custom(Arc<str>, Arc<dyn Fn(&Progress) -> bool + Send + Sync>),
}

/// What a custom [`StopCondition`] can go by, besides signals.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// Tokens, cost and agent calls.
    pub spend: Spend,
    /// Time spent running.
    pub elapsed: Duration,
}

impl StopCondition {
    /// Stops when `is_met` says so. It is asked as work goes on, and when a signal that it read
    /// changes. The outcome gives `name`.
    pub fn custom(name: &str, is_met: impl Fn(&Progress) -> bool + Send + Sync + 'static) -> Self {
        Self::Custom(name.into(), Arc::new(is_met))
    }

    /// What to tell the user, if the limit is reached.
    fn reached(
        &self,
        progress: &Progress,
        worst: Option<Severity>,
        calling: bool,
    ) -> Option<String> {
        let Progress { spend, elapsed } = progress;
        match self {
            Self::TotalTokens(limit) => (spend.tokens() >= *limit).then(|| {
                format!("the limit of {limit} total tokens was reached ({} used)", spend.tokens())
            }),
            // Sums of prices fall a hair short of the round figure that they make.
            Self::Cost(limit) => (spend.cost_usd + 1e-9 >= *limit || limit.is_nan()).then(|| {
                format!("the cost limit of ${limit} was reached (${:.4} spent)", spend.cost_usd)
            }),
            Self::AgentCalls(limit) => (calling && spend.calls >= *limit)
                .then(|| format!("the limit of {limit} agent calls was reached")),
            Self::Time(limit) => {
                (elapsed >= limit).then(|| format!("the timeout of {limit:?} was reached"))
            }
            Self::ReportSeverity(limit) => worst
                .filter(|worst| worst >= limit)
                .map(|worst| format!("a report of severity {worst} was made")),
            Self::Custom(name, is_met) => {
                is_met(progress).then(|| format!("the stop condition `{name}` was met"))
            }
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Clock {
    earlier: Millis,
    running_since: Option<Millis>,
}

impl Clock {
    fn at(self, time: Millis) -> Millis {
        self.earlier + self.running_since.map_or(0, |since| (time - since).max(0))
    }
}

pub(crate) struct Budget {
    node: Arc<Node>,
    conditions: Vec<StopCondition>,
    meter: Mutex<Meter>,
    pub(super) shares: Shares,
}

#[derive(Default)]
struct Meter {
    spend: Spend,
    clock: Clock,
    worst: Option<Severity>,
    attempts: usize,
    pauses: usize,
    waker: Option<Waker>,
}

/// The budgets that `node` runs under.
pub(crate) fn around(node: &Arc<Node>) -> Vec<Arc<Budget>> {
    node.lineage().filter_map(|node| node.scope.context()).collect()
}

pub(crate) fn note_report(author: &Arc<Node>, severity: Severity) {
    for budget in around(author) {
        let mut meter = budget.meter.lock();
        if meter.worst < Some(severity) {
            meter.worst = Some(severity);
            let waker = meter.waker.clone();
            drop(meter);
            budget.node.remember(facts::SEVERITY, &severity);
            waker.into_iter().for_each(Waker::wake);
        }
    }
}

/// Runs `work` in the current node, and interrupts the run when one of `conditions` is met.
pub(crate) fn within(conditions: Vec<StopCondition>, mut work: Running<'_>) -> Running<'_> {
    // The clock runs regardless, as a later process may bring a timeout.
    Box::pin(async move {
        let budget = Arc::new(Budget::open(Node::current(), conditions).await?);
        budget.node.scope.provide(budget.clone());
        let mut timer = budget.time_left().map(|left| Box::pin(tokio::time::sleep(left)));
        let mut watcher = None;
        poll_fn(|cx| {
            budget.watch(cx, &mut watcher);
            let polled = work.as_mut().poll(cx);
            if polled.is_pending() {
                budget.watch(cx, &mut watcher);
                while let (Some(timer), Some(left)) = (&mut timer, budget.time_left()) {
                    if timer.as_mut().poll(cx).is_pending()
                        || budget.node.interrupter().check().is_err()
                    {
                        break;
                    }
                    budget.check(false);
                    timer.as_mut().reset(tokio::time::Instant::now() + left);
                }
            }
            polled
        })
        .await
    })
}

impl Budget {
    async fn open(node: Arc<Node>, conditions: Vec<StopCondition>) -> Result<Self, Halt> {
        let session = &node.session;
        let mut spend = Spend::default();
        let given_up = session.since..session.root().map_or(session.since, |root| root.id);
        if node.lineage().nth(1).is_none() {
            spend = session.books().spend;
        } else if node.remounted || !given_up.is_empty() {
            let earlier = session.journal()?.spend_below(node.id, &node.path(), given_up).await;
            spend = earlier.map_err(|error| session.fault(&error))?;
        }
        let earlier =
            node.recall(facts::CLOCK)?.unwrap_or_default().at(session.last_active.unwrap_or(0));
        let clock = Clock { earlier, running_since: Some(now()) };
        node.remember(facts::CLOCK, &clock);
        let meter =
            Meter { spend, clock, worst: node.recall(facts::SEVERITY)?, ..Meter::default() };
        Ok(Self { node, conditions, meter: Mutex::new(meter), shares: Shares::default() })
    }

    fn progress(&self) -> Progress {
        let meter = self.meter.lock();
        let elapsed = Duration::from_millis(meter.clock.at(now()).unsigned_abs());
        Progress { spend: meter.spend, elapsed }
    }

    pub(super) fn cost_left(&self) -> Option<f64> {
        let left = self.conditions.iter().filter_map(|condition| match condition {
            StopCondition::Cost(limit) => Some((limit - self.progress().spend.cost_usd).max(0.0)),
            _ => None,
        });
        left.reduce(f64::min)
    }

    /// `None` if there is no timeout, or the clock is paused.
    fn time_left(&self) -> Option<Duration> {
        const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
        let timeouts = self.conditions.iter().filter_map(|condition| match condition {
            StopCondition::Time(limit) => Some(*limit),
            _ => None,
        });
        let left = timeouts.min()?.saturating_sub(self.progress().elapsed);
        self.meter.lock().clock.running_since.map(|_| left.min(LONGEST_SLEEP))
    }

    fn watch(&self, cx: &Context<'_>, watcher: &mut Option<Watcher>) {
        if !self.conditions.is_empty() {
            self.meter.lock().waker = Some(cx.waker().clone());
            let ((), reads) = reactive::track(|| self.check(false));
            *watcher = Some(Watcher::new(&reads, cx.waker()));
        }
    }

    /// Interrupts the run if a limit is reached. `calling` is for the start of an agent call.
    pub fn check(&self, calling: bool) {
        if self.conditions.is_empty() || self.node.interrupter().check().is_err() {
            return;
        }
        let (progress, worst) = (self.progress(), self.meter.lock().worst);
        let reached = reactive::read_only("a stop condition", || {
            self.conditions
                .iter()
                .find_map(|condition| condition.reached(&progress, worst, calling))
        });
        if let Some(reason) = reached {
            self.node
                .interrupter()
                .raise(Interruption::Budget(format!("{reason}; raise it to go on")));
        }
    }

    pub fn attempt_started(&self, usage: Option<&Usage>) {
        self.adjust(|meter| {
            meter.attempts += 1;
            usage.into_iter().for_each(|usage| meter.spend.add(usage));
        });
    }

    pub fn attempt_ended(&self) {
        self.adjust(|meter| meter.attempts -= 1);
    }

    pub fn spent(&self, before: Option<&Usage>, now: &Usage) {
        self.adjust(|meter| {
            before.into_iter().for_each(|before| meter.spend.remove(before));
            meter.spend.add(now);
        });
        self.check(false);
    }

    /// The clock stands still while a step has paused it and no other is working.
    fn adjust(&self, change: impl FnOnce(&mut Meter)) {
        let mut meter = self.meter.lock();
        change(&mut meter);
        let runs = meter.pauses == 0 || meter.attempts > 0;
        if runs != meter.clock.running_since.is_some() {
            let time = now();
            let clock =
                Clock { earlier: meter.clock.at(time), running_since: runs.then_some(time) };
            meter.clock = clock;
            drop(meter);
            self.node.remember(facts::CLOCK, &clock);
        }
    }
}

/// Keeps timeouts from running out while it lives. See [`Step::pause_clock`].
pub struct ClockPause(Vec<Arc<Budget>>);

impl Drop for ClockPause {
    fn drop(&mut self) {
        self.0.iter().for_each(|budget| budget.adjust(|meter| meter.pauses -= 1));
    }
}

impl Step {
    /// What is left of the tightest cost budget, in US dollars. `None` if there is none.
    pub fn remaining_cost(&self) -> Option<f64> {
        around(&self.node).iter().filter_map(|budget| budget.cost_left()).reduce(f64::min)
    }

    /// Ends the execution as `exhausted`, for a limit that the step found out about itself.
    pub fn exhaust(&self, reason: impl Into<String>) -> Halt {
        self.node.interrupter().raise(Interruption::Budget(reason.into()))
    }

    /// Stops the time that budgets count, for as long as no other step is working.
    pub fn pause_clock(&self) -> ClockPause {
        let budgets = around(&self.node);
        budgets.iter().for_each(|budget| budget.adjust(|meter| meter.pauses += 1));
        ClockPause(budgets)
    }
}
