//! Prompts, progress, spend, conversations and credentials.

use clap::Parser;
use serde_json::json;
use smithers::agents::agent::{Agent, BoxFuture, EventSink, Outcome, Request};
use smithers::agents::process::{self, Supervision};
use smithers::prelude::*;
use smithers_temporal::{Remote, Worker, WorkerFlags};
use smithers_testkit::{MockApi, Response, Sandbox};

use crate::cluster::{Away, Cluster, until};

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn text_over_the_payload_limit_arrives_whole_and_progress_as_it_happens() {
    let cluster = Cluster::new("touch file", 1);
    let (address, answer) = (cluster.address.clone(), create_signal(String::new()));
    let script = r#"printf %s $prompt | tr -cd P | wc -c >size; for n in $(seq 2000); do say $n; done; say $(printf %3000000s | tr ' ' x); say last; await go; printf %3000000s | tr ' ' y"#;
    let prompt = format!("{}\n{script}", "P".repeat(5_000_000));
    let size = prompt.matches('P').count();
    let run = cluster.runner().run(workflow! {
        <Away address={address}>
            <Claude on_finished={|done| answer.set(done.output)}>"{prompt}"</Claude>
        </Away>
    });
    let (ran, ()) = tokio::join!(run, async {
        until("progress is live", || cluster.progress().last().is_some_and(|it| it == "last"))
            .await;
        cluster.mark("go");
    });
    ran.unwrap();
    assert_eq!(cluster.repo.sh("cat size").trim(), size.to_string());
    assert!(answer.get() == "y".repeat(3_000_000));
    let progress = cluster.progress();
    assert_eq!(progress[..2000], (1..=2000).map(|n| n.to_string()).collect::<Vec<_>>());
    assert_eq!(progress.len(), 2002);
    cluster.assert_no_refs_are_left();
}

#[tokio::test]
#[ignore = "needs the Temporal server and the real CLIs: run .ci/check-temporal"]
async fn claude_continues_on_the_worker_that_holds_its_conversation_until_that_is_gone() {
    let mut cluster = Cluster::new("touch file", 0);
    let write = Response::tool("Bash", json!({"command": "echo written >file"}));
    let holder = MockApi::start([write, Response::text("One."), Response::text("Two.")]);
    let other = MockApi::start([Response::text("Three.")]);
    cluster.add_worker(&[], |sandbox| sandbox.claude_env(&holder));
    let address = cluster.address.clone();
    let wait = |mark: &str| {
        format!("echo >../marks/{mark}; until [ -e ../marks/after-{mark} ]; do sleep 0.1; done")
    };
    #[component]
    fn Chat(address: String, waits: [String; 2]) -> Workflow {
        let chat = create_conversation("chat");
        workflow! {
            <Away address={address}><Claude conversation={chat} allowed_tools={["Bash"]}>"Remember marzipan."</Claude></Away>
            <Command run={waits[0]} />
            <Away address={address}><Claude conversation={chat}>"Again."</Claude></Away>
            <Command run={waits[1]} />
            <Away address={address} lost_after=8><Claude conversation={chat}>"Once more."</Claude></Away>
        }
    }
    let waits = [wait("one"), wait("two")];
    let run = cluster.runner().run(workflow! { <Chat address={address} waits={waits} /> });
    let run = tokio::spawn(run);
    until("the first turn ends", || run.is_finished() || !cluster.marks("one").is_empty()).await;
    cluster.add_worker(&[], |sandbox| sandbox.claude_env(&other));
    cluster.mark("after-one");
    until("the second turn ends", || run.is_finished() || !cluster.marks("two").is_empty()).await;
    cluster.workers[0].process = None;
    cluster.mark("after-two");
    assert!(run.await.unwrap().unwrap().spend.output_tokens > 0);
    assert!(holder.was_sent(2, "marzipan") && holder.was_sent(2, "Again."));
    assert!(other.was_sent(0, "Once more.") && !other.was_sent(0, "marzipan"));
    assert_eq!(cluster.said().matches("starts a new one").count(), 1, "{}", cluster.said());
    assert_eq!(cluster.repo.sh("cat file"), "written");
    cluster.assert_no_refs_are_left();
}

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn budgets_and_timeouts_end_a_remote_step() {
    let mut cluster = Cluster::new("touch file", 0);
    let script =
        json!([{"step": "spend", "reply": "Late.", "output_tokens": 500, "delay_ms": 600_000}]);
    let script = cluster.sandbox.write("script.json", &script.to_string());
    cluster.add_worker(&["--agent-script", script.to_str().unwrap()], Sandbox::env);
    let address = cluster.address.clone();
    let run = cluster.runner().limit(StopCondition::TotalTokens(100)).run(workflow! {
        <Away address={address}>
            let slow = <Command run="echo began; sleep 600" timeout={Duration::from_secs(2)} allow_failure />;
            assert!(slow.output.starts_with("began\n[the command was still running"), "{slow:?}");
            <Claude name="spend">"Spend."</Claude>
        </Away>
    });
    let outcome = smithers::Outcome::from(run.await.unwrap_err());
    assert_eq!((outcome.status(), outcome.spend.output_tokens), (Status::Exhausted, 500));
    assert!(cluster.said().contains("a worker played a script"), "{}", cluster.said());
    cluster.assert_no_refs_are_left();
}

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn a_worker_redacts_its_own_credentials_and_keeps_them_from_commands() {
    let mut cluster = Cluster::new("touch file", 0);
    let keys = [("ANTHROPIC_API_KEY", "the-workers-key"), ("DEPLOY", "the-deploy-key")];
    let keys = keys.map(|(name, value)| (name.into(), value.into()));
    cluster.add_worker(&["--secret-variable", "DEPLOY"], |_| keys.into());
    let address = cluster.address.clone();
    let run = cluster.runner_with(cluster.agents().secret("the-engines-key").unwrap()).run(workflow! {
        <Away address={address}>
            let agent = <Claude>"say $ANTHROPIC_API_KEY; say the-engines-$(echo key); echo $ANTHROPIC_API_KEY"</Claude>;
            let command = <Command run="echo $DEPLOY,$ANTHROPIC_API_KEY,$PLAIN,the-engines-$(echo key)" env={[("PLAIN", "sent")]} />;
            assert_eq!([agent.output.as_str(), &command.output], ["[redacted]", "[redacted],,sent,[redacted]\n"]);
        </Away>
    });
    run.await.unwrap();
    assert_eq!(cluster.progress(), ["[redacted]", "[redacted]", "[redacted],,sent,[redacted]\n"]);
}

