//! What a remote worker is sent of a worktree.

use smithers::Task;
use smithers_agents::git::Worktree;
use smithers_git::transfer::TransferTree;

use super::*;

/// The names of all objects that would be sent after `work`, in a worktree with a copy of `my.env`.
async fn sent_after(work: &str) -> Result<String, String> {
    let project = &Project::new().await;
    project.sh("echo key >my.env");
    let sent = &Mutex::new(String::new());
    let send = async || {
        let git = smithers_git::Git::new(project.worktree("w"), Default::default());
        let (tree, _) = TransferTree::open(git).await?;
        let commit = tree.pack(&tree.snapshot(None).await?).await?;
        *sent.lock() = project.sh(&format!("git rev-list --objects {commit}"));
        anyhow::Ok(())
    };
    let flow = workflow! {
        <Worktree branch="w" copy="my.env"><Sh run={work} /><Task run={send} /></Worktree>
    };
    let outcome = project.run(flow).await;
    if outcome.exit_code() == 0 { Ok(sent.lock().clone()) } else { Err(outcome.to_string()) }
}

#[tokio::test]
async fn a_copied_file_is_not_sent_whatever_a_step_has_told_git() {
    for work in ["rm .gitignore", "git add -f my.env", "git commit -qm Empty --allow-empty"] {
        let sent = sent_after(&format!("{work}; echo new >new.txt")).await.unwrap();
        assert!(sent.contains("new.txt") && !sent.contains("my.env"), "{work}: {sent}");
    }
}

#[tokio::test]
async fn a_history_that_holds_a_copied_file_is_not_sent() {
    let work =
        "git add -f my.env; git commit -qm In; git rm -q --cached my.env; git commit -qm Out";
    let error = sent_after(work).await.unwrap_err();
    assert!(error.contains("committed the copied file \"my.env\""), "{error}");
}
