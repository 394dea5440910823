//! What a step's result says that it did to the files.

use smithers_agents::git::{ChangeKind, Changes};
use smithers_agents::{Claude, ScriptedAgent, Turn};
use smithers_checkpoints::{Change, Store};

use super::*;

/// Such as `A new.txt +1-0, D a.txt +0-1`.
fn describe(changes: &Changes) -> String {
    assert!(changes.is_known);
    let mut files = Vec::new();
    for file in &changes.files {
        let letter = match file.kind {
            ChangeKind::Added => 'A',
            ChangeKind::Changed => 'M',
            ChangeKind::Deleted => 'D',
        };
        files.push(format!("{letter} {} +{}-{}", file.path, file.lines_added, file.lines_removed));
    }
    files.join(", ")
}

impl Project {
    /// What each of these commands changes, when they run in turn in a new execution.
    async fn changes_of(&self, commands: &[&str]) -> Vec<String> {
        let seen = Mutex::new(Vec::new());
        let note = &|changes: &Changes| seen.lock().push(describe(changes));
        let workflow = workflow! {
            for (index, command) in commands.iter().enumerate() key index {
                <Command run={*command} on_finished={|result| note(&result.changes)} />
            }
        };
        let execution = smithers_db::engine::new_execution_id();
        assert_eq!(self.run_as(&execution, workflow).await.to_string(), "completed");
        seen.lock().clone()
    }
}

#[tokio::test]
async fn a_command_names_what_it_added_changed_and_deleted_and_not_what_lay_about() {
    let project = Project::new().await;
    project.sh("echo mine >notes; echo edit >>b.txt");
    let commands =
        ["rm a.txt; echo 1 >>b.txt; seq 3 >new; echo x >k.env", "touch b.txt", "chmod +x new"];
    assert_eq!(
        project.changes_of(&commands).await,
        ["D a.txt +0-1, M b.txt +1-0, A new +3-0", "", "M new +0-0"]
    );
}

#[tokio::test]
async fn checkpoints_write_nothing_to_the_users_repository_and_run_no_hook_or_filter() {
    let project = Project::new().await;
    project.sh("mkdir -p .git/hooks; for h in post-index-change reference-transaction; do printf '#!/bin/sh\\ntouch ../ran' >.git/hooks/$h; chmod +x .git/hooks/$h; done");
    project.sh(
        "git config filter.f.clean 'touch ../ran; cat'; echo '* filter=f text' >.gitattributes",
    );
    let listing = "find .git -type f -exec cksum {} + | sort; ls ..";
    let before = project.sh(listing);
    // Only the line ending differs, which the user's own git would not store.
    assert_eq!(project.changes_of(&["printf 'a\\r\\n' >a.txt"]).await, ["M a.txt +1-1"]);
    assert_eq!(project.sh(listing), before);
}

#[tokio::test]
async fn checkpoints_see_into_nested_repositories_and_outside_any() {
    let project = Project::new().await;
    let commands = [
        "git init -q in; git init -q in/deep; echo x >in/deep/x; git init -q empty",
        "echo y >>in/deep/x",
    ];
    let expected = ["A in/deep/x +1-0", "M in/deep/x +1-0"];
    assert_eq!(project.changes_of(&commands).await, expected);
    project.sh("rm -rf .git in empty");
    assert_eq!(project.changes_of(&commands).await, expected);
}

#[tokio::test]
async fn a_file_that_is_tracked_though_ignored_counts_and_one_that_only_comes_into_view_does_not() {
    let project = Project::new().await;
    project.sh("echo 1 >sample.env; git add -f sample.env; echo key >my.env; echo key >:other.env");
    let commands = [
        "echo 2 >>sample.env",
        "rm sample.env",
        "echo 3 >sample.env",
        "git add -f my.env",
        "rm .gitignore",
    ];
    let expected =
        ["M sample.env +1-0", "D sample.env +0-2", "A sample.env +1-0", "", "D .gitignore +0-1"];
    assert_eq!(project.changes_of(&commands).await, expected);
}

#[tokio::test]
async fn a_new_ignore_rule_hides_no_change() {
    let project = Project::new().await;
    let commands =
        ["echo a.txt >>.gitignore; echo 1 >>a.txt", "echo c >>.git/info/exclude; echo 1 >c"];
    project.sh("mkdir -p .git/info");
    assert_eq!(
        project.changes_of(&commands).await,
        ["M .gitignore +1-0, M a.txt +1-0", "A c +1-0"]
    );
}

