//! Secrets that a workflow marks, and the keys of its custom agents.

use smithers_agents::agent::{
    self, BoxFuture, Credentials, EventSink, Reply, Request, credentials,
};
use smithers_agents::process::Supervision;
use smithers_agents::*;
use smithers_core::engine::container;
use smithers_core::*;

use super::Trial;

/// An agent that runs no process, and answers with its key. Its variables are some that Cargo sets,
/// as a test cannot safely set one itself.
struct Vendor;

impl Agent for Vendor {
    fn name(&self) -> &str {
        "vendor"
    }

    fn reports_cost(&self) -> bool {
        false
    }

    fn credential_variables(&self) -> Credentials {
        credentials!["CARGO_PKG_DESCRIPTION", "CARGO_PKG_RUST_VERSION"]
    }

    fn check(&self, request: &Request) -> Result<(), AgentFailure> {
        request.check()
    }

    fn run<'a>(
        &'a self,
        _: &'a Request,
        _: &'a Supervision,
        _: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, agent::Outcome> {
        let reply = Reply::new(std::env::var("CARGO_PKG_DESCRIPTION").unwrap());
        Box::pin(async move { agent::Outcome::new(Ok(reply)) })
    }
}

/// Fails unless a command does not inherit `name`, and has `value` redacted.
#[component]
fn IsWithheld(name: &'static str, value: &'static str) -> Workflow {
    workflow! {
        let run = <Command run={format!("echo \"<${name}>\" {value}")} />;
        assert_eq!(run.output, "<> [redacted]\n");
    }
}

#[tokio::test]
async fn a_custom_agent_s_key_is_withheld_from_a_command_that_runs_before_the_agent_is_made() {
    #[component]
    fn Later() -> Workflow {
        workflow! { <Ask agent={Vendor}>"Work."</Ask> }
    }
    let key = env!("CARGO_PKG_DESCRIPTION");
    let inline = workflow! {
        <IsWithheld name="CARGO_PKG_DESCRIPTION" value={key} />
        let answer = <Ask agent={Vendor}>"Work."</Ask>;
        assert_eq!(answer.output, "[redacted]");
    };
    run(inline).await.unwrap();
    let in_a_later_component = workflow! {
        <Command run="test -z \"$CARGO_PKG_RUST_VERSION\"" />
        <Later />
    };
    run(in_a_later_component).await.unwrap();
}

#[tokio::test]
async fn a_variable_that_a_run_withholds_is_kept_from_its_own_commands_only() {
    #[component]
    fn Named(name: &'static str, value: &'static str) -> Workflow {
        withhold_variable(name);
        workflow! { <IsWithheld name={name} value={value} /> }
    }
    let name = "CARGO_PKG_LICENSE";
    let value = env!("CARGO_PKG_LICENSE");
    run(workflow! { <Named name={name} value={value} /> }).await.unwrap();
    let runner = Agents::new().withhold_variable(name).runner();
    runner.run(workflow! { <IsWithheld name={name} value={value} /> }).await.unwrap();
    run(workflow! { <Command run={["printenv", name]} /> }).await.unwrap();
}

#[tokio::test]
async fn a_marked_secret_is_redacted_from_a_task_s_failure_a_condition_s_and_a_notice() {
    const SECRET: &str = "open-sesame";
    fn refuse<T>() -> anyhow::Result<T> {
        anyhow::bail!("refused {SECRET}")
    }
    #[component]
    fn Announce() -> Workflow {
        container(async |step| {
            step.notice(format!("saw {SECRET}"));
            step.standing_notice("topic", Some(format!("saw {SECRET}")));
            Err(Halt::fail("done"))
        })
    }
    #[component]
    fn Leak() -> anyhow::Result<Workflow> {
        mark_secret(SECRET)?;
        Ok(workflow! {
            let task = <Try><Task run={async || refuse::<()>()} /></Try>;
            assert_eq!(task.as_ref().unwrap_err().message(), "refused [redacted]");
            let condition = <Try> if refuse::<bool>()? { <Fail /> } </Try>;
            assert_eq!(condition.as_ref().unwrap_err().message(), "refused [redacted]");
            <Announce />
        })
    }
    let trial = Trial::new().await;
    let error = trial.runner().run(workflow! { <Leak /> }).await.unwrap_err();
    assert_eq!(error.failure().unwrap().message(), "done");
    assert_eq!(trial.notices("saw [redacted]"), 2);
    let all = format!("{:?}{:?}", trial.db.tasks().list().await.unwrap(), trial.events.lock());
    assert!(!all.contains(SECRET), "{all}");
}

#[tokio::test]
async fn a_credential_in_env_is_redacted_and_the_changed_result_has_a_notice() {
    let trial = Trial::new().await;
    let workflow = workflow! {
        let run = <Command
            run="echo $NPM_TOKEN $LEVEL"
            env={[("NPM_TOKEN", "npm_0123456789"), ("LEVEL", "debug_0123")]}
        />;
        assert_eq!(run.output, "[redacted] debug_0123\n");
        <Command run="echo nothing" />
    };
    trial.runner().run(workflow).await.unwrap();
    assert_eq!(trial.notices("in place of a secret"), 1);
}

#[tokio::test]
async fn a_value_that_the_workflow_records_comes_back_whole_and_has_a_notice() {
    let trial = Trial::new().await;
    let workflow = || {
        workflow! {
            let token = <Task run={async || Ok("open-sesame".to_owned())} />;
            <Command run="test -e go" />
            <Command run="echo $WORD >word" env={[("WORD", &token)]} />
        }
    };
    let runner = || trial.with(Agents::new().secret("open-sesame").unwrap());
    runner().run(workflow()).await.unwrap_err();
    trial.sandbox.write("project/go", "");
    runner().run(workflow()).await.unwrap();
    assert_eq!(trial.sandbox.read("project/word").unwrap(), "open-sesame\n");
    assert_eq!(trial.notices("stored as it is"), 1);
}

#[tokio::test]
async fn variables_that_a_finished_component_marked_stay_secret_after_a_resume() {
    #[component]
    fn Setup() -> anyhow::Result<Workflow> {
        mark_secret_variable("CARGO_PKG_NAME")?;
        withhold_variable("CARGO_MANIFEST_PATH");
        Ok(workflow! { <Task run={|| ()} /> })
    }
    let trial = Trial::new().await;
    let workflow = || {
        workflow! {
            <Setup />
            <Command run="test -e go" />
            let run = <Command run="echo $CARGO_PKG_NAME ${CARGO_MANIFEST_PATH:+inherited}" />;
            assert_eq!(run.output, "[redacted]\n");
        }
    };
    trial.runner().run(workflow()).await.unwrap_err();
    trial.sandbox.write("project/go", "");
    trial.runner().run(workflow()).await.unwrap();
}
