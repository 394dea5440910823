//! The paths that `hide` and `writable` name.

use smithers::*;
use smithers_agents::*;

use super::Project;

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn what_cannot_be_hidden_is_refused() {
    let project = Project::new().await;
    for (name, words) in
        [("*.txt", "takes no patterns"), ("a.txt", "git tracks it"), (".claude", "git tracks it")]
    {
        let workflow = workflow! { <Sandbox hide={[name]}><Command run="true" /></Sandbox> {()} };
        let message = project.refusal(workflow).await;
        assert!(message.contains(words) && message.contains(name), "{message}");
    }
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_hidden_name_that_finds_nothing_or_is_not_ignored_gets_a_notice() {
    let project = Project::new().await;
    project.repo.sh("echo '*.key' >.gitignore; touch '[a].key' loose");
    let workflow = workflow! {
        <Sandbox hide={["[a].key", ".evn", "loose"]}><Command run="true" /></Sandbox> {()}
    };
    project.run(workflow).await;
    assert_eq!(project.notices_about(".evn`; check its spelling"), 1);
    assert_eq!(project.notices_about("git does not ignore `loose`"), 1);
    assert_eq!(project.notices_about(".key"), 0);
}

#[tokio::test]
#[ignore = "needs bubblewrap: run .ci/install-sandbox"]
async fn a_missing_writable_path_is_made_only_if_it_is_named_as_a_folder() {
    let project = Project::new().await;
    let workflow =
        workflow! { <Sandbox writable={["../new/log"]}><Command run="true" /></Sandbox> {()} };
    assert!(project.refusal(workflow).await.contains("does not exist"));
    assert!(!project.folders.path("new").exists());

    let workflow = workflow! {
        <Sandbox writable={["../new/"]}><Command run="touch ../new/log" /></Sandbox> {()}
    };
    project.run(workflow).await;
    assert!(project.folders.path("new/log").is_file());
}
