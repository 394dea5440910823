//! What a `<Task>`, a callback or another run writes during a step is not taken back for that step.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use smithers::{Task, Try, Using};
use smithers_agents::git::Worktree;
use smithers_agents::{Claude, ScriptedAgent, Turn};
use smithers_checkpoints::{Change, Scope, Undo};

use super::*;
use crate::eventually;

/// Begins, waits for the file `theirs`, and fails.
const FAILS_LATER: &str = "touch ours; until test -e theirs; do sleep 0.01; done; exit 1";

impl Project {
    async fn wait_for(&self, name: &str) {
        eventually(name, || self.sandbox.dir().join(name).exists()).await;
    }

    async fn write_theirs(&self) {
        self.wait_for("ours").await;
        self.sh("echo work >theirs");
    }

    /// Another directory, and a command that waits there until the file `ours` is no longer new.
    /// A write from just before some code began would count as that code's.
    fn waiting_outside(&self) -> (PathBuf, String) {
        self.sh("mkdir ../outside");
        let ours = self.sandbox.dir().join("ours");
        let wait = format!("until test -e '{}'; do sleep 0.01; done; sleep 0.1", ours.display());
        (self.sandbox.path("outside"), wait)
    }

    /// Undo needs a database on disk.
    async fn on_disk() -> Self {
        let project = Self::new().await;
        Self { db: Db::open(project.sandbox.path("runs.db")).await.unwrap(), ..project }
    }

    async fn undo_since(&self, since: i64) -> anyhow::Result<u64> {
        let scope = Scope { since, leaves_merges: false };
        Ok(Undo::plan(&self.db.with_execution("first"), scope).await?.file_count())
    }

    async fn last_change(&self) -> Change {
        Change::of_steps(&self.db.with_execution("first")).await.unwrap().pop().unwrap()
    }
}

#[tokio::test]
async fn what_code_outside_the_try_writes_meanwhile_is_not_rolled_back() {
    for kind in ["Task", "Using", "statement"] {
        let project = &Project::new().await;
        let workflow = workflow! {
            <Parallel>
                <Try rollback><Sh run={FAILS_LATER} /></Try>
                <>
                    match kind {
                        "Task" => { <Task run={async || project.write_theirs().await} /> }
                        "Using" => {
                            <Using setup={async || project.write_theirs().await} teardown={|| {}}>
                                <Task run={|| {}} />
                            </Using>
                        }
                        _ => { project.write_theirs().await; }
                    }
                </>
            </Parallel>
        };
        project.fails(workflow, "cannot be told apart").await;
        assert_eq!(project.sh("git status --porcelain"), "?? ours\n?? theirs", "{kind}");
    }
}

#[tokio::test]
async fn code_inside_the_try_or_outside_its_worktree_does_not_stop_a_rollback() {
    let project = &Project::new().await;
    let inside = workflow! {
        <Try rollback>
            <Parallel>
                <Sh run={FAILS_LATER} />
                <Task run={async || project.write_theirs().await} />
            </Parallel>
        </Try>
    };
    project.completes(inside).await;
    project.assert_tidy();

    let top = project.sandbox.dir();
    let script = &format!("touch bad; cd '{}'; {FAILS_LATER}", top.display());
    let apart = workflow! {
        <Parallel>
            <Worktree branch="w">
                <Try rollback><Command run={script} /></Try>
                <Sh run="test ! -e bad" />
            </Worktree>
            <Task run={async || project.write_theirs().await} />
        </Parallel>
    };
    assert_eq!(project.run_as("second", apart).await.to_string(), "completed");
}

/// Has `code` run in a parallel branch, between the step's first write and its failure.
async fn roll_back_beside(project: &Project, code: &str) -> Outcome {
    let (outside, wait) = &project.waiting_outside();
    let step = "touch ours; until test -e ../outside/done; do sleep 0.01; done; exit 1";
    let workflow = workflow! {
        <Parallel>
            <Try rollback><Sh run={step} /></Try>
            <>
                <Command dir={outside.clone()} run={wait} />
                project.sh(code);
                <Command dir={outside.clone()} run="touch done" />
            </>
        </Parallel>
    };
    project.run(workflow).await
}

#[tokio::test]
async fn a_statement_in_another_branch_stops_a_rollback_only_if_it_may_have_written() {
    let project = Project::new().await;
    assert_eq!(roll_back_beside(&project, "true").await.to_string(), "completed");
    project.assert_tidy();

    let project = Project::new().await;
    let outcome = roll_back_beside(&project, "rm a.txt").await.to_string();
    assert!(outcome.contains("cannot be told apart"), "{outcome}");
    assert_eq!(project.sh("ls"), "b.txt\nours");
}

