//! Notes that the user sends to an agent at work.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use smithers_agents::agent::{
    self, BoxFuture, Conversation, EventSink, FailureKind, Reply, Request, Usage,
};
use smithers_agents::executor::{Executor, Job, Local, provide_executor};
use smithers_agents::process::{Captured, Process, Supervision};
use smithers_agents::*;
use smithers_core::*;
use smithers_db::{Db, Message, Receipt};
use smithers_testkit::{MockApi, Response};

use super::{Trial, commit_after, crash, is_spend, only};
use crate::eventually;

const NOTE: &str = "Use tabs.";

/// What an attempt does once it has spent a dollar.
#[derive(Clone, Copy, PartialEq)]
enum Act {
    Hang,
    Reply,
    /// Replies when it is stopped, as if its reply had just arrived.
    ReplyLate,
    FailLate,
    LoseConversation,
}

#[derive(Clone, Default)]
struct Worker {
    acts: Vec<Act>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Worker {
    fn new(acts: &[Act]) -> Self {
        Self { acts: acts.into(), ..Self::default() }
    }

    async fn attempts_begun(&self, count: usize) {
        eventually("the agent is at work", || self.requests.lock().len() == count).await;
    }

    /// For each attempt, whether it continued a conversation and how often its prompt had the note.
    fn told(&self) -> Vec<(bool, usize)> {
        let mut told = Vec::new();
        for request in &*self.requests.lock() {
            let continues = matches!(request.conversation, Conversation::Continue { .. });
            told.push((continues, request.prompt.matches(NOTE).count()));
        }
        told
    }

    fn work(&self) -> Workflow {
        let agent = ConfiguredAgent::from(self.clone());
        workflow! { <Ask agent={agent} retries=0 repairs=0>"Work."</Ask> {()} }
    }
}

impl Agent for Worker {
    fn name(&self) -> &str {
        "worker"
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn check(&self, request: &Request) -> Result<(), AgentFailure> {
        request.check()
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        events: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, agent::Outcome> {
        Box::pin(async move {
            let act = self.acts[self.requests.lock().len()];
            self.requests.lock().push(request.clone());
            let usage = Usage { output_tokens: 10, cost_usd: Some(1.0), ..Usage::default() };
            let spend = request.conversation.meter().seen(usage);
            events.send(agent::Event::Conversation("talk".into())).await;
            events.send(agent::Event::Usage(spend)).await;
            if matches!(act, Act::Hang | Act::ReplyLate | Act::FailLate) {
                supervision.stop.requested().await;
            }
            let result = match act {
                Act::Reply | Act::ReplyLate => Ok(Reply::new("Done.")),
                Act::Hang => Err(FailureKind::Stopped),
                Act::FailLate => Err(FailureKind::MaxTurns),
                Act::LoseConversation => Err(FailureKind::ConversationNotFound),
            };
            let result = result.map_err(|kind| AgentFailure::new(kind, "no reply"));
            agent::Outcome::new(result).with_spend(spend).with_conversation("talk")
        })
    }
}

async fn open_step(db: &Db) -> i64 {
    let execution = db.executions().get(db.execution_id()).await.unwrap().unwrap();
    let run = db.executions().inspect(execution).await.unwrap();
    run.open_agent_steps().await.unwrap()[0].0
}

async fn send(db: &Db, step: i64, keep: bool) -> i64 {
    db.inbox().send(Message::Note { step: Some(step), text: NOTE.into(), keep }).await.unwrap()
}

async fn receipt(db: &Db, message: i64) -> Receipt {
    loop {
        match db.inbox().outcome(message).await.unwrap() {
            Receipt::Pending => tokio::time::sleep(Duration::from_millis(10)).await,
            receipt => return receipt,
        }
    }
}

/// Sends the note once the first attempt is under way.
async fn steer(trial: &Trial, worker: &Worker, keep: bool) {
    worker.attempts_begun(1).await;
    send(&trial.db, open_step(&trial.db).await, keep).await;
}

#[tokio::test]
async fn a_note_interrupts_the_attempt_which_is_charged_and_uses_no_retry() {
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::Hang, Act::Reply]));
    let (outcome, ()) =
        tokio::join!(trial.runner().run(worker.work()), steer(&trial, &worker, false));
    assert_eq!(outcome.unwrap().spend.cost_usd, 2.0);
    assert_eq!(worker.told(), [(false, 0), (true, 1)]);
}

