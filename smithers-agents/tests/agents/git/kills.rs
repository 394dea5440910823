//! Git is killed outright in the middle of writing files, and the process with it.

use smithers::{Workflow, workflow};
use smithers_agents::git::{Commit, Merge, Worktree};
use smithers_checkpoints::Change;

use super::{Project, Sh};
use crate::eventually;

fn flow() -> Workflow {
    workflow! {
        <Worktree branch="w">
            <Sh run="echo w >a.txt; echo w >b.txt; echo w >new.txt; echo w >z.trap" />
            <Commit message="Work" />
            <Worktree branch="other" base="main"><Sh run="echo o >o.trap; touch o" /><Merge /></Worktree>
            <Merge check="test -e o.trap" />
        </Worktree>
    }
}

/// Runs until git passes `file` through a filter of this `kind` in a matching directory, and kills both.
async fn kill_at(kind: &str, file: &str, dir: &str) -> Project {
    let project = Project::new().await;
    let sprung = project.sandbox.path("sprung");
    // The outermost git of the process group is its leader. A stopped one cannot react to anything.
    let trap = format!(
        "case \"$1 $PWD\" in '{file} '{dir}) if ! test -e '{0}'; then
             group=$(ps -o pgid= -p $$); echo $group >'{0}.new'; mv '{0}.new' '{0}'; kill -STOP 0
         fi;; esac; cat",
        sprung.display()
    );
    project.sandbox.fake("trap", &trap);
    project.sh(&format!(
        "echo s >start.trap; echo '*.trap filter=trap' >.gitattributes; git add -A; git commit -q --amend --no-edit
         git config filter.trap.{kind} \"$(command -v ../bin/trap | sed \"s|^|$PWD/|\") %f\""
    ));
    let kill = async {
        eventually("the trap", || sprung.exists()).await;
        project.sh("kill -KILL -$(cat ../sprung)");
    };
    tokio::select! {
        outcome = project.run(flow()) => panic!("the run ended before its kill: {outcome}"),
        () = kill => {}
    }
    project
}

async fn assert_recovers(project: &Project) {
    project.completes(flow()).await;
    assert_eq!(project.log(), "Start, Land other, Work");
    assert_eq!(
        project.sh("cat a.txt z.trap o.trap; find .git -name '*.lock' ! -path '*/smithers/*'"),
        "w\nw\no"
    );
    project.assert_tidy();
    let changes = Change::all(&project.db.with_execution("first")).await.unwrap();
    assert!(changes.iter().all(|change| change.after.is_some()), "{changes:?}");
}

#[tokio::test]
async fn while_the_worktree_is_made() {
    assert_recovers(&kill_at("smudge", "start.trap", "*/w-*").await).await;
}

#[tokio::test]
async fn while_the_work_is_staged() {
    assert_recovers(&kill_at("clean", "z.trap", "*/w-*").await).await;
}

#[tokio::test]
async fn while_the_worktree_catches_up() {
    assert_recovers(&kill_at("smudge", "o.trap", "*/w-*").await).await;
}

#[tokio::test]
async fn while_the_users_files_are_replaced() {
    let project = kill_at("smudge", "z.trap", "*/project").await;
    assert_eq!(project.sh("cat a.txt; ls .git/index.lock"), "w\n.git/index.lock");
    project.sh(": >new.txt");
    assert_recovers(&project).await;
}

#[tokio::test]
async fn what_the_user_edits_after_the_kill_is_kept() {
    let project = kill_at("smudge", "z.trap", "*/project").await;
    project.sh("echo mine >b.txt");
    project.fails(flow(), "to \"b.txt\"; commit").await;
    assert_eq!(project.sh("git status --porcelain; cat b.txt"), " M b.txt\nmine");
    project.sh("git checkout -q b.txt");
    assert_recovers(&project).await;
}
