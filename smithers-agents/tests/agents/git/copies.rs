//! The content of a copied file does not land under another name.

use smithers::{Try, workflow};
use smithers_agents::git::{CannotLand, Merge, Worktree, needs_repair};

use super::{Project, Sh};

/// Asserts that `work` fails for repair by the name of `file`, and that after `repair` the work
/// lands with the secret in none of its commits.
async fn refused(work: &str, keep_commits: bool, file: &str, repair: &str) {
    let project = Project::new().await;
    project.sh("echo KEY=hush >.env");
    project
        .completes(workflow! {
            <Worktree branch="w" copy={[".env"]}>
                <Sh run={format!("set -e; touch new; {work}")} />
                let first = <Try only={needs_repair}><Merge keep_commits={keep_commits} /></Try>;
                let cause = first.clone().err().and_then(|failure| failure.cause::<CannotLand>());
                assert_eq!(cause.map(|cause| cause.files), Some(vec![file.to_owned()]), "{work}");
                <Sh run={repair} />
                <Merge keep_commits={keep_commits} />
            </Worktree>
        })
        .await;
    let history = project.sh("test -e new && git log --patch main");
    assert!(!history.contains("hush"), "{history}");
}

#[tokio::test]
async fn a_file_with_a_copied_files_content_fails_by_name() {
    for (work, file) in [
        ("cp .env env.example", "env.example"),
        ("mv .env env.example", "env.example"),
        ("cp .env a.txt", "a.txt"),
        ("echo MORE=1 >>.env; cp .env env.example", "env.example"),
    ] {
        refused(work, false, file, &format!("echo KEY= >{file}")).await;
    }
}

#[tokio::test]
async fn the_refused_attempt_leaves_it_in_none_of_the_commits_that_are_kept() {
    refused("cp .env env.example", true, "env.example", "echo KEY= >env.example").await;
}

#[tokio::test]
async fn a_commit_that_had_it_for_a_while_fails_too() {
    let work = "git add -f .env; git commit -qm Add; git mv .env env.bak; git commit -qm Move
                git mv env.bak .env; git commit -qm Back";
    refused(work, true, "env.bak", "git reset -q main").await;
}

#[tokio::test]
async fn empty_content_and_content_that_the_base_has_land() {
    let project = Project::new().await;
    project.sh("touch empty.env; cp a.txt same.env");
    let work = "touch empty; git mv a.txt moved; git add .; git commit -qm One; touch new";
    project
        .completes(workflow! {
            <Worktree branch="w" copy="*.env"><Sh run={work} /><Merge keep_commits /></Worktree>
        })
        .await;
    assert_eq!(project.log(), "Start, One, Land w");
}
