//! `<Command>`.

use std::time::Duration;

use smithers_agents::agent::Entry;
use smithers_agents::*;
use smithers_core::*;
use smithers_db::Status;
use smithers_testkit::is_running;

use super::{Trial, commit_after, crash};

fn is_output(event: &Event) -> bool {
    matches!(event, Event::StepProgress { entry: Entry::Output { .. }, .. })
}

#[tokio::test]
async fn arguments_stay_text_and_directories_nest() {
    #[component]
    fn Below() -> Workflow<CommandResult> {
        provide_dir("a");
        workflow! { <Command run="cat here; echo $WORD" dir="b" env={[("WORD", "there")]} /> }
    }
    let trial = Trial::new().await;
    trial.sandbox.write("project/a/b/here", "here ");
    let workflow = workflow! {
        let echoed = <Command run={["echo", "$(touch made); *"]} />;
        assert_eq!(echoed.output, "$(touch made); *\n");
        let below = <Below />;
        assert_eq!(below.tail(5), "here there");
        <Command run="test -d a" />
    };
    assert_eq!(trial.runner().run(workflow).await.unwrap().steps, 3);
}

#[tokio::test]
async fn a_failure_ends_with_the_last_lines_and_has_a_typed_cause() {
    let (trial, seen) = (Trial::new().await, create_signal(0));
    let workflow =
        workflow! { <Command run="seq 100; exit 3" on_error={|_| seen.update(|n| *n += 1)} /> };
    let error = trial.runner().run(workflow).await.unwrap_err();
    let failure = error.failure().unwrap();
    assert!(failure.message().starts_with("`seq 100; exit 3` exited with code 3:\n81\n"));
    assert!(failure.message().ends_with("\n100"));
    let result = failure.cause::<CommandFailure>().unwrap().result;
    assert_eq!((result.exit_code, seen.get()), (Some(3), 1));
    assert_eq!([0, 2].map(|lines| result.tail(lines)), ["", "99\n100"]);
}