/// Another vendor, under the given name.
struct Vendor(&'static str, ScriptedAgent);

impl Agent for Vendor {
    fn name(&self) -> &str {
        self.0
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
    ) -> BoxFuture<'a, Outcome> {
        self.1.run(request, supervision, events)
    }
}

#[tokio::test]
#[ignore = "needs the Temporal server: run .ci/check-temporal"]
async fn a_worker_of_ones_own_serves_its_agent_to_executions_of_the_same_name() {
    let cluster = Cluster::new("touch file", 0);
    let dir = format!("--dir={}", cluster.sandbox.path("worker").display());
    let flags = WorkerFlags::parse_from(["own", "--queue=q", "--address", &cluster.address, &dir]);
    let (script, drain) =
        (ScriptedAgent::new([Turn::reply("Done.").repeat()]), process::Stop::default());
    let worker = Worker::new().agent(Vendor("mine", script.clone()));
    let worker = tokio::spawn(worker.serve(flags, drain.clone(), process::Stop::default()));
    let ask = async |name| {
        let agent = ConfiguredAgent::new(Vendor(name, ScriptedAgent::new([])));
        let address = cluster.address.clone();
        let run = workflow! { <Away address={address}><Ask agent={agent}>"Work."</Ask></Away> };
        cluster.runner().run(run).await
    };
    let (first, second, third) = tokio::join!(ask("mine"), ask("mine"), ask("other"));
    assert_eq!(first.unwrap().execution_id, second.unwrap().execution_id);
    assert_eq!(script.prompts(), ["Work.", "Work."]);
    assert!(third.unwrap_err().to_string().contains(r#"no agent named "other""#));
    drain.request();
    worker.await.unwrap().unwrap();
}

#[tokio::test]
async fn credentials_are_refused_before_anything_is_sent() {
    let cluster = Cluster::without_server("touch file");
    for (name, value, refusal) in [
        ("ANTHROPIC_API_KEY", "x", "`env` sets ANTHROPIC_API_KEY"),
        ("github_token", "x", "`env` sets github_token"),
        ("PLAIN", "a-marked-value", "hold a secret"),
    ] {
        let address = cluster.address.clone();
        let run = cluster.runner_with(cluster.agents().secret("a-marked-value").unwrap()).run(
            workflow! {
                <Away address={address}>
                    <Try only={|_| true}><Command run="true" env={[(name, value)]} /></Try>
                    <Claude env={[(name, value)]}>"Work."</Claude>
                </Away>
            },
        );
        run.await.unwrap_err();
        assert_eq!(cluster.said().matches(refusal).count(), 2, "{}", cluster.said());
    }
}

#[tokio::test]
async fn a_marked_secret_in_the_remotes_url_is_used_here_and_never_sent() {
    let cluster = Cluster::without_server("touch file");
    let host = &cluster.address;
    // Git rewrites a URL once for each command, so only the whole token leads on to the depot.
    cluster.repo.sh(&format!(
        "git config url.http://a-marked-value@{host}/.insteadOf token:
         git config url.$PWD/../.insteadOf http://a-marked-value@{host}/
         git init -q --bare ../a-marked-value"
    ));
    for (git, cause) in
        [("token:depot", "the Temporal server"), ("../a-marked-value", "holds a secret")]
    {
        let address = cluster.address.clone();
        let runner = cluster.runner_with(cluster.agents().secret("a-marked-value").unwrap());
        let run = runner.run(workflow! {
            <Remote queue="q" git={git} address={address} patience={Duration::ZERO}>
                <Command run="true" />
            </Remote>
        });
        let error = run.await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("a-marked-value"), "{error}");
    }
}

#[tokio::test]
async fn a_worker_refuses_a_secret_variable_that_is_not_set() {
    let cluster = Cluster::without_server("touch file");
    let dir = format!("--dir={}", cluster.sandbox.path("worker").display());
    let flags =
        ["own", "--queue=q", "--address", &cluster.address, &dir, "--secret-variable=MISSPELT"];
    let drain = process::Stop::default();
    drain.request();
    let served = Worker::new().serve(WorkerFlags::parse_from(flags), drain, Default::default());
    assert!(served.await.unwrap_err().to_string().contains("MISSPELT"));
}

#[tokio::test]
async fn a_dry_run_plays_its_script_here_and_needs_no_server() {
    let cluster = Cluster::without_server("touch file");
    let address = cluster.address.clone();
    let script = ScriptedAgent::new([Turn::reply("Done.").write("file", "scripted")]);
    let run = workflow! { <Away address={address}><Claude>"Work."</Claude></Away> };
    cluster.runner_with(cluster.agents().scripted(script)).run(run).await.unwrap();
    assert_eq!(cluster.repo.sh("cat file"), "scripted");
}