#[tokio::test]
async fn what_a_step_writes_well_after_a_harmless_task_has_ended_is_its_own() {
    let project = &Project::new().await;
    let step = "touch ours; until test -e ../go; do sleep 0.01; done; echo later >a.txt; exit 1";
    let (outside, wait) = &project.waiting_outside();
    let is_shared = async || {
        let changes = Change::of_steps(&project.db.with_execution("first")).await.unwrap();
        changes.iter().any(|change| change.path.contains("Try") && change.is_shared)
    };
    let wait_until_shared_is = &async |wanted: bool| {
        while is_shared().await != wanted {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let has_been_shared = &tokio::sync::Notify::new();
    let workflow = workflow! {
        <Parallel>
            <Try rollback><Sh run={step} /></Try>
            <>
                <Command dir={outside.clone()} run={wait} />
                <Task run={async || has_been_shared.notified().await} />
            </>
        </Parallel>
    };
    let let_it_write = async {
        wait_until_shared_is(true).await;
        has_been_shared.notify_one();
        wait_until_shared_is(false).await;
        project.sh("touch ../go");
    };
    let both = async { tokio::join!(project.completes(workflow), let_it_write) };
    tokio::time::timeout(Duration::from_secs(120), both).await.unwrap();
    project.assert_tidy();
}

#[tokio::test]
async fn a_protected_file_that_a_task_may_have_changed_is_not_put_back() {
    let project = &Project::new().await;
    let has_ended = &AtomicBool::new(false);
    let end = &|| has_ended.store(true, Ordering::SeqCst);
    let wait = &async || {
        eventually("the end", || has_ended.load(Ordering::SeqCst)).await;
    };
    let workflow = workflow! {
        <Parallel>
            <Task name="edit" run={async || wait().await} />
            <Claude protect={["a.txt"]} on_error={|_| end()} on_finished={|_| end()}>"Work."</Claude>
        </Parallel>
    };
    let script = ScriptedAgent::new([Turn::reply("Done.").write("a.txt", "edited")]);
    let runner = Agents::new().dir(project.sandbox.dir()).scripted(script).runner();
    let outcome = runner.run(workflow).await.unwrap_err().to_string();
    assert!(outcome.contains("Task(edit)` worked in the same directory"), "{outcome}");
    assert_eq!(project.sh("cat a.txt"), "edited");
}

#[tokio::test]
async fn a_step_that_an_earlier_task_overlapped_is_undone_only_together_with_it() {
    let project = &Project::on_disk().await;
    let workflow = workflow! {
        <Parallel>
            <Task run={async || project.write_theirs().await} />
            <Command run={FAILS_LATER} allow_failure />
        </Parallel>
    };
    project.completes(workflow).await;
    let change = project.last_change().await;
    assert!(change.is_shared);
    let refusal = project.undo_since(change.node).await.unwrap_err().to_string();
    assert!(refusal.contains("Task` and") && refusal.contains("before both"), "{refusal}");
    assert_eq!(project.undo_since(0).await.unwrap(), 2);
}

#[tokio::test]
async fn what_another_run_writes_meanwhile_is_neither_rolled_back_nor_undone() {
    let project = Project::on_disk().await;
    let ours = workflow! { <Try rollback><Sh run={FAILS_LATER} /></Try> };
    // It has a database of its own.
    let theirs = async {
        project.wait_for("ours").await;
        let workflow = workflow! {
            let result = <Command run="echo work >other" />;
            assert!(result.changes.is_shared);
        };
        let db = Db::in_memory().await.unwrap().with_execution("theirs");
        Agents::new()
            .dir(project.sandbox.dir())
            .runner()
            .db(db.clone())
            .run(workflow)
            .await
            .unwrap();
        let change = Change::of_steps(&db).await.unwrap().pop().unwrap();
        assert_eq!(change.outsiders.other_run.as_deref(), Some("first"));
        project.sh("touch theirs");
    };
    tokio::join!(project.fails(ours, "at the same time as another run (theirs)"), theirs);
    assert_eq!(project.sh("cat other"), "work");
    let refusal = project.undo_since(0).await.unwrap_err().to_string();
    assert!(refusal.contains("another run (theirs) and"), "{refusal}");

    let later = workflow! {
        let result = <Command run="true" />;
        assert!(!result.changes.is_shared);
    };
    assert_eq!(project.run_as("later", later).await.to_string(), "completed");
}

#[tokio::test]
async fn a_killed_step_is_known_to_have_been_shared() {
    let project = &Project::new().await;
    let workflow = |is_first: bool| {
        workflow! {
            <Parallel>
                <Try rollback><Sh run="test -e ours && exit 1; touch ours; sleep 600" /></Try>
                <Task run={async || if is_first { project.write_theirs().await }} />
            </Parallel>
        }
    };
    let is_stored = async {
        project.wait_for("theirs").await;
        while project
            .db
            .with_execution("first")
            .tasks()
            .list()
            .await
            .unwrap()
            .iter()
            .all(|task| task.completed_at.is_none())
        {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        outcome = project.run(workflow(true)) => panic!("{outcome}"),
        () = is_stored => {}
    }
    project.fails(workflow(false), "cannot be told apart").await;
    assert_eq!(project.sh("cat theirs"), "work");
}

#[tokio::test]
async fn the_users_edit_during_a_step_that_is_rolled_back_is_named_and_outlasts_the_run() {
    for project in [Project::new().await, Project::on_disk().await] {
        let notices = Arc::new(Mutex::new(String::new()));
        let heard = Arc::clone(&notices);
        let runner = project.runner(&project.sandbox.dir(), "first").observe(move |event| {
            if let Event::Notice { text, .. } = event {
                heard.lock().push_str(text);
            }
        });
        let run = runner.run(workflow! { <Try rollback><Sh run={FAILS_LATER} /></Try> });
        tokio::join!(run, project.write_theirs()).0.unwrap();
        project.assert_tidy();

        let Project { repo, db, sandbox: _sandbox, .. } = project;
        let is_in_memory = db.path().is_none();
        drop(db);
        let notice = notices.lock().clone();
        let (named, copies) = notice.split_once("; `").unwrap();
        let place = copies.split('`').next().unwrap();
        assert!(named.ends_with("`ours`, `theirs`"), "{notice}");
        if is_in_memory {
            assert_eq!(repo.sh(&format!("cat '{place}/theirs'; rm -r '{place}'")), "work");
        } else {
            assert!(repo.sh(place).ends_with("+work"));
        }
    }
}
