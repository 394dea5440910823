//! Git's output is parsed as it was, and redacted where it is shown.

use smithers::{Try, workflow};
use smithers_agents::Agents;
use smithers_agents::git::{Merge, Worktree};

use super::{Project, Sh};

const SECRET: &str = "open-sesame-1";

/// Merges twice a conflict in `file`, which is a word of `sh`, and gives the second failure.
async fn merge_unresolved(file: &str) -> String {
    let project = Project::new().await;
    let write = |text| format!("mkdir -p $(dirname {file}); echo {text} >{file}");
    let ours = write("ours");
    let home = project.sandbox.dir().display().to_string();
    let theirs = format!("cd {home}; {}; git add .; git commit -qm Theirs", write("theirs"));
    let runner = Agents::new().dir(&home).secret(SECRET).unwrap().runner();
    let ended = runner.run(workflow! {
        <Worktree branch="work">
            <Sh run={ours} />
            <Sh run={theirs} />
            <Try><Merge /></Try>
            <Merge />
        </Worktree>
    });
    let error = ended.await.unwrap_err().to_string();
    assert_eq!(project.sh(&format!("git show main:{file}")), "theirs");
    error
}

#[tokio::test]
async fn a_conflict_in_a_file_named_after_a_secret_is_still_refused() {
    for file in [format!("{SECRET}.txt"), format!("{SECRET}/notes.txt")] {
        let error = merge_unresolved(&file).await;
        assert!(error.contains("conflicts in \"[redacted]"), "{error}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_conflict_in_a_file_whose_name_is_not_utf_8_is_still_refused() {
    for file in [r"$(printf 'caf\351.txt')", r"$(printf 'caf\351/notes.txt')"] {
        let error = merge_unresolved(file).await;
        assert!(error.contains("conflicts in \"caf"), "{error}");
    }
}

#[tokio::test]
async fn work_lands_from_a_branch_named_after_a_secret() {
    let project = Project::new().await;
    let runner = Agents::new().dir(project.sandbox.dir()).secret(SECRET).unwrap().runner();
    let workflow = workflow! {
        <Worktree branch={SECRET}><Sh run="echo new >a.txt" /><Merge /></Worktree>
    };
    runner.run(workflow).await.unwrap();
    assert_eq!(project.sh("git show main:a.txt"), "new");
    assert!(project.log().ends_with("Land [redacted]"), "{}", project.log());
    project.assert_tidy();
}
