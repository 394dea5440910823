//! Which files the summary and `smithers diff` put down to a run.

use smithers::Try;
use smithers_agents::git::{Diff, Merge, Worktree};
use smithers_checkpoints::{Change, Store};

use super::merge::meanwhile;
use super::*;

const DATABASE: &str = ".git/smithers/smithers.db";

async fn project_on_disk() -> Project {
    let project = Project::new().await;
    project.sh("echo key >my.env; mkdir -p .git/smithers");
    Project { db: Db::open(project.sandbox.dir().join(DATABASE)).await.unwrap(), ..project }
}

/// The changed files of all directories.
async fn listed(db: &Db) -> Vec<String> {
    let changes = Change::of_steps(&db.with_execution("first")).await.unwrap();
    let store = Store::beside(db.path().unwrap()).unwrap();
    let mut files = Vec::new();
    for directory in store.net_by_directory(&changes).await.unwrap() {
        for file in directory.differences {
            files.push(format!("{} {}", file.kind(), file.path.display()));
        }
    }
    files
}

#[tokio::test]
async fn an_ignored_file_is_not_added_by_a_rollback_that_puts_its_rule_back() {
    let project = project_on_disk().await;
    let flow = workflow! { <Try rollback><Sh run="touch x; echo >.gitignore; exit 1" /></Try> };
    project.completes(flow).await;
    assert_eq!(listed(&project.db).await, [""; 0]);
    assert!(!project.summary.lock().concat().contains("my.env"));
    assert_eq!(project.sh("git status --porcelain; cat my.env"), "key");
}

#[tokio::test]
async fn an_ignored_file_that_was_in_view_for_a_while_is_in_no_diff_even_after_a_resume() {
    for (show, hide) in
        [("rm .gitignore", "git checkout .gitignore"), ("git add -f my.env", "git reset -q")]
    {
        let project = project_on_disk().await;
        let flow = || {
            workflow! {
                <Sh run={show} />
                <Sh run={format!("{hide}; touch x")} />
                let early = <Diff />;
                <Sh run="test -e ../go" />
                let late = <Diff />;
                assert!(late.contains("b/x") && !late.contains("my.env"), "{late}");
                assert_eq!(early, late);
            }
        };
        assert_eq!(project.run(flow()).await.exit_code(), 1);
        project.sh("touch ../go");
        project.completes(flow()).await;
        assert_eq!(listed(&project.db).await, ["added x"]);
    }
}

#[tokio::test]
async fn what_a_failed_merge_brought_in_from_the_target_is_not_the_worktrees() {
    let project = project_on_disk().await;
    let work = format!("touch ours; {}", meanwhile("touch theirs"));
    let flow =
        workflow! { <Worktree branch="w"><Sh run={work} /><Merge check="false" /></Worktree> };
    project.fails(flow, "`false`").await;
    assert!(project.worktree("w").join("theirs").exists());
    assert_eq!(listed(&project.db).await, ["added ours"]);
}

#[tokio::test]
async fn a_merge_that_was_killed_and_resumed_in_a_copy_counts_its_file_once() {
    let project = project_on_disk().await;
    let flag = project.sandbox.path("checking");
    let check = &format!("test -e '{0}' || {{ touch '{0}'; sleep 600; }}", flag.display());
    let flow = || {
        workflow! { <Worktree branch="w"><Sh run="touch x" /><Merge check={check.as_str()} /></Worktree> }
    };
    tokio::select! {
        outcome = project.run(flow()) => panic!("{outcome}"),
        () = crate::eventually("the check starts", || flag.exists()) => {}
    }
    project.sh("cp -a . ../copy");
    let copy = project.sandbox.path("copy");
    let db = Db::open(copy.join(DATABASE)).await.unwrap();
    db.follow_project().await.unwrap();
    Agents::new().dir(&copy).runner().db(db.with_execution("first")).run(flow()).await.unwrap();
    assert_eq!(listed(&db).await, ["added x"]);
    let changes = Change::of_steps(&db.with_execution("first")).await.unwrap();
    assert!(changes.iter().all(|change| change.dir != project.worktree("w")));
}
