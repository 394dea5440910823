//! `<Merge>`.

use std::collections::BTreeSet;

use smithers::{Try, Workflow, component, create_signal, workflow};
use smithers_agents::git::{CheckFailed, Commit, Conflict, Merge, Worktree};
use smithers_checkpoints::Change;

use super::{Project, Sh};

/// Commits to `main` in the user's directory, from inside a worktree.
pub(super) fn meanwhile(change: &str) -> String {
    format!(
        "(cd \"$(git rev-parse --git-common-dir)/..\" && {change} && git add -A && git commit -qm Meanwhile)"
    )
}

#[tokio::test]
async fn committed_and_uncommitted_work_lands_as_one_commit_beside_the_users_changes() {
    let project = Project::new().await;
    project.sh("echo staged >b.txt; git add b.txt; echo mine >>b.txt; touch notes; git tag main");
    let ids = create_signal((None, None));
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run="echo 1 >1.txt" /><Commit message="Add one" /><Sh run="rm a.txt" />
                let first = <Merge check="test -e 1.txt" />;
                let second = <Merge />;
                ids.set((first.clone(), second.clone()));
            </Worktree>
        })
        .await;
    assert_eq!(ids.get(), (Some(project.sh("git rev-parse HEAD")), None));
    assert_eq!(project.log(), "Start, Add one");
    assert_eq!(
        project.sh("git status --porcelain; cat b.txt; ls"),
        "MM b.txt\n?? notes\nstaged\nmine\n1.txt\nb.txt\nnotes"
    );
    project.sh("git tag -d main; git reset -q --hard; rm notes");
    assert_eq!(
        std::mem::take(&mut *project.summary.lock()),
        [
            r#"the worktree lacks your uncommitted changes to "b.txt", "notes""#,
            "`w` had nothing to land"
        ]
    );
    project.assert_tidy();
}

#[tokio::test]
#[ignore = "slow"]
async fn nothing_of_the_users_is_overwritten() {
    for (mine, words) in [
        ("echo mine >a.txt", "\"a.txt\""),
        ("rm a.txt", "\"a.txt\""),
        ("mkdir new; echo mine >new/file", "\"new/file\""),
        ("echo mine >x.env", "\"x.env\""),
        ("echo new >>.git/info/exclude; echo mine >new", "\"new\""),
        ("git update-index --assume-unchanged a.txt; echo mine >a.txt", "a.txt"),
        ("git rev-parse HEAD >.git/MERGE_HEAD", "is under way"),
        ("GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD", "is being rebased"),
        ("touch .git/index.lock", "index.lock` exists"),
    ] {
        let project = Project::new().await;
        let flow = |user: String| {
            workflow! {
                <Worktree branch="w">
                    <Sh run="echo w >a.txt; mkdir new; echo w >new/file; echo w >x.env; git add -f x.env new" />
                    <Sh run={user} />
                    <Merge />
                </Worktree>
            }
        };
        let state = "GIT_OPTIONAL_LOCKS=0 git status --porcelain --ignored; grep -r . --exclude-dir=.git | sort";
        let user =
            format!("cd '{}'; {mine}; ({state}) >../before", project.sandbox.dir().display());
        project.fails(flow(user.clone()), words).await;
        assert_eq!(project.sh(state), project.sh("cat ../before"), "{mine}");
        assert_eq!(project.log(), "Start");

        project.sh("rm -f .git/index.lock; git rebase --abort; git update-index --no-assume-unchanged a.txt; git reset -q --hard; git clean -fdxq");
        project.completes(flow(user)).await;
        assert_eq!(project.log(), "Start, Land w");
    }
}

#[tokio::test]
async fn a_conflict_is_concluded_only_when_its_markers_are_gone() {
    let project = Project::new().await;
    let seen = create_signal(Vec::new());
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run={format!("echo w >a.txt; {}", meanwhile("echo main >a.txt"))} />
                for repair in ["true", "grep '<<<<<<<' a.txt", "git commit -qam Careless", "printf 'w\\n=======\\nmain\\n' >a.txt", "echo both >a.txt"] {
                    <Sh run={repair} />
                    let merged = <Try><Merge message="Both" /></Try>;
                    seen.update(|seen| seen.push(merged.clone().err().and_then(|failure| failure.cause::<Conflict>())));
                }
            </Worktree>
        })
        .await;
    let conflict = || Some(Conflict { files: vec!["a.txt".into()] });
    assert_eq!(seen.get(), [conflict(), conflict(), conflict(), conflict(), None]);
    assert_eq!(
        (project.log().as_str(), project.sh("cat a.txt").as_str()),
        ("Start, Meanwhile, Both", "both")
    );
    project.assert_tidy();
}