#[tokio::test]
async fn a_file_may_become_a_folder_and_a_folder_a_link() {
    let project = Project::new().await;
    let commands = ["rm a.txt; mkdir a.txt; echo x >a.txt/x", "mv a.txt d; ln -s d a.txt"];
    let expected = ["D a.txt +0-1, A a.txt/x +1-0", "A a.txt +1-0, D a.txt/x +0-1, A d/x +1-0"];
    assert_eq!(project.changes_of(&commands).await, expected);
}

#[tokio::test]
async fn a_file_of_two_gigabytes_is_named_as_left_out_and_is_no_change() {
    let project = Project::new().await;
    let commands =
        ["dd if=/dev/null of=a.txt bs=1 seek=2147483648; echo 1 >>b.txt", "echo small >a.txt"];
    assert_eq!(project.changes_of(&commands).await, ["M b.txt +1-0", ""]);
    let summary = project.summary.lock();
    assert!(
        matches!(&summary[..], [notice] if notice.contains("a.txt`, as it is larger than 64 MiB")),
        "{summary:?}"
    );
}

#[tokio::test]
async fn what_a_task_or_a_statement_wrote_is_not_put_down_to_the_next_command() {
    let project = Project::new().await;
    let write = &|name| std::fs::write(project.sandbox.dir().join(name), "x");
    let workflow = workflow! {
        <Command run="true" />
        <smithers::Task run={async || Ok(write("by a task")?)} />
        let first = <Command run="true" />;
        write("by a statement")?;
        let second = <Command run="true" />;
        assert!(first.changes.is_empty() && second.changes.is_empty());
    };
    project.completes(workflow).await;
}

#[tokio::test]
async fn steps_that_overlap_have_a_shared_change() {
    let project = Project::new().await;
    let workflow = workflow! {
        let (a, b) = <Parallel>
            <Command run="touch a; until test -e b; do sleep 0.01; done" />
            <Command run="touch b; until test -e a; do sleep 0.01; done" />
        </Parallel>;
        let alone = <Command run="touch c" />;
        assert!(a.changes.is_shared && b.changes.is_shared && !alone.changes.is_shared);
    };
    project.completes(workflow).await;
    let changes = Change::all(&project.db.with_execution("first")).await.unwrap();
    let rows: Vec<_> = changes.iter().map(|change| (&*change.path, change.is_shared)).collect();
    assert_eq!(rows.len(), 4);
    assert_eq!((rows[0], rows[3]), (("", false), ("Command", false)));
}

#[tokio::test]
async fn two_hundred_callers_at_once_share_two_scans() {
    let project = Project::new().await;
    let files = Store::temporary().unwrap().work_tree(&project.sandbox.dir()).await.unwrap();
    futures_util::future::try_join_all((0..200).map(|_| files.checkpoint())).await.unwrap();
    assert!(files.scans() <= 2, "{} scans", files.scans());
}

#[tokio::test]
async fn an_agents_result_has_its_changes_and_says_so_when_checkpoints_are_off() {
    for has_checkpoints in [true, false] {
        let project = Project::new().await;
        let script = ScriptedAgent::new([Turn::reply("Done.").write("new", "1\n")]);
        let agents =
            Agents::new().dir(project.sandbox.dir()).scripted(script).checkpoints(has_checkpoints);
        let workflow = workflow! {
            let result = <Claude>"Work."</Claude>;
            assert_eq!((result.changes.is_known, result.changes.paths().next()), (has_checkpoints, has_checkpoints.then_some("new")));
        };
        agents.runner().run(workflow).await.unwrap();
    }
}

#[tokio::test]
async fn a_file_that_a_submodule_tracks_counts_whatever_rule_ignores_it() {
    let project = Project::new().await;
    project
        .sh("git init -q ../lib; cd ../lib; echo '*.gen' >.gitignore; echo 1 >a.gen; echo 1 >b.env
                git add -f .; git -c user.name=A -c user.email=a@example.com commit -qm Lib");
    project.sh("git -c protocol.file.allow=always submodule -q add ../lib lib");
    let commands = ["rm lib/a.gen; echo 2 >>lib/b.env; touch lib/c.gen"];
    assert_eq!(project.changes_of(&commands).await, ["D lib/a.gen +0-1, M lib/b.env +1-0"]);
}
