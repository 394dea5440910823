//! What is really spent under a cost cap, whatever cuts the attempts short.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::Mutex;
use smithers_agents::agent::{
    BoxFuture, Event as AgentEvent, EventSink, Failure, Meter, Outcome, Reply, Request, Usage,
};
use smithers_agents::process::Supervision;
use smithers_agents::{Agent, AgentFailureKind, Agents, Ask, ConfiguredAgent, Price};
use smithers_core::engine::Step;
use smithers_core::{StopCondition, Try, Workflow, workflow};
use smithers_db::{Db, Status};
use tokio::sync::Notify;

/// The least that a killed attempt is charged for the model call that it may have been making.
const UNSEEN_CALL_TOKENS: u64 = 20_000;
const CHEAP: f64 = 1.0;
const DEAR: f64 = 12.0;

/// The vendors' side, which no kill of the engine touches.
struct Vendors {
    random: Rng,
    billed_usd: f64,
    /// How often, out of 100, an attempt ends after a model call.
    ends: u32,
}

/// Pays for each model call as it begins, and tells of its tokens only when it is over.
struct StandIn {
    vendors: Arc<Mutex<Vendors>>,
    /// For a million tokens.
    rate: f64,
    /// If so, it reports at the end of an attempt, and keeps to a limit itself.
    reports_cost: bool,
}

impl StandIn {
    async fn work(
        &self,
        request: &Request,
        supervision: &Supervision,
        spend: &mut Meter,
        events: &mut dyn EventSink,
    ) -> (Result<Reply, AgentFailureKind>, Option<f64>) {
        let mut cost = 0.0;
        loop {
            let (input_tokens, ends, how) = {
                let vendors = &mut *self.vendors.lock();
                let tokens = vendors.random.u64(UNSEEN_CALL_TOKENS / 2..=UNSEEN_CALL_TOKENS);
                vendors.billed_usd += tokens as f64 * self.rate / 1e6;
                (tokens, vendors.random.u32(..100) < vendors.ends, vendors.random.u32(..5))
            };
            cost += input_tokens as f64 * self.rate / 1e6;
            // A model call takes longer than a commit.
            _ = Step::current().unwrap().sync().await;
            tokio::task::yield_now().await;
            if ends && how == 0 {
                return (Err(AgentFailureKind::Timeout), None);
            }
            *spend = spend.seen(Usage { input_tokens, ..Usage::default() });
            events.send(AgentEvent::Usage(*spend)).await;
            match how {
                _ if supervision.stop.is_requested() => {
                    return (Err(AgentFailureKind::Stopped), (how < 3).then_some(cost));
                }
                1 if ends => return (Err(AgentFailureKind::Timeout), Some(cost)),
                2 if ends => return (Err(AgentFailureKind::Transient), None),
                _ if ends => return (Ok(Reply::default()), Some(cost)),
                _ if request.settings.max_cost_usd.is_some_and(|limit| cost >= limit) => {
                    return (Err(AgentFailureKind::Budget), Some(cost));
                }
                _ => {}
            }
        }
    }
}

impl Agent for StandIn {
    fn name(&self) -> &str {
        "stand-in"
    }

    fn reports_cost(&self) -> bool {
        self.reports_cost
    }

    fn check(&self, request: &Request) -> Result<(), Failure> {
        request.check()
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        events: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            if let Err(failure) = self.check(request) {
                return Outcome::refused(request, failure);
            }
            let mut spend = request.conversation.meter();
            let (result, cost) = self.work(request, supervision, &mut spend, events).await;
            let cost_usd = cost.filter(|_| self.reports_cost);
            Outcome::new(result.map_err(|kind| Failure::new(kind, "it ended")))
                .with_spend(spend.seen(Usage { cost_usd, ..Usage::default() }))
        })
    }
}

fn endless(agents: Vec<ConfiguredAgent>) -> Workflow {
    workflow! {
        <Parallel>
            for (index, agent) in agents.iter().cloned().enumerate() key index {
                <Ralph max_iterations=100_000>
                    <Try> <Ask agent={agent}>"Work."</Ask> </Try>
                </Ralph>
            }
        </Parallel>
    }
}

/// Runs, kills and resumes until the cap ends the execution. Gives the kills, and the part of the
/// cap that was billed.
async fn run_to_the_cap(seed: u64) -> (u32, f64) {
    let mut random = Rng::with_seed(seed);
    let ends = random.u32(0..50);
    let vendors = Arc::new(Mutex::new(Vendors { random: random.fork(), billed_usd: 0.0, ends }));
    let mut agents = Vec::new();
    let mut dearest_call = 0.0_f64;
    for _ in 0..random.usize(1..=5) {
        let rate = if random.bool() { CHEAP } else { DEAR };
        let reports_cost = random.u32(..3) > 0;
        let agent = StandIn { vendors: Arc::clone(&vendors), rate, reports_cost };
        let agent = ConfiguredAgent::new(agent).model(rate.to_string());
        agents.push(if reports_cost { agent } else { agent.price(Price::per_million(rate, rate)) });
        dearest_call = dearest_call.max(UNSEEN_CALL_TOKENS as f64 * rate / 1e6);
    }
    let at_once = random.usize(1..=agents.len());
    let cap = dearest_call * (5.0 + 40.0 * random.f64());
    let most_events = random.u32(10..300);

    let db = Db::in_memory().await.unwrap();
    let mut kills = 0;
    let ended = loop {
        let kill = Arc::new(Notify::new());
        let events_left = Mutex::new(random.u32(1..most_events));
        let killer = Arc::clone(&kill);
        let runner =
            Agents::new().checkpoints(false).max_agents(at_once).backoff(Duration::ZERO).runner();
        let runner = runner.db(db.clone()).limit(StopCondition::Cost(cap)).observe(move |_| {
            let left = &mut *events_left.lock();
            *left = left.saturating_sub(1);
            if *left == 0 && kills < 30 {
                killer.notify_one();
            }
        });
        tokio::select! {
            biased;
            () = kill.notified() => kills += 1,
            ended = runner.run(endless(agents.clone())) => break ended.unwrap_err(),
        }
    };

    assert_eq!(ended.status(), Status::Exhausted, "seed {seed}: {ended}");
    let billed = vendors.lock().billed_usd;
    let allowed = cap + dearest_call * at_once as f64;
    assert!(billed <= allowed, "seed {seed}: ${billed} was billed, and ${allowed} allowed");
    (kills, billed / cap)
}

#[tokio::test]
#[ignore = "slow"]
async fn real_spend_passes_the_cap_by_at_most_one_model_call_for_each_running_agent() {
    let runs = 150;
    let mut kills = 0;
    let mut used = 0.0;
    for seed in 0..runs {
        let (killed, part) = run_to_the_cap(seed).await;
        kills += killed;
        used += part / runs as f64;
    }
    // Keeping to the cap by doing next to nothing would prove nothing.
    assert!(kills > 200 && used > 0.6, "{kills} kills, and {used} of the cap on average");
}