#[tokio::test]
async fn a_conflict_without_markers_is_concluded_only_when_someone_has_decided() {
    for (ours, theirs, decision, landed) in [
        ("echo w >a.txt", "rm a.txt", "git add a.txt", "w"),
        ("rm a.txt", "echo main >a.txt", "rm a.txt", "gone"),
        (r"printf 'w\0' >a.txt", r"printf 'main\0' >a.txt", "echo both >a.txt", "both"),
    ] {
        let (project, seen) = (Project::new().await, create_signal(Vec::new()));
        project
            .completes(workflow! {
                <Worktree branch="w">
                    <Sh run={format!("{ours}; {}", meanwhile(theirs))} />
                    for repair in ["true", "echo elsewhere >b.txt", decision] {
                        <Sh run={repair} />
                        let merged = <Try><Merge /></Try>;
                        seen.update(|seen| seen.push(merged.clone().err().and_then(|failure| failure.cause::<Conflict>())));
                    }
                </Worktree>
            })
            .await;
        let conflict = || Some(Conflict { files: vec!["a.txt".into()] });
        assert_eq!(seen.get(), [conflict(), conflict(), None], "{ours}");
        assert_eq!(project.sh("cat a.txt 2>/dev/null || echo gone"), landed);
    }
}

#[tokio::test]
async fn a_conflict_that_failed_the_run_can_be_resolved_by_hand() {
    let project = Project::new().await;
    let flow = || {
        workflow! {
            <Worktree branch="w">
                <Sh run={format!("echo w >a.txt; {}", meanwhile("echo main >a.txt"))} /><Merge />
            </Worktree>
        }
    };
    project.fails(flow(), "conflicts in \"a.txt\"").await;
    std::fs::write(project.worktree("w").join("a.txt"), "by hand").unwrap();
    project.completes(flow()).await;
    assert_eq!(project.sh("cat a.txt"), "by hand");
}

#[component]
fn Edit(file: String, text: String) -> Workflow {
    workflow! { <Sh run={format!("echo {text} >{file}")} /> }
}

#[tokio::test]
async fn a_ticket_that_needs_two_others_sees_both_or_is_blocked_by_their_conflict() {
    for (second_file, log, branches) in [
        ("b.txt", "Start, Land one, Land two, Land three", "main"),
        ("a.txt", "Start, Land one", "main\ntwo"),
    ] {
        let project = Project::new().await;
        let (landed, started) = (create_signal(BTreeSet::new()), create_signal(false));
        let outcome = project
            .run(workflow! {
                <Parallel keep_going>
                    <Worktree branch="one">
                        <Edit file="a.txt" text="1" /><smithers::Wait until={started} /><Merge />
                        landed.update(|all| _ = all.insert(1));
                    </Worktree>
                    <Worktree branch="two">
                        started.set(true);
                        <Edit file={second_file} text="2" />
                        <smithers::Wait until={|| landed.get().contains(&1)} /><Merge />
                        landed.update(|all| _ = all.insert(2));
                    </Worktree>
                    if landed.get().len() == 2 {
                        <Worktree branch="three"><Sh run="grep 1 a.txt && grep 2 b.txt >c.txt" /><Merge /></Worktree>
                    }
                </Parallel>
            })
            .await;
        assert_eq!(outcome.failure().is_some(), second_file == "a.txt", "{outcome}");
        assert_eq!(project.log(), log);
        assert_eq!(project.sh("git branch --format='%(refname:short)'"), branches);
    }
}

#[tokio::test]
async fn the_check_sees_the_combined_files_and_its_own_changes_do_not_land() {
    let project = Project::new().await;
    let check = "echo x >>b.txt; touch junk; echo checked; ! test -e 1.txt -a -e 2.txt";
    let output = create_signal(String::new());
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run={format!("touch 1.txt; {}", meanwhile("touch 2.txt"))} />
                let failed = <Try><Merge check={check} /></Try>;
                output.set(failed.as_ref().unwrap_err().cause::<CheckFailed>().unwrap().output);
                <Sh run="test $(git rev-list --count main) = 2 && mv 1.txt 3.txt" />
                <Merge check={check} />
            </Worktree>
        })
        .await;
    assert_eq!(output.get(), "checked\n");
    assert_eq!(project.sh("ls; cat b.txt"), "2.txt\n3.txt\na.txt\nb.txt\nb");
    assert_eq!(project.sh("git show refs/smithers/set-aside:b.txt"), "b\nx");
    project.assert_tidy();
}

#[tokio::test]
async fn a_target_that_moves_during_the_check_is_checked_again() {
    let project = Project::new().await;
    let check = format!("test -e moved || {}", meanwhile("touch moved"));
    project.completes(workflow! { <Worktree branch="w"><Sh run="touch w" /><Merge check={check} /></Worktree> }).await;
    assert_eq!(project.log(), "Start, Meanwhile, Land w");

    let check = meanwhile("echo x >>moved");
    let flow =
        workflow! { <Worktree branch="w"><Sh run="touch v" /><Merge check={check} /></Worktree> };
    project.fails(flow, "moved during each of 5 checks").await;
}

