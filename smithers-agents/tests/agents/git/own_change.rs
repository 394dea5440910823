//! What lands is the worktree's own change, whatever was done to its history or the target's.

use smithers::{Try, create_signal, workflow};
use smithers_agents::git::{Commit, Conflict, Diff, Merge, Worktree};

use super::merge::meanwhile;
use super::{Project, Sh};

/// Others add a file, delete one, and change the first line of one whose last is the worktree's.
const OTHERS: &str = "echo others >others.txt; rm b.txt; sed -i 1s/.*/others/ shared";
const OWN: &str = "echo own >own.txt; sed -i 9s/.*/own/ shared";
const COMMIT: &str = "git add -A; git commit -qm Own";
const STATE: &str = "echo $(ls) $(cat shared)";
const BOTH: &str = "a.txt others.txt own.txt shared others 2 3 4 5 6 7 8 own";

async fn project() -> Project {
    let project = Project::new().await;
    project.sh("seq 9 >shared; git add .; git commit -q --amend --no-edit");
    project
}

/// Runs `command` in the user's directory, from inside a worktree.
fn at_home(command: &str) -> String {
    format!("(cd \"$(git rev-parse --git-common-dir)/..\" && {command})")
}

async fn land(project: &Project, agent: &str) {
    let script = format!("set -e; {agent}");
    let flow = workflow! { <Worktree branch="w"><Sh run={script} /><Merge /></Worktree> };
    assert_eq!(project.run(flow).await.to_string(), "completed", "{agent}");
}

#[tokio::test]
#[ignore = "slow"]
async fn nothing_that_others_landed_meanwhile_is_undone() {
    for history in [
        "git reset -q --soft main; git commit -qm Squashed",
        "git reset -q main",
        "git merge -q -s ours main",
        "git merge -q main; git reset -q --hard ORIG_HEAD",
        "git rebase -q main; git reset -q --soft main~",
        "git merge -q --squash main",
        "git checkout -q --orphan alone; git commit -qm Alone",
    ] {
        let project = project().await;
        land(&project, &format!("{OWN}; {COMMIT}; {}; {history}", meanwhile(OTHERS))).await;
        assert_eq!(project.sh(STATE), BOTH, "{history}");
    }
}

#[tokio::test]
async fn what_the_worktree_removes_stays_removed_though_the_commit_that_added_it_was_rewritten() {
    let reword = "git commit -q --amend -m Reworded";
    let edit = "sed -i 1s/.*/others/ shared; git commit -qa --amend -m Edited";
    for (rewrite, first_line) in [(reword, "1"), (edit, "others")] {
        for is_root in [true, false] {
            let project = project().await;
            project.sh("echo added >added.txt; sed -i '5a added' shared; git add .");
            project.sh(if is_root { "git commit -q --amend -m Add" } else { "git commit -qm Add" });
            let remove = "rm added.txt; sed -i /added/d shared";
            land(&project, &format!("{}; git reset -q --hard main; {remove}", at_home(rewrite)))
                .await;
            let expected = format!("a.txt b.txt shared {first_line} 2 3 4 5 6 7 8 9");
            assert_eq!(project.sh(STATE), expected, "{rewrite}, {is_root}");
        }
    }
}

#[tokio::test]
async fn going_back_before_the_base_undoes_nothing() {
    for reset in ["--hard", "--soft"] {
        let project = project().await;
        project.sh(&format!("{OTHERS}; git add -A; git commit -qm Others"));
        land(&project, &format!("git reset -q {reset} HEAD~; {OWN}; {COMMIT}")).await;
        assert_eq!(project.sh(STATE), BOTH, "{reset}");
    }
}

#[tokio::test]
async fn others_work_that_the_agent_took_in_and_then_changed_is_its_own_change() {
    for (history, edit, expected) in [
        ("git merge -q main", "rm others.txt", "gone"),
        ("git rebase -q main", "echo mine >others.txt", "mine"),
        ("git reset -q --hard main", "echo more >>others.txt", "others\nmore"),
    ] {
        let project = project().await;
        land(&project, &format!("{OWN}; {COMMIT}; {}; {history}; {edit}", meanwhile(OTHERS))).await;
        assert_eq!(project.sh("cat others.txt 2>/dev/null || echo gone"), expected, "{history}");
    }
}

