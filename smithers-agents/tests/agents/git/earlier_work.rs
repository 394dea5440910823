//! What becomes of a worktree's work when its children end, and when another execution wants its
//! branch.

use std::path::Path;

use smithers::{Workflow, workflow};
use smithers_agents::git::{Merge, Worktree};

use super::{Project, Sh};

const COMMITS: &str = "echo old >old.txt; git add -A; git commit -qm Old";

fn leaves(work: &'static str) -> Workflow {
    workflow! { <Worktree branch="t/w"><Sh run={work} /></Worktree> }
}

fn lands(adopt: bool) -> Workflow {
    workflow! { <Worktree branch="t/w" adopt={adopt}><Sh run="echo new >new.txt" /><Merge /></Worktree> }
}

impl Project {
    fn branches(&self) -> String {
        self.sh("git branch --format='%(refname:short)' | xargs")
    }

    fn only_notice(&self) -> String {
        let summary = self.summary.lock();
        assert_eq!(summary.len(), 1, "{summary:?}");
        summary[0].clone()
    }

    async fn completes_as(&self, execution: &str, flow: Workflow) {
        assert_eq!(self.run_as(execution, flow).await.to_string(), "completed");
    }
}

/// The path that a notice gives after ``in ` ``.
fn folder_in(notice: &str) -> &Path {
    Path::new(notice.split("in `").nth(1).unwrap().split('`').next().unwrap())
}

#[tokio::test]
async fn a_committed_worktree_goes_and_its_branch_can_be_checked_out() {
    let project = Project::new().await;
    project.completes(leaves(COMMITS)).await;
    assert_eq!(project.only_notice(), "kept the branch `t/w`, whose commits have not landed");
    assert_eq!(project.sh("ls ../worktrees/*/; git switch -q t/w; cat old.txt"), "old");
}

#[tokio::test]
async fn a_later_worktree_of_the_execution_goes_on_from_that_branch() {
    let project = Project::new().await;
    project.completes(workflow! { {leaves(COMMITS)} {lands(false)} }).await;
    assert_eq!(project.sh("cat old.txt new.txt | xargs"), "old new");
    project.assert_tidy();
}