#[tokio::test]
async fn merges_take_turns_across_branches_and_executions() {
    let project = Project::new().await;
    let turn = project.sandbox.path("turn");
    let flow = |prefix: &'static str| {
        let check = format!("mkdir '{0}' && sleep 0.05 && rmdir '{0}'", turn.display());
        workflow! {
            <Parallel>
                for n in 0..3 {
                    <Worktree branch={format!("{prefix}{n}")}>
                        <Sh run={format!("touch {prefix}{n}")} /><Merge check={check} />
                    </Worktree>
                }
            </Parallel>
        }
    };
    let (x, y) = tokio::join!(project.run_as("x", flow("x")), project.run_as("y", flow("y")));
    assert_eq!(format!("{x} {y}"), "completed completed");
    assert_eq!(project.sh("git rev-list --count main; echo x? y?"), "7\nx0 x1 x2 y0 y1 y2");
    project.assert_tidy();
}

#[tokio::test]
async fn a_nested_worktree_lands_on_the_one_around_it() {
    let project = Project::new().await;
    project
        .completes(workflow! {
            <Worktree branch="epic">
                <Worktree branch="part"><Sh run="touch part" /><Merge message="Part" /></Worktree>
                <Sh run="test -e part && test $(git rev-list --count main) = 1" />
                <Merge />
            </Worktree>
        })
        .await;
    assert_eq!(project.log(), "Start, Part");
    project.assert_tidy();
}

#[tokio::test]
async fn other_hooks_and_settings_change_nothing() {
    let project = Project::new().await;
    project.sh("for hook in post-checkout post-merge post-index-change pre-merge-commit reference-transaction; do
            printf '#!/bin/sh\\nexit 1' >.git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        for pair in log.showSignature=true merge.ff=only merge.verifySignatures=true \
            merge.autoStash=true pull.twohead=ours status.showUntrackedFiles=no color.ui=always \
            core.editor=false branch.autoSetupMerge=always i18n.commitEncoding=latin1; do
            git config ${pair%=*} ${pair#*=}
        done");
    project
        .completes(workflow! {
            <Worktree branch="late"><Sh run="touch late" /></Worktree>
            <Worktree branch="early"><Sh run="touch early" /><Merge /></Worktree>
            <Worktree branch="late"><Commit message="Café" /><Merge /></Worktree>
        })
        .await;
    project.sh("git config --unset i18n.commitEncoding; test -e early -a -e late");
    assert_eq!(project.log(), "Start, Land early, Café");
}

#[tokio::test]
async fn what_lands_in_the_users_checkout_is_recorded_without_their_edits_during_the_check() {
    let project = Project::new().await;
    let home = project.sandbox.dir().canonicalize().unwrap();
    let check = format!("echo mine >'{}/notes'", home.display());
    let flow = workflow! {
        <Worktree branch="w"><Sh run="echo new >a.txt" /><Merge check={check} /></Worktree>
    };
    project.completes(flow).await;

    let mut changes = Change::all(&project.db.with_execution("first")).await.unwrap();
    changes.retain(|change| change.dir == home && change.path == "Worktree/Merge");
    let [Change { before, after: Some(after), .. }] = &changes[..] else { panic!("{changes:?}") };
    assert_eq!(after.head, Some(project.sh("git rev-parse HEAD")));
    // With no filter, the store and the repository give the same files the same tree.
    assert_eq!(after.tree, project.sh("git add -A; git write-tree"));
    assert_eq!(before.tree, project.sh("git checkout -q HEAD~ a.txt; git write-tree"));
}

#[tokio::test]
async fn a_file_that_the_user_has_only_touched_does_not_stop_a_merge() {
    let project = Project::new().await;
    let touch = format!("touch -t 200001010000 {:?}", project.sandbox.path("project/a.txt"));
    let flow = workflow! {
        <Worktree branch="w"><Sh run="echo w >a.txt" /><Merge check={&touch} /></Worktree>
    };
    project.completes(flow).await;
    assert_eq!(project.sh("cat a.txt"), "w");
    project.assert_tidy();
}

#[tokio::test]
async fn branches_that_git_has_packed_are_found() {
    let project = Project::new().await;
    project.sh("git branch taken; git pack-refs --all");
    let land = |branch: &'static str| {
        workflow! {
            <Worktree branch={branch}><Sh run="echo w >a.txt; git pack-refs --all" /><Merge /></Worktree>
        }
    };
    let refused = project.run_as("other", land("taken")).await.to_string();
    assert!(refused.contains("the branch `taken` already exists"), "{refused}");
    project.completes(land("w")).await;
    assert_eq!(project.log(), "Start, Land w");
}
