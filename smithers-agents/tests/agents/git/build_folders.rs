//! A folder is not taken for a build by its name alone.

use smithers::workflow;
use smithers_agents::git::{CheckFailed, Merge, Worktree};

use super::checked::repaired;
use super::{Project, Sh};

async fn ignoring(rules: &str) -> Project {
    let project = Project::new().await;
    project.sh(&format!("printf '%s\\n' {rules} >>.gitignore; git commit -qam Ignore"));
    project
}

/// The content of `file` in the folder of saved files that the summary names.
fn saved(project: &Project, file: &str) -> String {
    let summary = project.summary.lock().concat();
    let folder = summary.split('`').find(|part| part.contains(".saved-")).expect(&summary);
    project.sh(&format!("cat '{folder}/{file}'"))
}

#[tokio::test]
async fn what_tools_are_known_to_make_stays_in_view_and_is_not_saved() {
    let project = ignoring("node_modules target/ env/ __pycache__").await;
    let files = "web/node_modules/x target/CACHEDIR.TAG env/pyvenv.cfg __pycache__/x";
    let work = format!("mkdir -p $(dirname {files}); touch web/package.json {files}");
    let flow = workflow! {
        <Worktree branch="w"><Sh run={work} /><Merge check={format!("ls {files}")} /></Worktree>
    };
    project.completes(flow).await;
    project.assert_tidy();
}

#[tokio::test]
async fn a_folder_that_a_step_filled_is_out_of_view_and_is_saved_whatever_its_name() {
    for (folder, more) in [
        ("out", "true"),
        ("out", "touch package.json"),
        ("build", "echo build/ >>.gitignore"),
        (".cache", "echo .cache/ >>.gitignore"),
        ("node_modules", "echo node_modules/ >>.gitignore"),
    ] {
        let project = ignoring("out/").await;
        let work = format!("mkdir {folder}; echo source >{folder}/g; touch x; {more}");
        let check = format!("cat {folder}/g || cat g");
        let failure = repaired(&project, &work, &check, "touch g").await;
        assert_eq!(failure.cause::<CheckFailed>().unwrap().ignored[0].path, format!("{folder}/g"));
        assert_eq!(saved(&project, &format!("{folder}/g")), "source");
    }
}

#[tokio::test]
async fn a_checks_own_build_stays_in_view_and_is_not_saved() {
    let project = ignoring("dist/").await;
    let check = "test -e dist/built || { mkdir dist; touch dist/built; false; }";
    repaired(&project, "touch x", check, "true").await;
    project.assert_tidy();
}

#[tokio::test]
async fn that_ends_when_a_step_writes_to_it() {
    let project = ignoring("dist/").await;
    let check = "mkdir -p dist; test -e mended -a ! -e dist/g";
    repaired(&project, "touch x", check, "touch mended; echo source >dist/g").await;
    assert_eq!(saved(&project, "dist/g"), "source");
}

#[tokio::test]
async fn a_build_from_set_up_is_saved_only_if_a_step_wrote_to_it() {
    let project = ignoring("dist/ out/").await;
    project
        .completes(workflow! {
            <Worktree branch="w" setup="mkdir dist out; touch dist/old out/old">
                <Sh run="touch x; echo source >out/g" />
                <Merge check="ls dist/old out/old && touch dist/new out/new" />
            </Worktree>
        })
        .await;
    assert_eq!(saved(&project, "out/g"), "source");
    assert!(project.summary.lock().concat().ends_with(r#": "out""#));
}
