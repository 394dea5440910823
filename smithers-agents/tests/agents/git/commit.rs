//! What `<Commit>` takes and refuses, and what `<Diff />` shows.

use smithers::Task;
use smithers_agents::git::{Commit, Diff, Merge, Worktree};

use super::*;

const COMMITTED: &str = "git show --format= --name-status";

async fn commit_after(project: &Project, work: &str) -> Outcome {
    project.run(workflow! { <Sh run={work} /><Commit message="Work" /> }).await
}

#[tokio::test]
async fn only_the_runs_work_is_committed_and_the_users_index_is_kept() {
    for (mine, status) in [
        ("echo key >secrets; echo edit >>b.txt", " M b.txt\n?? secrets"),
        ("echo 1 >b.txt; echo 1 >s; git add .; echo 2 >b.txt", "MM b.txt\nA  s"),
        ("rm b.txt; git init -q in; touch in/x", " D b.txt\n?? in/"),
    ] {
        let project = &Project::new().await;
        project.sh(mine);
        let outcome = commit_after(project, "rm a.txt; mkdir a.txt; touch 'a.txt/é x'").await;
        assert_eq!(outcome.to_string(), "completed");
        assert_eq!(project.sh(COMMITTED), "D\ta.txt\nA\t\"a.txt/\\303\\251 x\"");
        assert_eq!(project.sh("git status --porcelain"), status);
    }
}

