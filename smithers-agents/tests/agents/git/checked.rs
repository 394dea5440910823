//! A check sees only what will land, and what would be broken in a clone does not land.

use smithers::{Failure, Try, create_signal, workflow};
use smithers_agents::git::{
    CannotLand, CheckFailed, Commit, Conflict, Diff, Merge, Worktree, needs_repair,
};

use super::merge::meanwhile;
use super::{Project, Sh};
use crate::eventually;

/// Merges after `work`, which must fail for repair, and again after `repair`. Gives the failure.
pub(super) async fn repaired(project: &Project, work: &str, check: &str, repair: &str) -> Failure {
    let failure = create_signal(None);
    let before = project.log();
    project
        .completes(workflow! {
            <Worktree branch="w">
                <Sh run={format!("set -e; {work}")} />
                let first = <Try only={needs_repair}><Merge check={check} /></Try>;
                failure.set(first.clone().err());
                assert_eq!(project.log(), before, "{work}");
                <Sh run={format!("set -e; {repair}")} />
                <Merge check={check} />
            </Worktree>
        })
        .await;
    failure.get().unwrap()
}

#[tokio::test]
async fn a_check_that_needs_an_ignored_file_fails_and_names_it_with_its_rule() {
    for folder in ["lib", "build"] {
        let project = Project::new().await;
        project.sh(&format!("echo {folder}/ >>.gitignore; git commit -qam Ignore"));
        let file = format!("src/{folder}/util.sh");
        let work = format!("mkdir -p src/{folder}; echo true >{file}; touch src/main.sh");
        let failure =
            repaired(&project, &work, &format!("sh {file}"), &format!("git add -f {file}")).await;
        let named = format!("\"{file}\", ignored by \".gitignore:2:{folder}/\"");
        assert!(failure.message().contains(&named), "{failure}");
        assert_eq!(project.sh(&format!("cat {file}")), "true");
    }
}

#[tokio::test]
async fn so_does_one_that_needs_an_empty_folder() {
    let project = Project::new().await;
    let failure = repaired(&project, "mkdir logs", "test -d logs", "touch logs/.keep").await;
    assert_eq!(failure.cause::<CheckFailed>().unwrap().ignored[0].path, "logs/");
}

#[tokio::test]
async fn ignored_files_are_back_after_a_kill_during_the_check() {
    let project = Project::new().await;
    let [started, go] = ["started", "go"].map(|name| project.sandbox.path(name));
    let check = &format!(
        "test ! -e my.env && touch {started:?} && until test -e {go:?}; do sleep 0.02; done"
    );
    let flow = || {
        workflow! {
            <Worktree branch="w">
                <Sh run="echo mine >my.env; touch new" /><Merge check={check} />
                <Sh run="grep mine my.env" />
            </Worktree>
        }
    };
    tokio::select! {
        outcome = project.run(flow()) => panic!("the run ended before its kill: {outcome}"),
        () = eventually("the check", || started.exists()) => {}
    }
    project.sh("touch ../go");
    project.completes(flow()).await;
}

#[tokio::test]
async fn an_ignored_file_that_the_target_replaces_is_kept_and_named() {
    let project = Project::new().await;
    let work = format!(
        "echo mine >x.env; touch new; {}",
        meanwhile("echo theirs >x.env; git add -f x.env")
    );
    project
        .completes(workflow! { <Worktree branch="w"><Sh run={work} /><Merge /></Worktree> })
        .await;
    let summary = project.summary.lock().concat();
    let folder = summary.split('`').nth(1).unwrap();
    assert_eq!(project.sh(&format!("cat x.env '{folder}/x.env'")), "theirs\nmine");
}

#[tokio::test]
async fn an_edit_that_git_was_told_to_overlook_lands() {
    let project = Project::new().await;
    let work = "git update-index --assume-unchanged a.txt; git update-index --skip-worktree b.txt
                echo new >a.txt; echo new >b.txt";
    project
        .completes(workflow! { <Worktree branch="w"><Sh run={work} /><Merge /></Worktree> })
        .await;
    assert_eq!(project.sh("cat a.txt b.txt"), "new\nnew");
}