#[tokio::test]
async fn only_a_kept_note_reaches_later_agents() {
    for keep in [false, true] {
        let trial = Trial::new().await;
        let worker = Worker::new(&[Act::Hang, Act::Reply, Act::Reply]);
        let both = worker.clone();
        let workflow = workflow! { {both.work()} {both.work()} };
        let (outcome, ()) =
            tokio::join!(trial.runner().run(workflow), steer(&trial, &worker, keep));
        outcome.unwrap();
        assert_eq!(worker.told(), [(false, 0), (true, 1), (false, keep.into())]);
    }
}

#[tokio::test]
async fn a_note_survives_a_kill_and_is_delivered_once() {
    let has_note =
        |event: &Event| matches!(event, Event::Notice { text, .. } if text.contains(NOTE));

    // Killed as soon as the run has recorded it.
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::Hang, Act::Reply]));
    let killed = crash(trial.runner(), worker.work(), commit_after(1, has_note));
    assert!(tokio::join!(killed, steer(&trial, &worker, false)).0);
    assert_eq!(worker.told(), [(false, 0)]);
    trial.runner().run(worker.work()).await.unwrap();
    assert_eq!(worker.told(), [(false, 0), (true, 1)]);

    // Killed after the agent has read it.
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::Hang, Act::Hang, Act::Reply]));
    let is_paid =
        |event: &Event| matches!(event, Event::StepSpent { usage, .. } if usage.tokens() > 0);
    let killed = crash(trial.runner(), worker.work(), commit_after(2, is_paid));
    assert!(tokio::join!(killed, steer(&trial, &worker, false)).0);
    trial.runner().run(worker.work()).await.unwrap();
    assert_eq!(worker.told(), [(false, 0), (true, 1), (true, 0)]);
    assert!(worker.requests.lock()[2].prompt.ends_with("still hold."));

    // Sent while no process ran.
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::Hang, Act::Reply]));
    assert!(crash(trial.runner(), worker.work(), commit_after(1, is_paid)).await);
    let message = send(&trial.db, open_step(&trial.db).await, false).await;
    trial.runner().run(worker.work()).await.unwrap();
    assert_eq!(worker.told(), [(false, 0), (true, 1)]);
    assert_eq!(receipt(&trial.db, message).await, Receipt::Handled);
}

#[tokio::test]
async fn a_new_conversation_is_told_the_note_again() {
    let trial = Trial::new().await;
    let worker = Worker::new(&[Act::Hang, Act::LoseConversation, Act::Reply]);
    tokio::join!(trial.runner().run(worker.work()), steer(&trial, &worker, false)).0.unwrap();
    assert_eq!(worker.told(), [(false, 0), (true, 1), (false, 1)]);
}

#[tokio::test]
async fn a_reply_that_crosses_a_note_is_not_the_result() {
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::ReplyLate, Act::Reply]));
    tokio::join!(trial.runner().run(worker.work()), steer(&trial, &worker, false)).0.unwrap();
    assert_eq!(worker.told(), [(false, 0), (true, 1)]);
}

#[tokio::test]
async fn a_failure_that_crosses_a_note_is_reported_and_the_resume_delivers_it() {
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::FailLate, Act::Reply]));
    tokio::join!(trial.runner().run(worker.work()), steer(&trial, &worker, false)).0.unwrap_err();
    assert_eq!(trial.notices("failed before its agent was told a note: Use tabs."), 1);
    trial.runner().run(worker.work()).await.unwrap();
    assert_eq!(worker.told(), [(false, 0), (true, 1)]);
}

#[tokio::test]
async fn a_note_for_a_step_that_has_just_ended_is_refused_and_reported() {
    let trial = Trial::new().await;
    let worker = Worker::new(&[Act::Hang, Act::Reply, Act::Hang, Act::Reply]);
    let both = worker.clone();
    let user = async {
        worker.attempts_begun(1).await;
        let first = open_step(&trial.db).await;
        send(&trial.db, first, false).await;
        worker.attempts_begun(3).await;
        let late = receipt(&trial.db, send(&trial.db, first, true).await).await;
        assert!(matches!(late, Receipt::Refused(why) if why.contains("too late")));
        send(&trial.db, open_step(&trial.db).await, false).await;
    };
    tokio::join!(trial.runner().run(workflow! { {both.work()} {both.work()} }), user).0.unwrap();
    assert_eq!(worker.told(), [(false, 0), (true, 1), (false, 0), (true, 1)]);
    assert_eq!(trial.notices("came too late"), 1);
}

