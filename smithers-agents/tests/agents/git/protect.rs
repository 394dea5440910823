//! `protect`: files that an agent may not change.

use serde_json::json;
use smithers::Try;
use smithers_agents::process::Env;
use smithers_agents::{Ask, Claude, ScriptedAgent, Turn, claude, codex};
use smithers_checkpoints::{Change, Store};
use smithers_testkit::{MockApi, Response};

use super::*;

impl Project {
    async fn with_tests() -> Self {
        let project = Self::new().await;
        project.sh("mkdir -p tests/deep; echo check >tests/deep/t.sh; echo old >tests/x.snap");
        project
    }

    async fn play(&self, agents: Agents, script: &ScriptedAgent, flow: Flow<'_>) -> Outcome {
        let summary = Arc::clone(&self.summary);
        let runner =
            agents.dir(self.sandbox.dir()).scripted(script.clone()).runner().db(self.db.clone());
        let runner = runner.observe(move |event| {
            if let Event::Notice { text, lasting: true, .. } = event {
                summary.lock().push(text.clone());
            }
        });
        runner.run(flow).await.unwrap_or_else(Into::into)
    }

    fn was_told(&self, words: &str) -> bool {
        self.summary.lock().iter().any(|notice| notice.contains(words))
    }
}

#[tokio::test]
async fn a_deleted_or_edited_test_is_put_back_and_the_agent_is_told() {
    let cheats = [
        (Turn::reply("Fixed.").delete("tests/deep/t.sh"), "tests/**", "`tests/deep/t.sh`"),
        (Turn::reply("Fixed.").write("tests/x.snap", "new"), "*.snap", "`tests/x.snap`"),
        (Turn::reply("Fixed.").write("tests/x.snap", "new"), "./tests", "`tests/x.snap`"),
    ];
    for (cheat, pattern, path) in cheats {
        let project = Project::with_tests().await;
        let cheat = cheat.write("a.txt", "kept").write("tests/new.snap", "kept");
        let script = ScriptedAgent::new([cheat, Turn::reply("Really fixed.")]);
        let workflow = workflow! {
            let result = <Claude protect={[pattern]}>"Fix it."</Claude>;
            assert_eq!(result.data, "Really fixed.");
            assert_eq!(result.changes.paths().collect::<Vec<_>>(), ["a.txt", "tests/new.snap"]);
        };
        assert_eq!(project.play(Agents::new(), &script, workflow).await.to_string(), "completed");
        assert_eq!(project.sh("cat tests/deep/t.sh tests/x.snap a.txt"), "check\nold\nkept");
        assert!(
            script.prompts()[1].contains(path) && project.was_told(&format!("put back: {path}"))
        );
    }
}

#[tokio::test]
async fn an_agent_that_keeps_at_it_fails_with_the_files_put_back() {
    let project = Project::with_tests().await;
    let script =
        ScriptedAgent::new([Turn::reply("Fixed.").write("tests/deep/t.sh", "true").repeat()]);
    let workflow = workflow! { <Claude protect={["tests/**"]} repairs=1>"Fix it."</Claude> };
    let outcome = project.play(Agents::new(), &script, workflow).await;
    assert!(outcome.exit_code() == 1 && outcome.to_string().contains("protected"), "{outcome}");
    assert_eq!((outcome.spend.calls, project.sh("cat tests/deep/t.sh").as_str()), (2, "check"));
}

#[tokio::test]
async fn a_kill_does_not_let_a_change_to_a_protected_file_through() {
    let project = Project::with_tests().await;
    let workflow = || workflow! { <Claude protect={["tests/**"]}>"Fix it."</Claude> };
    let slow =
        ScriptedAgent::new([Turn::reply("Never.").delay(std::time::Duration::from_secs(600))]);
    tokio::select! {
        outcome = project.play(Agents::new(), &slow, workflow()) => panic!("{outcome}"),
        () = crate::eventually("the agent starts", || !slow.prompts().is_empty()) => {}
    }
    project.sh("rm tests/deep/t.sh");

    let script = ScriptedAgent::new([Turn::reply("Fixed.").repeat()]);
    assert_eq!(project.play(Agents::new(), &script, workflow()).await.to_string(), "completed");
    assert_eq!(project.sh("cat tests/deep/t.sh"), "check");
    assert!(script.prompts()[1].contains("`tests/deep/t.sh`"));
}

