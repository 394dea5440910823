//! Attempts that run elsewhere and outlive the engine.

use std::future::pending;
use std::sync::Arc;

use parking_lot::Mutex;
use smithers_agents::agent::{self, BoxFuture, Meter, Request, Usage};
use smithers_agents::executor::{AttemptId, Executor, Job, Local, provide_executor};
use smithers_agents::process::{Captured, Process};
use smithers_agents::*;
use smithers_core::*;

use super::{Trial, commit_after, crash, is_spend};

/// Leaves each attempt hanging the first time that it is asked for.
#[derive(Default)]
struct Elsewhere {
    ids: Mutex<Vec<AttemptId>>,
    requests: Mutex<Vec<Request>>,
}

impl Elsewhere {
    async fn hang_if_new(&self, id: &AttemptId) {
        let is_new = !self.ids.lock().contains(id);
        self.ids.lock().push(id.clone());
        if is_new {
            pending().await
        }
    }
}

impl Executor for Elsewhere {
    fn run_agent<'a>(
        &'a self,
        agent: &'a dyn Agent,
        request: &'a Request,
        job: Job<'a>,
    ) -> BoxFuture<'a, agent::Outcome> {
        Box::pin(async move {
            self.requests.lock().push(request.clone());
            let part = Meter::default().seen(Usage { cost_usd: Some(0.25), ..Usage::default() });
            job.events.send(agent::Event::Usage(part)).await;
            self.hang_if_new(&job.id).await;
            Local.run_agent(agent, request, job).await
        })
    }

    fn run_command<'a>(
        &'a self,
        process: &'a Process,
        job: Job<'a>,
    ) -> BoxFuture<'a, Result<Captured, String>> {
        Box::pin(async move {
            self.hang_if_new(&job.id).await;
            Local.run_command(process, job).await
        })
    }

    fn outlives_engine(&self) -> bool {
        true
    }
}

#[component]
fn Both(executor: Arc<Elsewhere>) -> Workflow {
    provide_executor(executor);
    workflow! {
        let result = <Claude>"Work."</Claude>;
        assert_eq!(result.cost_usd(), Some(1.0));
        <Command run="true" />
    }
}

#[tokio::test]
async fn a_resume_attaches_to_the_same_attempt_and_counts_its_spend_once() {
    let (trial, executor) = (Trial::new().await, Arc::<Elsewhere>::default());
    let script = ScriptedAgent::new([Turn::reply("Done.").cost(1.0)]);
    let workflow = |executor: Arc<Elsewhere>| workflow! { <Both executor={executor} /> };
    assert!(
        crash(trial.scripted(&script), workflow(executor.clone()), commit_after(1, is_spend)).await
    );
    tokio::select! {
        () = crate::eventually("the command is sent", || executor.ids.lock().len() == 3) => {}
        ended = trial.scripted(&script).run(workflow(executor.clone())) => panic!("{ended:?}"),
    }
    let outcome = trial.scripted(&script).run(workflow(executor.clone())).await.unwrap();
    let (ids, requests) = (executor.ids.lock(), executor.requests.lock());
    assert!(ids.len() == 4 && ids[0] == ids[1] && ids[1] != ids[2] && ids[2] == ids[3], "{ids:?}");
    assert_eq!((&requests[0], outcome.spend.cost_usd), (&requests[1], 1.0));
}