#[tokio::test]
async fn where_the_files_cannot_tell_it_is_a_conflict_and_one_repair_ends_it() {
    let project = project().await;
    let agent = format!("echo w >a.txt; {}; git reset -q --soft main", meanwhile("echo o >a.txt"));
    let conflict = create_signal(None);
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run={format!("{agent}; {COMMIT}")} />
                let first = <Try><Merge /></Try>;
                conflict.set(first.as_ref().unwrap_err().cause::<Conflict>());
                <Sh run="grep '<<<<<<<' a.txt && echo both >a.txt" />
                <Merge />
            </Worktree>
        })
        .await;
    assert_eq!(conflict.get().unwrap().files, ["a.txt"]);
    assert_eq!(
        (project.log(), project.sh("cat a.txt")),
        ("Start, Meanwhile, Own".into(), "both".into())
    );
}

const SECRET: &str = "echo secret >key; sed -i 1s/.*/secret/ shared";
const WITHOUT_SECRET: &str = "a.txt b.txt own.txt shared 1 2 3 4 5 6 7 8 own";

#[tokio::test]
async fn what_the_user_removed_from_the_base_does_not_come_back() {
    let remove = at_home("git reset -q --hard HEAD~ && git commit -q --allow-empty -m Later");
    for history in [
        "true",
        "git rebase -q main",
        "git merge -q main",
        "git reset -q --soft main; git commit -qm Own",
    ] {
        let project = project().await;
        project.sh(&format!("{SECRET}; git add -A; git commit -qm Secret"));
        land(&project, &format!("{OWN}; {COMMIT}; {remove}; {history}")).await;
        assert_eq!(project.sh(STATE), WITHOUT_SECRET, "{history}");
        assert_eq!(project.log(), "Start, Later, Own", "{history}");
    }
}

#[tokio::test]
async fn nor_does_what_the_agent_took_from_the_target_before_it_was_removed() {
    for (history, removal) in [
        ("git rebase -q main", "git reset -q --hard HEAD~"),
        ("git merge -q --squash main", "git revert --no-edit HEAD"),
        ("git cherry-pick main", "git reset -q --hard HEAD~"),
    ] {
        let project = project().await;
        let (add, remove) = (meanwhile(SECRET), at_home(removal));
        land(&project, &format!("{OWN}; {COMMIT}; {add}; {history}; {remove}")).await;
        assert_eq!(project.sh(STATE), WITHOUT_SECRET, "{history}");
    }
}

#[tokio::test]
async fn a_base_that_was_pruned_is_refused_and_the_work_is_kept() {
    let project = project().await;
    project.sh(&format!("{SECRET}; git add -A; git commit -qm Secret"));
    let purge = at_home("git reset -q --hard HEAD~ && git update-ref refs/heads/w HEAD");
    let agent = format!("{OWN}; {purge}; git reflog expire --expire=now --all; git prune");
    let flow = workflow! { <Worktree branch="w"><Sh run={agent} /><Merge /></Worktree> };
    project.fails(flow, "has been pruned").await;
    assert_eq!(project.log(), "Start");
    assert!(project.worktree("w").join("own.txt").exists());
}

#[tokio::test]
async fn another_target_gets_none_of_the_bases_commits() {
    let project = project().await;
    project.sh(&format!("git branch release; {OTHERS}; git add -A; git commit -qm Others"));
    let flow =
        workflow! { <Worktree branch="w"><Sh run={OWN} /><Merge into="release" /></Worktree> };
    project.completes(flow).await;
    assert_eq!(project.sh(&format!("git switch -q release; {STATE}")), WITHOUT_SECRET);
}