#[tokio::test]
async fn a_package_outside_a_sparse_checkouts_cone_is_checked_and_lands() {
    let project = Project::new().await;
    project.sh("mkdir in out; touch in/x out/x; git add .; git commit -qm Packages; git sparse-checkout set --cone in");
    let work = format!("mkdir new; echo new >new/x; {}", meanwhile("touch in/y"));
    let flow = workflow! {
        <Worktree branch="w"><Sh run={work} /><Merge check="grep new new/x && touch junk" /></Worktree>
    };
    project.completes(flow).await;
    assert_eq!(
        project.sh("echo $(git ls-tree -r --name-only main in new out)"),
        "in/x in/y new/x out/x"
    );
    project.assert_tidy();
}

const FILES_ALLOWED: &str = "git -c protocol.file.allow=always";

/// The submodule `lib` is at the first of its remote's two commits.
async fn with_submodule() -> Project {
    let project = Project::new().await;
    project.sh(&format!(
        "set -e; git init -q -b main ../lib; cd ../lib; git config user.name Test; git config user.email t@example.com
         for n in 1 2; do echo $n >code; git add .; git commit -qm $n; done
         cd ../project; {FILES_ALLOWED} submodule -q add \"$PWD/../lib\" lib; git -C lib checkout -q HEAD~
         git add .; git commit -qm Lib"
    ));
    project
}

#[tokio::test]
async fn work_inside_a_submodule_fails_by_name_and_is_kept() {
    let init = format!("{FILES_ALLOWED} submodule -q update --init");
    let commit = "git -C lib -c user.name=A -c user.email=a@example.com commit -qam Own";
    for (work, named) in [
        ("rm -rf lib; mkdir lib; echo own >lib/code".to_owned(), "lib/code"),
        (format!("{init}; echo own >lib/code"), "lib/code"),
        (format!("{init}; echo own >lib/code; {commit}"), "lib"),
    ] {
        let project = with_submodule().await;
        let flow = workflow! { <Worktree branch="w"><Sh run={work} /><Merge /></Worktree> };
        let outcome = project.run(flow).await;
        let cause = outcome.failure().and_then(|failure| failure.cause::<CannotLand>());
        assert_eq!(cause.map(|cause| cause.files), Some(vec![named.to_owned()]), "{outcome}");
        assert_eq!(project.log(), "Start, Lib");
        assert_eq!(
            std::fs::read_to_string(project.worktree("w").join("lib/code")).unwrap(),
            "own\n"
        );
    }
}

#[tokio::test]
async fn what_a_check_leaves_in_a_submodule_is_set_aside() {
    let project = with_submodule().await;
    let check = "echo left >lib/junk; echo more >>lib/code; test -e mended";
    repaired(&project, "touch new", check, "test $(cat lib/code) = 1; touch mended").await;
    let summary = project.summary.lock().clone();
    let folder = summary[0].split('`').nth(1).unwrap();
    assert_eq!(project.sh(&format!("cd '{folder}/lib'; cat junk code")), "left\n1\nmore");
    assert_eq!(project.log(), "Start, Lib, Land w");
    assert_eq!(project.sh("git branch --format='%(refname:short)'"), "main");
}

const PICKS: &str = "git switch -qc side; echo 1 >a.txt; git commit -qam One; echo 1 >b.txt
    git commit -qam Two; git switch -q w; echo 2 >a.txt; git commit -qam Own";

#[tokio::test]
async fn a_series_of_cherry_picks_that_is_half_done_fails_for_repair() {
    let work =
        format!("{PICKS}; ! git cherry-pick side~ side; echo 3 >a.txt; git commit -qam Mended");
    let project = Project::new().await;
    let failure = repaired(&project, &work, "true", "git cherry-pick --continue").await;
    assert!(failure.message().contains("cherry-picks or reverts is under way"), "{failure}");
    assert_eq!(project.sh("cat a.txt b.txt"), "3\n1");
}

#[tokio::test]
async fn the_summary_says_that_a_step_committed_straight_to_the_target() {
    let project = Project::new().await;
    let work = "git checkout -q --ignore-other-worktrees main; touch new; git add .; git commit -qm Straight";
    project
        .completes(workflow! { <Worktree branch="w"><Sh run={work} /><Merge /></Worktree> })
        .await;
    let summary = project.summary.lock().concat();
    let tip = project.sh("git rev-parse main");
    assert!(
        summary.contains(&format!("checked out `main` and moved it to {tip:.12}")),
        "{summary}"
    );
}