#[tokio::test]
async fn a_note_that_a_resume_finds_no_agent_for_is_reported() {
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::Reply]));
    let workflow = |worker: Worker, hangs: bool| {
        workflow! {
            {worker.work()}
            <Task run={async || if hangs { std::future::pending().await } else { Ok(()) }} />
        }
    };
    let has_started = |event: &Event| matches!(event, Event::StepStarted { .. });
    assert!(
        crash(trial.runner(), workflow(worker.clone(), true), commit_after(2, has_started)).await
    );
    let note = Message::Note { step: Some(0), text: NOTE.into(), keep: false };
    trial.db.inbox().send(note).await.unwrap();
    trial.runner().run(workflow(worker.clone(), false)).await.unwrap();
    assert_eq!(trial.notices("came too late"), 1);
}

/// Runs attempts here, but a resume takes them to be still running.
struct Remote;

impl Executor for Remote {
    fn run_agent<'a>(
        &'a self,
        agent: &'a dyn Agent,
        request: &'a Request,
        job: Job<'a>,
    ) -> BoxFuture<'a, agent::Outcome> {
        Local.run_agent(agent, request, job)
    }

    fn run_command<'a>(
        &'a self,
        process: &'a Process,
        job: Job<'a>,
    ) -> BoxFuture<'a, Result<Captured, String>> {
        Local.run_command(process, job)
    }

    fn outlives_engine(&self) -> bool {
        true
    }
}

#[component]
fn Remotely(worker: Worker) -> Workflow {
    provide_executor(Arc::new(Remote));
    worker.work()
}

#[tokio::test]
async fn a_remote_attempt_that_a_resume_attaches_to_is_stopped_for_the_note() {
    let (trial, worker) = (Trial::new().await, Worker::new(&[Act::Hang, Act::Hang, Act::Reply]));
    let workflow = |worker: Worker| workflow! { <Remotely worker={worker} /> };
    assert!(crash(trial.runner(), workflow(worker.clone()), commit_after(1, is_spend)).await);
    send(&trial.db, open_step(&trial.db).await, false).await;
    trial.runner().run(workflow(worker.clone())).await.unwrap();
    assert_eq!(worker.told(), [(false, 0), (false, 0), (true, 1)]);
}

#[tokio::test]
async fn an_acp_agent_is_stopped_and_loads_its_session_for_the_note() {
    let trial = Trial::new().await;
    let script = "if [ -e started ]; then begin; say Done.; end; \
                  else begin; say Begun.; touch started; sleep 600; fi";
    trial.sandbox.fake("acme", &format!("{}{script}", crate::acp::PRELUDE));
    let agent = acp("acme", ["acme"]).env(only(trial.sandbox.env()));
    let user = async {
        eventually("it is at work", || trial.sandbox.read("project/started").is_some()).await;
        send(&trial.db, open_step(&trial.db).await, false).await;
    };
    let workflow = workflow! {
        let result = <Ask agent={agent} retries=0>"Work."</Ask>;
        assert_eq!(result.output, "Done.");
    };
    tokio::join!(trial.runner().run(workflow), user).0.unwrap();

    let received = trial.sandbox.read("received").unwrap();
    let (first, second) = received.split_once("session/load").expect("the same conversation");
    assert_eq!([first, second].map(|lines| lines.matches(NOTE).count()), [0, 1]);
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn the_real_clis_go_on_in_their_conversation_with_the_note() {
    for is_claude in [true, false] {
        let trial = Trial::new().await;
        let line = "touch started; sleep 600";
        let call = if is_claude {
            Response::tool("Bash", json!({"command": line}))
        } else {
            Response::tool("exec_command", json!({"cmd": line, "yield_time_ms": 30_000}))
        };
        let api = MockApi::start([call, Response::text("Done.")]);
        let agent = if is_claude {
            claude().allowed_tools(["Bash"]).env(only(trial.sandbox.claude_env(&api)))
        } else {
            codex().env(only(trial.sandbox.codex_env(&api)))
        };
        let user = async {
            eventually("its shell runs", || trial.sandbox.read("project/started").is_some()).await;
            send(&trial.db, open_step(&trial.db).await, false).await;
        };
        let workflow = workflow! { <Ask agent={agent} retries=0>"Work."</Ask> {()} };
        let (outcome, ()) = tokio::join!(trial.runner().run(workflow), user);
        assert_eq!(outcome.unwrap().spend.output_tokens, 100);
        assert!(api.was_sent(1, line), "it is the same conversation");
        assert_eq!(api.requests()[1].to_string().matches(NOTE).count(), 1);
    }
}