#[tokio::test]
async fn work_on_a_branch_of_the_agents_own_lands() {
    for switch in ["git switch -qc own", "git switch -q --detach"] {
        let project = project().await;
        project
            .completes(workflow! {
                <Worktree branch="w">
                    <Sh run={format!("{switch}; {OWN}; {COMMIT}; touch loose")} /><Merge />
                </Worktree>
            })
            .await;
        assert_eq!(project.sh("cat own.txt loose; git worktree list | wc -l"), "own\n1");
    }
}

#[tokio::test]
async fn commits_that_the_agent_walked_away_from_are_set_aside() {
    let project = project().await;
    land(&project, &format!("touch first; {COMMIT}; git switch -qc second main; touch second"))
        .await;
    assert_eq!(project.sh("git ls-files first second"), "second");
    let summary = project.summary.lock().concat();
    project.sh(&format!("git cat-file -e {}:first", summary.rsplit(' ').next().unwrap()));
}

#[tokio::test]
async fn a_rebase_that_the_agent_left_half_done_fails_for_repair() {
    let project = project().await;
    let agent = format!("{OWN}; {COMMIT}; git rebase -q -x false --root || true");
    let flow = workflow! { <Worktree branch="w"><Sh run={agent} /><Merge /></Worktree> };
    let outcome = project.run(flow).await;
    assert!(outcome.to_string().contains("a rebase is under way"), "{outcome}");
    assert!(smithers_agents::git::needs_repair(outcome.failure().unwrap()));
}

#[tokio::test]
async fn keep_commits_lands_each_with_its_author_on_a_target_that_moved_or_was_rewritten() {
    for (target, log) in [
        (meanwhile(OTHERS), "Start, Meanwhile, One, Two, Rest"),
        (
            at_home(&format!("{OTHERS}; git add -A; git commit -q --amend -m New")),
            "New, One, Two, Rest",
        ),
    ] {
        let project = project().await;
        project
            .completes(workflow! {
                <Worktree branch="w">
                    <Sh run="sed -i 9s/.*/own/ shared; git commit -qam One --author 'Agent <a@example.com>'" />
                    <Sh run="echo draft >own.txt" /><Commit message="Two" />
                    <Sh run={format!("echo own >own.txt; {target}")} />
                    <Merge keep_commits message="Rest" check="grep own own.txt" />
                </Worktree>
            })
            .await;
        assert_eq!((project.log().as_str(), project.sh(STATE).as_str()), (log, BOTH));
        assert_eq!(project.sh("git show --format=%an --name-only HEAD~2"), "Agent\n\nshared");
        assert_eq!(project.sh("git show HEAD~:own.txt"), "draft");
        project.assert_tidy();
    }
}

#[tokio::test]
async fn keep_commits_lands_no_commit_that_undoes_others_work() {
    let project = project().await;
    let agent =
        format!("{OWN}; {}; git reset -q --soft main; {COMMIT}; touch more", meanwhile(OTHERS));
    let flow =
        workflow! { <Worktree branch="w"><Sh run={agent} /><Merge keep_commits /></Worktree> };
    project.completes(flow).await;
    assert_eq!(project.log(), "Start, Meanwhile, Own");
    assert_eq!(project.sh("git show --format= --name-status"), "A\tmore\nA\town.txt\nM\tshared");
}

#[tokio::test]
async fn a_merge_with_nothing_to_land_says_so_in_the_summary_until_one_lands() {
    let project = project().await;
    project
        .completes(workflow! {
            <Worktree branch="idle"><Sh run="true" /><Merge /></Worktree>
            <Worktree branch="late"><Merge /><Sh run={OWN} /><Merge /></Worktree>
        })
        .await;
    assert_eq!(*project.summary.lock(), ["`idle` had nothing to land"]);
}

#[tokio::test]
async fn a_diff_shows_the_same_change_that_would_land() {
    let project = project().await;
    let agent = format!("{OWN}; {}; git reset -q --soft main; {COMMIT}", meanwhile(OTHERS));
    let flow = workflow! {
        <Worktree branch="w">
            <Sh run={agent} />
            let diff = <Diff />;
            assert!(diff.contains("+own") && !diff.contains("others") && !diff.contains("b.txt"), "{diff}");
        </Worktree>
    };
    project.completes(flow).await;
}
