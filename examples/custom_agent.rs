//! A third vendor: any program that reads a prompt on standard input and prints its answer.
//!
//! `cargo run --example custom_agent -- --program 'tr a-z A-Z' --question hello`

use std::time::Instant;

use smithers::agents::Agent;
use smithers::agents::agent::{
    BoxFuture, Credentials, EventSink, Outcome, Reply, Request, credentials,
};
use smithers::agents::limits::MAX_OUTPUT_BYTES;
use smithers::agents::process::{Ending, Process, Supervision};
use smithers::prelude::*;

/// A shell line as an agent. It makes single attempts; `<Ask>` adds retries, repairs, fallback and
/// resume.
struct Filter(String);

impl Agent for Filter {
    fn name(&self) -> &str {
        "filter"
    }

    fn reports_cost(&self) -> bool {
        false
    }

    fn credential_variables(&self) -> Credentials {
        credentials!["FILTER_API_KEY"]
    }

    fn check(&self, request: &Request) -> Result<(), AgentFailure> {
        request.settings.refuse_all_but(self.name(), &["dir", "env", "timeout", "idle_timeout"])?;
        request.check()
    }

    fn run<'a>(
        &'a self,
        request: &'a Request,
        supervision: &'a Supervision,
        _: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let started = Instant::now();
            let result = self.ask(request, supervision).await;
            Outcome::new(result).with_duration(started.elapsed())
        })
    }
}

impl Filter {
    async fn ask(
        &self,
        request: &Request,
        supervision: &Supervision,
    ) -> Result<Reply, AgentFailure> {
        self.check(request)?;
        let mut stdin = request.prompt.clone();
        if let Some(schema) = &request.schema {
            stdin += &format!("\n\nAnswer with JSON that fits this schema: {schema}");
        }
        let Process { program, args, .. } = Process::shell(&self.0);
        // This process alone inherits the key.
        let mut process = request.settings.process(&program, self.credential_variables());
        process.args = args;
        process.stdin = stdin;
        let run = process.capture_apart(MAX_OUTPUT_BYTES, supervision).await;
        let run =
            run.map_err(|error| AgentFailure::new(AgentFailureKind::Other, error.to_string()))?;
        let kind = match run.ending {
            Ending::Exited(0) => return Ok(Reply::new(run.output)),
            Ending::Exited(127) => AgentFailureKind::NotInstalled,
            Ending::Stopped => AgentFailureKind::Stopped,
            Ending::TimedOut(_) => AgentFailureKind::Timeout,
            Ending::Idle(_) => AgentFailureKind::Idle,
            _ => AgentFailureKind::Transient,
        };
        Err(AgentFailure::new(kind, format!("`{}` {}: {}", self.0, run.ending, run.stderr.trim())))
    }
}

/// Put a question to a program that acts as an agent.
#[smithers::main]
fn custom_agent(program: String, question: String) -> Workflow {
    let agent = ConfiguredAgent::new(Filter(program));
    workflow! {
        <Ask agent={agent} on_finished={|result| println!("{}", result.output)}>"{question}"</Ask>
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn it_takes_over_and_is_asked_again_when_its_answer_does_not_fit() -> anyhow::Result<()> {
        let project = tempfile::tempdir()?;
        let second_try = Filter("cat >>prompts; test -e asked && echo 42; touch asked".into());
        let agent = ConfiguredAgent::new(Filter("no-such-program".into())).or(second_try);
        let workflow = workflow! {
            let answer = <Ask<u8> agent={agent}>"Six times seven?"</Ask>;
            assert_eq!(answer.data, 42);
        };
        let outcome = Agents::new().dir(project.path()).runner().run(workflow).await?;
        let prompts = std::fs::read_to_string(project.path().join("prompts"))?;
        assert_eq!((outcome.spend.calls, prompts.matches("Six times seven?").count()), (3, 2));
        assert!(prompts.contains("could not be used"));
        Ok(())
    }
}