#[tokio::test]
async fn a_commit_that_a_hook_refuses_leaves_the_users_index_as_it_was() {
    for (all, status) in [(false, "A  mine"), (true, "")] {
        let project = &Project::new().await;
        project.sh("touch mine; git add mine; mkdir -p .git/hooks; cd .git/hooks
                    printf '#!/bin/sh\nexit 1\n' >pre-commit; chmod +x pre-commit");
        let flow = || workflow! { <Sh run="echo edit >>a.txt; touch new" /><Commit message="Work" all={all} /> };
        assert!(project.run(flow()).await.to_string().contains("pre-commit"));
        assert_eq!(project.sh("git diff --cached --name-only"), "mine");

        project.sh("rm .git/hooks/pre-commit");
        project.completes(flow()).await;
        assert_eq!(project.sh("git status --porcelain"), status);
    }
}

#[tokio::test]
async fn all_keeps_what_the_user_stages_while_a_hook_runs_and_stages_what_the_hook_does() {
    let project = &Project::new().await;
    let hook = "#!/bin/sh\ntouch mine tidy; git add tidy; env -u GIT_INDEX_FILE git add mine";
    project.sh(&format!("mkdir -p .git/hooks; echo '{hook}' >.git/hooks/pre-commit"));
    project.sh("chmod +x .git/hooks/pre-commit; touch empty; git add --intent-to-add empty");
    project.completes(workflow! { <Commit message="Work" all /> }).await;
    assert_eq!(project.sh(COMMITTED), "A\tempty\nA\ttidy");
    assert_eq!(project.sh("git status --porcelain"), "A  mine");
}

#[tokio::test]
async fn what_was_ignored_or_untracked_at_the_start_is_named_and_only_all_takes_it() {
    let project = &Project::new().await;
    project.sh("echo key >my.env; echo plan >notes");
    commit_after(project, "rm .gitignore; echo done >>notes").await;
    assert_eq!(project.sh(COMMITTED), "D\t.gitignore");
    let summary = project.summary.lock().concat();
    assert!(summary.contains("\"my.env\"") && summary.contains("\"notes\""), "{summary}");
    assert!(!summary.contains("`all`"), "{summary}");
    project.run_as("second", workflow! { <Commit message="All" all /> }).await;
    assert_eq!(project.sh(COMMITTED), "A\tmy.env\nA\tnotes");
}

#[tokio::test]
async fn a_file_that_both_edited_gives_only_the_runs_lines_through_the_users_filters() {
    let project = &Project::new().await;
    project.sh("echo 'n text eol=crlf' >.gitattributes; seq 9 >n; git add .; git commit -qm N");
    project.sh(r"printf '%s\r\n' mine 2 3 4 5 6 7 8 9 >n; git add n");
    let flow = workflow! {
        for line in ["first", "second"] {
            <Sh run={format!(r"printf '{line}\r\n' >>n")} /><Commit message={line} />
        }
    };
    project.completes(flow).await;
    assert_eq!(project.sh("git show HEAD:n"), "1\n2\n3\n4\n5\n6\n7\n8\n9\nfirst\nsecond");
    assert_eq!(project.sh("git status --porcelain; git show :n | head -1"), "M  n\nmine");
}

#[tokio::test]
async fn edits_that_overlap_are_refused_until_the_user_has_committed_theirs() {
    let project = &Project::new().await;
    project.sh("echo mine >a.txt; git add a.txt");
    let outcome = commit_after(project, "echo run >a.txt").await.to_string();
    assert!(outcome.contains("uncommitted edits to \"a.txt\""), "{outcome}");
    project.sh("git commit -qm Mine");
    commit_after(project, "echo run >a.txt").await;
    assert_eq!(project.log(), "Start, Mine, Work");
}

#[tokio::test]
async fn the_users_branch_merge_or_rebase_is_refused() {
    for (mine, words, back) in [
        ("git switch -qc mine", "is now on `mine`", "git switch -q main"),
        ("git switch -q --detach", "is now on a detached HEAD", "git switch -q main"),
        ("git merge -q --no-ff --no-commit side", "a merge that", "git merge --abort"),
        ("git rebase -q -x false --root || true", "a rebase that", "git rebase --abort"),
    ] {
        let project = &Project::new().await;
        project.sh("git switch -qc side; touch s; git add s; git commit -qm S; git switch -q main");
        let work = "touch new; test -e ../go";
        commit_after(project, work).await;
        project.sh(&format!("touch ../go; {mine}"));
        let outcome = commit_after(project, work).await.to_string();
        assert!(outcome.contains(words), "{outcome}");
        project.sh(back);
        commit_after(project, work).await;
        assert_eq!(project.sh(COMMITTED), "A\tnew");
    }
}

#[tokio::test]
async fn the_workflows_own_branch_and_merge_are_committed() {
    let work = "git switch -qc own; git merge -q --no-ff --no-commit side";
    for is_task in [false, true] {
        let project = &Project::new().await;
        project.sh("git switch -qc side; touch s; git add s; git commit -qm S; git switch -q main");
        project.sh("touch notes");
        let flow = workflow! {
            if is_task { <Task run={|| drop(project.sh(work))} /> } else { <Sh run={work} /> }
            <Commit message="Merged" />
        };
        project.completes(flow).await;
        assert_eq!(
            project.sh("git log -1 --format=%s own^2; git status --porcelain"),
            "S\n?? notes"
        );
    }
}

#[tokio::test]
async fn of_what_the_user_did_while_the_run_was_stopped_new_files_are_left_out_and_named() {
    let mut project = Project::new().await;
    project.db = Db::open(project.sandbox.dir().join("run.db")).await.unwrap();
    let project = &project;
    let work = "touch new; test -e key";
    commit_after(project, work).await;
    project.sh("touch key; echo mended >a.txt");
    commit_after(project, work).await;
    assert_eq!(project.sh(COMMITTED), "M\ta.txt\nA\tnew");
    assert!(project.summary.lock().concat().contains("\"key\""));
}

#[tokio::test]
async fn without_a_checkpoint_from_before_the_work_it_refuses_to_guess() {
    let project = &Project::new().await;
    let flow =
        || workflow! { <Task run={|| drop(project.sh("touch new"))} /><Commit message="W" /> };
    let off = || Agents::new().dir(project.sandbox.dir()).checkpoints(false).runner();
    let error = off().db(project.db.with_execution("first")).run(flow()).await.unwrap_err();
    assert!(error.to_string().contains("give it `all`"), "{error}");
    project.fails(flow(), "give it `all`").await;
    assert_eq!(project.log(), "Start");
}

#[tokio::test]
async fn a_diff_shows_the_executions_change_bounded_and_redacted() {
    let project = &Project::new().await;
    project.sh("echo mine >notes");
    let agents = Agents::new().dir(project.sandbox.dir()).secret("open-sesame-1").unwrap();
    let flow = workflow! {
        let none = <Diff />;
        <Sh run="seq 99999 >big; echo open-sesame-1 >z; printf 'line-one-1\\nline-two-2\\n' >pem" />
        let diff = <Diff />;
        assert_eq!(none, "");
        assert!(diff.contains("+[redacted]") && diff.ends_with("[a/big b/big]\n"), "{diff}");
        assert!(diff.len() < 110_000 && !diff.contains("notes") && !diff.contains("line-one"));
    };
    agents.secret("line-one-1\nline-two-2").unwrap().runner().run(flow).await.unwrap();
}

#[tokio::test]
async fn a_diff_in_a_worktree_shows_its_own_change_committed_or_not() {
    let project = &Project::new().await;
    let flow = workflow! {
        <Worktree branch="w">
            <Sh run="echo one >a.txt" /><Commit message="One" /><Sh run="echo two >new" />
            <Task run={|| drop(project.sh("echo others >b.txt; git commit -qam Others"))} />
            <smithers::Try><Merge check="false" /></smithers::Try>
            let diff = <Diff />;
            assert!(diff.contains("+one") && diff.contains("+two") && !diff.contains("others"));
        </Worktree>
    };
    project.completes(flow).await;
}

#[tokio::test]
async fn all_is_not_suggested_for_an_ignored_file_that_a_step_added_by_force() {
    let project = &Project::new().await;
    project.sh("echo key >my.env");
    commit_after(project, "git add -f my.env; touch new").await;
    assert_eq!(project.sh(COMMITTED), "A\tnew");
    let summary = project.summary.lock().concat();
    assert!(summary.contains("\"my.env\", which git ignored"), "{summary}");
    assert!(summary.contains("unstage") && !summary.contains("`all`"), "{summary}");
}
