//! What cannot be confined does not run.

use std::process::Command as Program;
use std::sync::Arc;

use smithers::*;
use smithers_agents::agent::{self, BoxFuture, EventSink, Request};
use smithers_agents::executor::{Executor, Job, provide_executor};
use smithers_agents::process::{Captured, Process, Supervision};
use smithers_agents::*;
use smithers_testkit::Sandbox as Folders;

use super::Project;

/// Holds the words that the failure must have, in the process that a test starts for itself.
const EXPECTED: &str = "SMITHERS_TEST_EXPECTED";

#[tokio::test]
async fn without_bubblewrap_or_namespaces_it_fails_before_any_spend_and_gives_the_remedy() {
    if let Ok(expected) = std::env::var(EXPECTED) {
        let script = ScriptedAgent::new([Turn::reply("Done.")]);
        let workflow = workflow! { <Try><Sandbox><Claude>"Work."</Claude></Sandbox></Try> {()} };
        let runner = Agents::new().scripted(script.clone()).checkpoints(false).runner();
        let message = runner.run(workflow).await.unwrap_err().to_string();
        assert!(expected.split('|').all(|words| message.contains(words)), "{message}");
        assert!(script.requests().is_empty());
        return;
    }

    // Bubblewrap is looked for on the program's own PATH, so each case needs a process.
    let folders = Folders::new();
    let name = std::thread::current().name().unwrap().to_owned();
    let expect = |words: &str| {
        let mut test = Program::new(std::env::current_exe().unwrap());
        test.args(["--exact", &name]).env_clear().envs(folders.env()).current_dir(folders.dir());
        let run = test.env("PATH", folders.path("bin")).env(EXPECTED, words).output().unwrap();
        let output = String::from_utf8_lossy(&run.stdout);
        assert!(output.contains("1 passed"), "{output}");
    };
    expect("`bwrap` is not on PATH|apt-get install bubblewrap");
    folders.fake("bwrap", "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1");
    expect("No permissions to create|apparmor_restrict_unprivileged_userns|Docker");
}

/// An agent and an executor that do not say that they keep to a sandbox.
struct Loose;

impl Agent for Loose {
    fn name(&self) -> &str {
        "loose"
    }

    fn reports_cost(&self) -> bool {
        true
    }

    fn check(&self, _: &Request) -> Result<(), AgentFailure> {
        Ok(())
    }

    fn run<'a>(
        &'a self,
        _: &'a Request,
        _: &'a Supervision,
        _: &'a mut dyn EventSink,
    ) -> BoxFuture<'a, agent::Outcome> {
        panic!("it ran")
    }
}

impl Executor for Loose {
    fn run_agent<'a>(
        &'a self,
        _: &'a dyn Agent,
        _: &'a Request,
        _: Job<'a>,
    ) -> BoxFuture<'a, agent::Outcome> {
        panic!("it ran")
    }

    fn run_command<'a>(
        &'a self,
        _: &'a Process,
        _: Job<'a>,
    ) -> BoxFuture<'a, Result<Captured, String>> {
        panic!("it ran")
    }
}

#[component]
fn Remotely(is_agent: bool) -> Workflow {
    provide_executor(Arc::new(Loose));
    workflow! { if is_agent { <Claude>"Work."</Claude> } else { <Command run="true" /> } {()} }
}

async fn assert_refused(words: &str, inside: fn() -> Workflow) {
    let workflow = workflow! { <Sandbox hide={["../private"]}>{inside()}</Sandbox> };
    let message = Project::new().await.refusal(workflow).await;
    assert!(message.contains(words), "{message}");
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn an_agent_or_an_executor_that_cannot_be_confined_is_refused() {
    assert_refused("cannot confine loose", || {
        workflow! { <Ask agent={claude().or(Loose)}>"Work."</Ask> {()} }
    })
    .await;
    assert_refused("`dangerously_skip_permissions` turns off", || {
        workflow! { <Codex dangerously_skip_permissions>"Work."</Codex> {()} }
    })
    .await;
    assert_refused("remote worker", || workflow! { <Remotely is_agent /> }).await;
    assert_refused("remote worker", || workflow! { <Remotely /> }).await;
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn nothing_below_a_sandbox_can_widen_it() {
    assert_refused("allows the network", || {
        workflow! { <Sandbox network><Command run="true" /></Sandbox> {()} }
    })
    .await;
    assert_refused("allows writing to", || {
        workflow! { <Sandbox writable={["../outside"]}><Command run="true" /></Sandbox> {()} }
    })
    .await;
    assert_refused("as the sandbox hides", || {
        workflow! { <Command run="true" dir="../private" /> {()} }
    })
    .await;
    assert_refused("is a link that leads out of", || {
        workflow! {
            <Command run="ln -s ../outside app" />
            <Command run="echo x >file" dir="app" />
            {()}
        }
    })
    .await;
}