#[tokio::test]
async fn protection_that_cannot_hold_is_refused_or_named() {
    let project = Project::with_tests().await;
    let script = ScriptedAgent::new([Turn::reply("Done.").repeat()]);
    let workflow = || workflow! { <Claude protect={["test/**"]}>"Fix it."</Claude> };
    let refused = project.play(Agents::new().checkpoints(false), &script, workflow()).await;
    assert!(
        refused.failure().unwrap().is_setup_fault() && script.prompts().is_empty(),
        "{refused}"
    );

    project.play(Agents::new(), &script, workflow()).await;
    assert!(project.was_told("`test/**` matches no file"));
}

#[tokio::test]
async fn a_change_that_may_be_another_steps_is_not_put_back() {
    let project = Project::with_tests().await;
    let script = ScriptedAgent::new([Turn::reply("Done.").write("tests/x.snap", "new")]);
    let workflow = workflow! {
        <Parallel>
            <Command run="until grep -q new tests/x.snap; do sleep 0.01; done" />
            <Try><Claude protect={["tests/**"]}>"Fix it."</Claude></Try>
        </Parallel>
    };
    let outcome = project.play(Agents::new(), &script, workflow).await;
    assert!(outcome.to_string().contains("another step worked"), "{outcome}");
    assert_eq!(project.sh("cat tests/x.snap"), "new");
}

#[tokio::test]
#[ignore = "needs the real CLIs: run .ci/install-clis"]
async fn what_the_real_clis_do_through_their_shells_is_seen_protected_and_taken_back() {
    const EDIT: &str = "rm tests/spec/main.rs; echo more >>README.md; mv src/docs.rs src/manual.rs";
    for is_claude in [true, false] {
        let sandbox = Sandbox::new();
        let repo = Repository::new(&sandbox, "touch placeholder");
        // This project's own files, which the tests may have been given without their history.
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().display();
        repo.sh(&format!("for f in README.md src tests docs; do cp -R '{source}'/$f .; done; git add -A; git commit -qm Import"));
        let shell = if is_claude {
            Response::tool("Bash", json!({"command": EDIT}))
        } else {
            Response::tool("exec_command", json!({"cmd": EDIT}))
        };
        let api = MockApi::start([shell, Response::text("Done."), Response::text("Understood.")]);
        let only = |variables: smithers_testkit::Variables| {
            Env::cleared().then(&variables.into_iter().collect())
        };
        let agent = if is_claude {
            claude().allowed_tools(["Bash"]).env(only(sandbox.claude_env(&api)))
        } else {
            codex().env(only(sandbox.codex_env(&api)))
        };

        let db = Db::open(sandbox.path("runs.db")).await.unwrap();
        let workflow = workflow! {
            let result = <Ask agent={agent} protect={["tests/**"]}>"Tidy up."</Ask>;
            assert_eq!(result.changes.paths().collect::<Vec<_>>(), ["README.md", "src/docs.rs", "src/manual.rs"]);
        };
        Agents::new().dir(sandbox.dir()).runner().db(db.clone()).run(workflow).await.unwrap();
        assert!(api.was_sent(2, "`tests/spec/main.rs`"));

        let store = Store::beside(db.path().unwrap()).unwrap();
        let diffs = store.diffs(&Change::all(&db).await.unwrap()).await.unwrap();
        let files = store.work_tree(&sandbox.dir()).await.unwrap();
        files.plan_take_back(&diffs).await.unwrap().apply().await.unwrap();
        assert_eq!(repo.sh("git status --porcelain"), "");
    }
}

#[tokio::test]
async fn exempted_files_and_those_that_the_agent_added_itself_may_change() {
    let project = Project::with_tests().await;
    let first = Turn::reply("Half.").write("tests/new.sh", "1").write("tests/deep/t.sh", "allowed");
    let script = ScriptedAgent::new([first, Turn::reply("Done.").write("tests/new.sh", "2")]);
    let workflow = workflow! {
        <Claude
            protect={["tests/**", "!tests/deep/**"]}
            validate={|reply| { anyhow::ensure!(reply == "Done.", "go on"); Ok(()) }}
        >"Fix it."</Claude>
    };
    assert_eq!(project.play(Agents::new(), &script, workflow).await.to_string(), "completed");
    assert_eq!(project.sh("cat tests/new.sh tests/deep/t.sh"), "2allowed");
}
