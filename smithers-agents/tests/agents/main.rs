//! Processes, agents and typed answers, through the public API.

// The macros name the crate as users know it.
extern crate smithers_core as smithers;

mod acp;
mod claude;
mod codex;
mod fake_cli;
mod git;
mod process;
mod sandbox;
mod schema;
mod script;
mod spawning;
mod steps;

use std::time::Duration;

use smithers_agents::agent::{Agent, Event, FailureKind, Outcome, Request};
use smithers_agents::process::{Env, Supervision};
use smithers_testkit::{Sandbox, Variables};

/// A request that runs in the sandbox's project with only these variables.
fn request_in(sandbox: &Sandbox, variables: Variables, prompt: &str) -> Request {
    let mut request = Request::new(prompt);
    request.settings.dir = Some(sandbox.dir());
    request.settings.env = Env::cleared().then(&variables.into_iter().collect());
    request.settings.timeout = Duration::from_secs(120);
    request
}

async fn run(agent: &dyn Agent, request: &Request) -> (Outcome, Vec<Event>) {
    let mut events = Vec::new();
    let outcome = agent.run(request, &Supervision::default(), &mut events).await;
    let sent = serde_json::to_string(&(request, &outcome, &events)).unwrap();
    assert_eq!(
        serde_json::from_str::<(Request, Outcome, Vec<Event>)>(&sent).unwrap(),
        (request.clone(), outcome.clone(), events.clone())
    );
    (outcome, events)
}

/// Runs as a token budget would, stopping the agent once it has written this much.
async fn run_until_tokens(agent: &dyn Agent, request: &Request, output_tokens: u64) -> Outcome {
    let supervision = Supervision::default();
    let (mut sender, mut events) = tokio::sync::mpsc::channel(1);
    let watch = async {
        while let Some(event) = events.recv().await {
            if matches!(event, Event::Usage(meter) if meter.usage.output_tokens >= output_tokens) {
                supervision.stop.request();
            }
        }
    };
    let supervision = &supervision;
    tokio::join!(async move { agent.run(request, supervision, &mut sender).await }, watch).0
}

#[track_caller]
fn assert_fails(outcome: &Outcome, kind: FailureKind, words: &str) {
    let failure = outcome.result.as_ref().expect_err("a failure");
    assert!(failure.kind == kind && failure.message.contains(words), "{failure:?}");
}

async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("never happened: {what}");
}

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.to_owned()).collect()
}

/// A background job inherits an ignored SIGINT, which no shell below it can trap. Once this process
/// has a handler, as the launcher does, its children start with the default.
fn let_children_trap_sigint() {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupts = signal(SignalKind::interrupt()).unwrap();
    tokio::spawn(async move {
        interrupts.recv().await;
        std::process::exit(130);
    });
}
