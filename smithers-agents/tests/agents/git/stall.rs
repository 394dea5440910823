//! What `stall_after` takes for progress.

use std::fs::File;
use std::io::Write;

use smithers_agents::git::{Commit, Worktree};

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

/// The test runs itself again, with its output going to files in the project.
#[tokio::test]
async fn the_runs_own_log_is_no_progress_and_is_not_committed() {
    const DIR: &str = "SMITHERS_TEST_LOGGED_PROJECT";
    if let Some(dir) = std::env::var_os(DIR) {
        let flow = workflow! {
            <Ralph max_iterations=9 stall_after=2 allow_limit>
                <Sh run="true" />
                writeln!(std::io::stdout(), "idle")?;
                writeln!(std::io::stderr(), "idle")?;
            </Ralph>
            <Sh run="touch new" />
            <Commit message="Work" />
        };
        assert_eq!(Agents::new().dir(dir).runner().run(flow).await.unwrap().iterations, 2);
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
