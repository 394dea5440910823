//! Keeping secrets out of the results of attempts, whichever executor and agent gave them.

use std::sync::Arc;

use smithers_core::engine::Step;
use smithers_secrets::{REDACTED, Redactor};

use super::{Executor, Job};
use crate::Agent;
use crate::agent::{Account, BoxFuture, Outcome, Reply, Request, Settings};
use crate::process::{Captured, Process};
use smithers_context::supervision_with_env;

pub(super) struct Redacting(pub Arc<dyn Executor>);

impl Executor for Redacting {
    fn run_agent<'a>(
        &'a self,
        agent: &'a dyn Agent,
        request: &'a Request,
        job: Job<'a>,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let Job { id, step, once, supervision, events } = job;
            let env = &request.settings.env;
            let supervision = &supervision_with_env(step, supervision, env);
            let job = Job { id, step, once, supervision, events };
            let mut outcome = self.0.run_agent(agent, request, job).await;

            // An agent that runs no process has had nothing redacted yet.
            let redactor = supervision.secrets.redactor();
            match &mut outcome.result {
                Ok(reply) => redact_reply(reply, redactor, step),
                Err(failure) => redactor.redact(&mut failure.message),
            }
            outcome
        })
    }

    fn run_command<'a>(
        &'a self,
        process: &'a Process,
        job: Job<'a>,
    ) -> BoxFuture<'a, Result<Captured, String>> {
        Box::pin(async move {
            let redactor = job.supervision.secrets.redactor();
            let mut captured = self.0.run_command(process, job).await?;
            redactor.redact(&mut captured.output);
            Ok(captured)
        })
    }

    fn outlives_engine(&self) -> bool {
        self.0.outlives_engine()
    }

    fn can_confine(&self) -> bool {
        self.0.can_confine()
    }

    fn account(&self, agent: &dyn Agent, settings: &Settings) -> Account {
        self.0.account(agent, settings)
    }
}

fn redact_reply(reply: &mut Reply, redactor: &Redactor, step: &Step) {
    for denial in &mut reply.denied {
        redactor.redact_json(&mut denial.input);
    }
    redactor.redact(&mut reply.output);
    let mut answer = reply.output.clone();
    if let Some(structured) = &mut reply.structured {
        redactor.redact_json(structured);
        answer.push_str(&structured.to_string());
    }
    notice_redaction(step, &answer);
}

/// Says so if a secret was taken out of `result`, which later steps may go on to use.
///
/// It goes by the mark that is left, since the redaction may have been done on another machine.
pub(crate) fn notice_redaction(step: &Step, result: &str) {
    if result.contains(REDACTED) {
        step.lasting_notice(format!(
            "its result has `{REDACTED}` in place of a secret, and later steps get it that way; \
             if they need the value, pass it in a file or a variable"
        ));
    }
}
