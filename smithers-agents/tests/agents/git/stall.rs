//! What `stall_after` takes for progress.

use std::fs::File;
use std::io::Write;

use smithers::{Task, Try, create_persisted, use_ralph};
use smithers_agents::git::{Commit, Worktree};
use smithers_git::transfer::TransferTree;

use super::*;

#[tokio::test]
async fn work_in_a_worktree_inside_the_loop_or_in_another_folder_is_progress() {
    for (work, iterations) in [("echo x >>new", 4), ("echo same >new", 2), ("true", 1)] {
        let project = Project::new().await;
        project.sh("mkdir ../other");
        let runner = |execution| project.runner(&project.sandbox.dir(), execution);
        let in_worktree = workflow! {
            <Ralph max_iterations=4 stall_after=1 allow_limit>
                <Worktree branch="w"><Sh run={work} /></Worktree>
            </Ralph>
        };
        assert_eq!(runner("first").run(in_worktree).await.unwrap().iterations, iterations);
        let elsewhere = workflow! {
            <Ralph max_iterations=4 stall_after=1 allow_limit>
                <Command run={work} dir="../other" />
            </Ralph>
        };
        assert_eq!(runner("second").run(elsewhere).await.unwrap().iterations, iterations);
    }
}

#[tokio::test]
async fn a_plain_runner_judges_a_loop_by_its_steps_changes() {
    for (work, iterations) in [("echo x >>new", 4), ("true", 1)] {
        let project = Project::new().await;
        let dir = &project.sandbox.dir();
        let workflow = workflow! {
            <Ralph max_iterations=4 stall_after=1 allow_limit><Command run={work} dir={dir} /></Ralph>
        };
        assert_eq!(Runner::new().run(workflow).await.unwrap().iterations, iterations);
    }
}

#[tokio::test]
async fn what_a_task_writes_is_progress_and_what_is_rolled_back_is_not() {
    let project = &Project::new().await;
    let writes = workflow! {
        <Ralph max_iterations=3 stall_after=1 allow_limit>
            <Task run={async || drop(project.sh("echo x >>new"))} />
        </Ralph>
    };
    assert_eq!(project.run(writes).await.iterations, 3);
    let fails = workflow! {
        <Ralph max_iterations=3 stall_after=1 allow_limit>
            <Try rollback><Sh run="rm new; exit 1" /></Try>
        </Ralph>
    };
    assert_eq!(project.run_as("second", fails).await.iterations, 1);
}

#[tokio::test]
async fn the_count_of_stalled_iterations_survives_a_resume_and_so_does_progress() {
    for (progress, iterations) in [("none", 2), ("file", 4), ("state", 4)] {
        let project = Project::new().await;
        let workflow = || {
            let state = create_persisted("state", 0);
            workflow! {
                <Ralph max_iterations=9 stall_after=2 allow_limit>
                    <Sh run="true" />
                    if use_ralph().iteration() == 2 {
                        if progress == "state" { state.set(1); }
                        <Sh run={if progress == "file" { "touch new" } else { "true" }} />
                        <Sh run="test -e ../killed || { touch ../killed; sleep 600; }" />
                    }
                </Ralph>
            }
        };
        let killed = project.sandbox.path("killed");
        tokio::select! {
            outcome = project.run(workflow()) => panic!("{outcome}"),
            () = crate::eventually("the kill", || killed.exists()) => {}
        }
        assert_eq!(project.run(workflow()).await.iterations, iterations, "{progress}");
    }
}

#[tokio::test]
async fn stall_after_fails_before_any_step_if_checkpoints_are_off() {
    let workflow = workflow! { <Ralph stall_after=1><Sh run="true" /></Ralph> };
    let outcome = Agents::new().checkpoints(false).runner().run(workflow).await.unwrap_err();
    assert!(outcome.steps == 0 && outcome.to_string().contains("needs checkpoints"), "{outcome}");
}

/// The files that a remote worker would be sent.
async fn transferred(dir: &Path) -> anyhow::Result<String> {
    let git = smithers_git::Git::new(dir.to_owned(), Default::default());
    let (tree, _) = TransferTree::open(git).await?;
    let commit = tree.pack(&tree.snapshot(None).await?).await?;
    tree.git().run(&["ls-tree", "--name-only", &commit]).await
}

/// The test runs itself again, with its output going to files in the project.
#[tokio::test]
async fn the_runs_own_log_is_no_progress_and_is_neither_transferred_nor_committed() {
    const DIR: &str = "SMITHERS_TEST_LOGGED_PROJECT";
    if let Some(dir) = std::env::var_os(DIR) {
        let dir = Path::new(&dir);
        let flow = workflow! {
            <Ralph max_iterations=9 stall_after=2 allow_limit>
                <Sh run="true" />
                writeln!(std::io::stdout(), "idle")?;
                writeln!(std::io::stderr(), "idle")?;
            </Ralph>
            <Sh run="touch new" />
            assert_eq!(transferred(dir).await?, ".gitignore\na.txt\nb.txt\nnew");
            <Commit message="Work" />
        };
        let db = Db::open(dir.join("runs.db")).await.unwrap();
        assert_eq!(Agents::new().dir(dir).runner().db(db).run(flow).await.unwrap().iterations, 2);
        return;
    }
    let project = Project::new().await;
    let log = |name| File::create(project.sandbox.dir().join(name)).unwrap();
    let mut test = std::process::Command::new(std::env::current_exe().unwrap());
    test.arg("the_runs_own_log_is_no_progress").env(DIR, project.sandbox.dir());
    let status = test.stdout(log("nohup.out")).stderr(log("errors")).status().unwrap();
    assert!(status.success(), "{}", project.sh("cat nohup.out errors"));
    assert_eq!(project.sh("git show --format= --name-only"), "new");
}