#[tokio::test]
async fn ignored_files_that_steps_wrote_are_saved_and_named() {
    let project = Project::new().await;
    project.sh("echo node_modules >>.gitignore; touch package.json; git add .; git commit -qm Ignore; touch same.env edited.env");
    project
        .completes(workflow! {
            <Worktree branch="w" copy="*.env" setup="touch made.env">
                <Sh run="mkdir d node_modules; touch node_modules/x; echo 1 >d/notes.env; echo 2 >edited.env" />
            </Worktree>
        })
        .await;
    let notice = project.only_notice();
    assert!(notice.ends_with(r#": "d/notes.env", "edited.env""#), "{notice}");
    let saved = format!("cd '{}'; grep -r . | sort | xargs", folder_in(&notice).display());
    assert_eq!(project.sh(&saved), "d/notes.env:1 edited.env:2");
    assert_eq!(project.branches(), "main");
}

#[tokio::test]
async fn the_branch_of_an_earlier_execution_is_set_aside_each_time() {
    let project = Project::new().await;
    project.completes(leaves(COMMITS)).await;
    project.completes_as("second", leaves("git commit -qm Second --allow-empty")).await;
    project.completes_as("third", lands(false)).await;
    let notice = project.only_notice();
    assert!(notice.contains("second left on `t/w` is set aside as the branch `t/w-earlier-2`;"));
    assert_eq!(project.branches(), "main t/w-earlier-1 t/w-earlier-2");
    assert_eq!(
        project.sh("git show t/w-earlier-1:old.txt; ls | xargs"),
        "old\na.txt b.txt new.txt"
    );
}

#[tokio::test]
async fn uncommitted_work_is_set_aside_where_it_lies() {
    for work in [
        "echo old >old.txt; false",
        "echo old >old.txt; git switch -qc own; git add -A; git commit -qm Old",
        "echo old >old.txt; rm .git; false",
    ] {
        let project = Project::new().await;
        project.run(leaves(work)).await;
        project.completes_as("second", lands(false)).await;
        let notice = project.only_notice();
        assert!(folder_in(&notice).join("old.txt").exists(), "{notice}");
        assert_eq!(project.sh("ls | xargs"), "a.txt b.txt new.txt");
        assert_eq!(
            project.sh("git branch --list 't/*' --format='%(refname:short)'"),
            "t/w-earlier-1"
        );
    }
}

#[tokio::test]
async fn adopt_goes_on_from_a_branch_or_from_uncommitted_work_and_undoes_nothing() {
    for work in [COMMITS, "echo old >old.txt; false"] {
        let project = Project::new().await;
        project.run(leaves(work)).await;
        project.sh("git rm -q b.txt; git commit -qm Meanwhile");
        project.completes_as("second", lands(true)).await;
        assert_eq!(project.only_notice(), "`t/w` goes on from the work of execution first");
        assert_eq!(project.sh("ls | xargs"), "a.txt new.txt old.txt");
        assert_eq!(project.branches(), "main");
    }
}

#[tokio::test]
async fn an_execution_whose_work_another_has_taken_does_not_go_on_without_it() {
    for adopt in [false, true] {
        let project = Project::new().await;
        let between =
            |gate: &'static str| workflow! { {leaves(COMMITS)} <Sh run={gate} /> {lands(false)} };
        project.fails(between("false"), "`false`").await;
        project.completes_as("second", lands(adopt)).await;
        project.fails(between("true"), "another execution has taken it over or set it aside").await;
    }
}

#[tokio::test]
async fn an_execution_goes_on_without_its_branch_only_if_that_has_been_merged() {
    for (work, user_does, outcome) in [
        (COMMITS, "git merge -q t/w; git branch -qd t/w", "completed"),
        (COMMITS, "git branch -qD t/w", "the branch `t/w` has been deleted"),
        ("echo old >old.txt", "rm -r ../worktrees; git worktree prune", "is gone"),
    ] {
        let project = Project::new().await;
        let between =
            |gate: &'static str| workflow! { {leaves(work)} <Sh run={gate} /> {lands(false)} };
        project.fails(between("false"), "`false`").await;
        project.sh(user_does);
        let resumed = project.run(between("true")).await.to_string();
        assert!(resumed.contains(outcome), "{user_does}: {resumed}");
    }
}

#[tokio::test]
async fn a_copied_file_that_an_earlier_worktree_committed_does_not_land() {
    for (copy, keep_commits) in [(&[".env"][..], false), (&[], true)] {
        let project = Project::new().await;
        project.sh("echo hunter2 >.env");
        let commits = format!("git add -f .env; {COMMITS}");
        project
            .completes(
                workflow! { <Worktree branch="w" copy=".env"><Sh run={commits} /></Worktree> },
            )
            .await;
        let adopts = workflow! {
            <Worktree branch="w" copy={copy} adopt><Merge keep_commits={keep_commits} /></Worktree>
        };
        assert_eq!(project.run_as("second", adopts).await.to_string(), "completed");
        assert_eq!(project.sh("git log --format=%s -- .env; cat old.txt"), "old");
    }
}

#[tokio::test]
async fn a_branch_that_the_user_has_merged_or_deleted_is_no_obstacle() {
    for tidies in ["git merge -q t/w", "git branch -qD t/w"] {
        let project = Project::new().await;
        project.completes(leaves(COMMITS)).await;
        project.sh(tidies);
        project.completes_as("second", lands(false)).await;
        project.assert_tidy();
    }
}

#[tokio::test]
async fn a_branch_that_the_user_has_made_their_own_is_left_alone() {
    for (takes, words) in [
        ("git switch -q t/w", "`t/w` is checked out in"),
        ("git branch -qf t/w $(git commit-tree -p main -m Mine main^{tree})", "already exists"),
    ] {
        let project = Project::new().await;
        project.completes(leaves(COMMITS)).await;
        let before = project.sh(&format!("{takes}; git show-ref"));
        let outcome = project.run_as("second", lands(false)).await.to_string();
        assert!(outcome.contains(words), "{outcome}");
        assert_eq!(project.sh("git show-ref"), before);
    }
}

#[tokio::test]
async fn a_worktree_with_an_edit_that_git_was_told_to_overlook_is_kept() {
    for work in [
        "git update-index --assume-unchanged b.txt; echo new >b.txt",
        "git update-index --skip-worktree b.txt; echo new >b.txt",
        "git update-index --assume-unchanged b.txt; git update-index --split-index; echo new >b.txt",
    ] {
        let project = Project::new().await;
        project.completes(leaves(work)).await;
        let kept = std::fs::read_to_string(project.worktree("t/w").join("b.txt"));
        assert_eq!(kept.unwrap(), "new\n", "{work}");
    }
    let project = Project::new().await;
    project.completes(leaves("git update-index --assume-unchanged b.txt")).await;
    project.assert_tidy();
}