#[tokio::test]
async fn a_commit_that_a_hook_refuses_does_not_give_the_next_its_subject() {
    let project = Project::new().await;
    project.sh("mkdir -p .git/hooks; cd .git/hooks
         printf '#!/bin/sh\\n! head -1 \"$1\" | grep WIP\\n' >commit-msg; chmod +x commit-msg");
    let work = "for text in WIP Done; do echo $text >a.txt; git commit -qnam $text; done";
    let flow =
        workflow! { <Worktree branch="w"><Sh run={work} /><Merge keep_commits /></Worktree> };
    project.completes(flow).await;
    assert_eq!(project.sh("git log -1 --format=%B"), "Done\n\nWIP");
}

#[tokio::test]
async fn moving_a_submodule_to_a_published_commit_lands_and_a_stale_one_does_not_undo_that() {
    let init = format!("{FILES_ALLOWED} submodule -q update --init");
    let bump = format!(
        "{init}; git -C lib checkout -q $(git -C $(git config -f .gitmodules submodule.lib.url) rev-parse main)"
    );
    let project = with_submodule().await;
    project
        .completes(workflow! {
            <Worktree branch="stale"><Sh run={format!("{init}; touch new")} /></Worktree>
            <Worktree branch="bump"><Sh run={bump} /><Merge /></Worktree>
            <Worktree branch="stale"><Sh run="git merge -q main" /><Merge /></Worktree>
        })
        .await;
    assert_eq!(project.log(), "Start, Lib, Land bump, Land stale");
    assert_eq!(project.sh("git rev-parse main:lib"), project.sh("git -C ../lib rev-parse main"));
}

#[tokio::test]
async fn conflict_markers_that_the_agent_made_itself_do_not_land() {
    let project = Project::new().await;
    let work = "echo 1 >a.txt; git stash -q; echo 2 >a.txt; git commit -qam Two; ! git stash pop; git commit -qam Careless";
    let failure = repaired(&project, work, "true", "echo 3 >a.txt").await;
    assert_eq!(failure.cause::<Conflict>().unwrap().files, ["a.txt"]);
    assert!(failure.message().starts_with("there are conflict markers"), "{failure}");
}

#[tokio::test]
async fn text_that_only_looks_like_markers_lands() {
    let project = Project::new().await;
    let sample = r"printf '<<<<<<< a\n=======\n>>>>>>> b\n'";
    project.sh(&format!("{sample} | tee kept >moved; git add .; git commit -qm Samples"));
    let work = format!(
        "echo more >>kept; mv moved renamed; printf 'Heading\\n=======\\n' >doc.rst
         ({sample}; {sample}) >fixture; echo 'fixture conflict-marker-size=20' >.gitattributes"
    );
    project
        .completes(workflow! { <Worktree branch="w"><Sh run={work} /><Merge /></Worktree> })
        .await;
}

#[tokio::test]
async fn a_link_that_points_out_of_the_repository_fails_by_name() {
    for destination in [
        "$(git rev-parse --git-common-dir)/../node_modules",
        "../elsewhere",
        "$PWD/a.txt",
        "here/..",
    ] {
        let project = Project::new().await;
        project.sh("echo node_modules/ >>.gitignore; git commit -qam Ignore; mkdir node_modules");
        let work = format!("ln -s . here; ln -s {destination} node_modules");
        let failure = repaired(&project, &work, "true", "rm node_modules").await;
        assert_eq!(failure.cause::<CannotLand>().unwrap().files, ["node_modules"], "{destination}");
        project.sh("test -L here -a -d node_modules -a ! -L node_modules");
    }
}

#[tokio::test]
async fn a_copied_file_is_in_the_checks_view_and_in_no_commit_or_diff() {
    for work in [
        "git add -f my.env; git commit -qm Forced; touch new; git add .; git commit -qm New",
        "rm .gitignore",
    ] {
        let project = Project::new().await;
        project.sh("echo hush >my.env");
        project
            .completes(workflow! {
                <Worktree branch="w" copy={["my.env"]}>
                    <Sh run={work} />
                    let diff = <Diff />;
                    assert!(!diff.contains("hush"), "{diff}");
                    <Commit message="Work" />
                    <Merge keep_commits check="grep hush my.env && touch junk" />
                    <Sh run="grep hush my.env" />
                </Worktree>
            })
            .await;
        let commits = "git log --format=%s main refs/smithers/set-aside -- my.env";
        assert_eq!(project.sh(&format!("{commits}; cat my.env")), "hush", "{work}");
        assert_ne!(project.log(), "Start");
    }
}