#[tokio::test]
async fn allow_failure_covers_a_timeout_but_not_a_command_that_cannot_run() {
    let workflow = workflow! {
        let hung = <Command run="sleep 600" timeout={Duration::from_millis(50)} allow_failure />;
        assert!(!hung.success() && hung.tail(1).contains("raise `timeout`"));
    };
    assert_eq!(run(workflow).await.unwrap().steps, 1);
    let cases: [(CommandLine, _); 3] = [
        (" ".into(), "is empty"),
        (Vec::<String>::new().into(), "is empty"),
        (["no-such-program"].into(), "was not found"),
    ];
    for (line, words) in cases {
        let error = run(workflow! { <Command run={line} allow_failure /> }).await.unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[tokio::test]
async fn the_transcript_holds_exactly_the_output_that_is_kept() {
    let (trial, output) = (Trial::new().await, create_signal(String::new()));
    let line = r"printf '\350\252'; sleep 0.1; printf '\236\n'; seq 400000; printf end";
    let workflow = workflow! { <Command run={line} on_finished={|it| output.set(it.output)} /> };
    trial.runner().run(workflow).await.unwrap();
    let entries = trial.transcript(0).await.into_iter();
    let logged: String = entries
        .filter_map(|it| if let Entry::Output { text } = it { Some(text) } else { None })
        .collect();
    assert!(
        logged == output.get() && logged.starts_with("語\n1\n") && logged.ends_with("400000\nend")
    );
    assert!(logged.contains("bytes omitted"));
}

#[tokio::test]
async fn an_interrupted_command_is_neither_finished_nor_failed() {
    let (trial, heard) = (Trial::new().await, create_signal(0));
    let line =
        "test -e pid && exit; trap 'exit 0' TERM; echo $$ >pid; echo ready; sleep 600 & wait";
    let workflow = || {
        workflow! {
            <Command
                run={line} allow_failure
                on_finished={|_| heard.update(|n| *n += 1)} on_error={|_| heard.set(9)}
            />
        }
    };
    let runner = trial.runner();
    let interrupter = runner.interrupter();
    let runner = runner.observe(move |event| {
        if is_output(event) {
            interrupter.interrupt(15)
        }
    });
    assert_eq!(runner.run(workflow()).await.unwrap_err().status(), Status::Interrupted);
    assert!(heard.get() == 0 && !is_running(&trial.sandbox.read("project/pid").unwrap()));
    trial.runner().run(workflow()).await.unwrap();
    assert_eq!(heard.get(), 1);
}

#[tokio::test]
async fn a_once_command_that_was_cut_short_runs_again_only_when_asked() {
    let trial = Trial::new().await;
    let line = "echo x >>runs; echo ready; test $(wc -l <runs) = 2 || sleep 600";
    let workflow = || workflow! { <Command name="publish" run={line} once /> };
    assert!(crash(trial.runner(), workflow(), commit_after(1, is_output)).await);
    assert!(trial.runner().run(workflow()).await.unwrap_err().is_refused());
    trial.runner().retry("publish").run(workflow()).await.unwrap();
    assert_eq!(trial.sandbox.read("project/runs").unwrap(), "x\nx\n");
}

#[tokio::test]
async fn marked_secrets_reach_no_result_transcript_or_message() {
    #[component]
    fn Leak() -> anyhow::Result<Workflow> {
        mark_secret("second-secret")?;
        Ok(workflow! { <Command run="echo first-secret second-secret; exit 1" /> })
    }
    let trial = Trial::new().await;
    let agents = Agents::new().secret("first-secret").unwrap();
    let error = trial.with(agents).run(workflow! { <Leak /> }).await.unwrap_err();
    assert!(error.to_string().ends_with("[redacted] [redacted]"), "{error}");
    let all = format!("{error:?}{:?}{:?}", trial.transcript(0).await, trial.events.lock());
    assert!(!all.contains("-secret"), "{all}");
}

#[tokio::test]
async fn a_once_command_that_was_killed_or_timed_out_asks_before_it_runs_again() {
    for ending in ["kill -KILL $$", "sh -c 'kill -TERM $$'; exit", "sleep 600"] {
        let trial = Trial::new().await;
        let line = format!("test -e go && exit; {ending}");
        let workflow = |seconds| {
            let (line, timeout) = (line.clone(), Duration::from_secs(seconds));
            workflow! { <Command name="publish" run={line} timeout={timeout} once /> }
        };
        let seconds = if ending == "sleep 600" { 1 } else { 600 };
        assert_eq!(trial.runner().run(workflow(seconds)).await.unwrap_err().exit_code(), 1);
        trial.sandbox.write("project/go", "");
        for _ in 0..2 {
            let refusal = trial.runner().run(workflow(600)).await.unwrap_err();
            assert!(
                refusal.is_refused() && refusal.to_string().contains("Runner::retry"),
                "{refusal}"
            );
        }
        trial.runner().retry("publish").run(workflow(600)).await.unwrap();
    }
}

#[tokio::test]
async fn a_once_command_that_exited_with_an_error_runs_again_unasked() {
    let trial = Trial::new().await;
    let workflow = || workflow! { <Command run="test -e go || exit 128" once /> };
    trial.runner().run(workflow()).await.unwrap_err();
    trial.sandbox.write("project/go", "");
    trial.runner().run(workflow()).await.unwrap();
}

#[tokio::test]
async fn a_once_command_that_exited_with_an_error_can_be_skipped() {
    let trial = Trial::new().await;
    let workflow = || workflow! { <Command name="publish" run="echo x >>runs; false" once /> };
    trial.runner().run(workflow()).await.unwrap_err();
    let both = trial.runner().skip("publish").retry("publish").run(workflow()).await.unwrap_err();
    assert!(both.is_refused() && both.to_string().contains("leave one out"), "{both}");
    trial.runner().skip("publish").run(workflow()).await.unwrap();
    assert_eq!(trial.sandbox.read("project/runs").unwrap(), "x\n");
}

#[tokio::test]
async fn a_once_command_that_succeeded_and_failed_its_validation_asks_before_it_runs_again() {
    let trial = Trial::new().await;
    let workflow = || {
        workflow! {
            <Command name="publish" run="echo x >>runs; cat runs" once validate={|result| {
                anyhow::ensure!(result.output.lines().count() == 3, "it is not listed");
                Ok(())
            }} />
        }
    };
    let runs = || trial.sandbox.read("project/runs").unwrap().lines().count();
    assert_eq!(trial.runner().run(workflow()).await.unwrap_err().exit_code(), 1);
    for expected in [1, 2] {
        assert!(trial.runner().run(workflow()).await.unwrap_err().is_refused());
        assert_eq!(runs(), expected);
        let retried = trial.runner().retry("publish").run(workflow()).await;
        assert_eq!((retried.is_ok(), runs()), (expected == 2, expected + 1));
    }
}

#[tokio::test]
async fn a_killed_once_command_that_the_workflow_deals_with_has_a_notice_and_never_runs_again() {
    let trial = Trial::new().await;
    let line = "echo x >>runs; kill -KILL $$";
    let workflow = || {
        workflow! {
            <Command run={line} once allow_failure />
            <Try><Command run={line} once /></Try>
            <Command run="test -e go" />
        }
    };
    trial.runner().run(workflow()).await.unwrap_err();
    trial.sandbox.write("project/go", "");
    trial.runner().run(workflow()).await.unwrap();
    assert_eq!(trial.sandbox.read("project/runs").unwrap(), "x\nx\n");
    assert_eq!(trial.notices("may have had its effect"), 2);
}

#[tokio::test]
async fn a_missing_program_or_directory_is_a_fault_of_set_up_and_a_failing_program_is_not() {
    let is_setup_fault = async |line: CommandLine, dir: &'static str| {
        let trial = Trial::new().await;
        trial.sandbox.write("project/check.sh", "no-such-function");
        let ended = trial.runner().run(workflow! { <Command run={line} dir={dir} /> }).await;
        ended.unwrap_err().failure().unwrap().is_setup_fault()
    };
    assert!(is_setup_fault(["no-such-program"].into(), ".").await);
    assert!(is_setup_fault("true && no-such-program test".into(), ".").await);
    assert!(is_setup_fault("true".into(), "no-such-folder").await);
    assert!(is_setup_fault("".into(), ".").await);
    assert!(!is_setup_fault("exit 127".into(), ".").await);
    assert!(!is_setup_fault("sh check.sh".into(), ".").await);
    // An agent may be meant to write the script, or to make it executable.
    assert!(!is_setup_fault("./missing.sh".into(), ".").await);
    assert!(!is_setup_fault("./check.sh".into(), ".").await);
    assert!(is_setup_fault(["./missing.sh"].into(), ".").await);
}
