//! `<Try rollback>`: a caught failure takes its changes to the files with it.

use smithers::{Task, Try};

use super::*;

const STATE: &str = "git status --porcelain --ignored; cat a.txt";

#[tokio::test]
async fn what_commands_and_tasks_did_is_taken_back_and_what_came_before_stays() {
    let project = Project::new().await;
    project.sh("echo mine >>a.txt; echo mine >notes");
    let before = project.sh(STATE);
    let dir = &project.sandbox.dir();
    let workflow = workflow! {
        <Try rollback>
            <Sh run="echo bad >a.txt; rm notes; mkdir new; touch new/x" />
            <Task run={async || Ok(std::fs::remove_file(dir.join("b.txt"))?)} />
            <Parallel> <Sh run="touch p" /> <Sh run="touch q" /> </Parallel>
            <Sh run="chmod +x a.txt; exit 1" />
        </Try>
    };
    project.completes(workflow).await;
    assert_eq!(project.sh(STATE), before);
    assert!(!dir.join("new").exists() && project.summary.lock().is_empty());
}

#[tokio::test]
async fn nothing_is_taken_back_after_success_or_a_failure_that_is_not_caught() {
    let project = Project::new().await;
    let workflow = workflow! {
        <Try rollback><Sh run="touch first" /></Try>
        <Try rollback only={|_| false}><Sh run="touch second; exit 1" /></Try>
    };
    project.fails(workflow, "code 1").await;
    assert_eq!(project.sh("git status --porcelain"), "?? first\n?? second");
}

#[tokio::test]
async fn an_edit_from_between_its_steps_is_kept_and_named_and_so_is_a_commit() {
    let project = &Project::new().await;
    let workflow = workflow! {
        <Try rollback>
            <Sh run="echo bad >a.txt; git -c user.name=A -c user.email=a@example.com commit -qam Bad" />
            project.sh("echo mine >notes");
            <Sh run="exit 1" />
        </Try>
    };
    assert_eq!(project.run(workflow).await.caught, 1);
    assert_eq!(project.sh(STATE), " M a.txt\n?? notes\na");
    let summary = project.summary.lock().join("\n");
    assert!(summary.contains("own: `notes`") && summary.contains("stand"), "{summary}");
}

#[tokio::test]
async fn a_change_that_is_shared_with_a_step_outside_fails_the_rollback() {
    let project = Project::new().await;
    let workflow = workflow! {
        <Parallel>
            <Sh run="touch theirs; until test -e ours; do sleep 0.01; done" />
            <Try rollback><Sh run="touch ours; until test -e theirs; do sleep 0.01; done; exit 1" /></Try>
        </Parallel>
    };
    project.fails(workflow, "cannot be told apart").await;
    assert_eq!(project.sh("git status --porcelain"), "?? ours\n?? theirs");
}

#[tokio::test]
async fn a_rollback_reaches_back_to_before_a_kill() {
    let project = Project::new().await;
    let workflow = || {
        workflow! {
            <Try rollback>
                <Sh run="rm b.txt" />
                <Sh run="test -e half && exit 1; touch half; sleep 600" />
            </Try>
        }
    };
    let half = project.sandbox.dir().join("half");
    let runner = || project.runner(&project.sandbox.dir(), "first");
    tokio::select! {
        outcome = runner().run(workflow()) => panic!("{outcome:?}"),
        () = crate::eventually("the command starts", || half.exists()) => {}
    }
    assert_eq!(runner().run(workflow()).await.unwrap().caught, 1);
    assert_eq!(project.sh("git status --porcelain"), "");
}

#[tokio::test]
async fn a_rollback_that_could_not_work_fails_before_its_steps_run() {
    let project = Project::new().await;
    let without = Agents::new().dir(project.sandbox.dir()).checkpoints(false).runner();
    for runner in [without, Runner::new()] {
        let outcome =
            runner.run(workflow! { <Try rollback><Sh run="true" /></Try> }).await.unwrap_err();
        assert!(outcome.steps == 0 && outcome.to_string().contains("checkpoint"), "{outcome}");
    }
}

#[tokio::test]
async fn the_users_ignored_files_outlive_a_step_that_moves_them_or_removes_their_rule() {
    let project = Project::new().await;
    project.sh("echo key >my.env; mkdir notes; echo '*' >notes/.gitignore; echo mine >notes/a.md; sleep 0.1");
    let workflow = workflow! {
        <Try rollback><Sh run="mv my.env moved; mv a.txt c.txt; rm notes/.gitignore; exit 1" /></Try>
    };
    project.completes(workflow).await;
    assert_eq!(project.sh("git status --porcelain; cat moved notes/a.md"), "?? moved\nkey\nmine");
    assert!(project.summary.lock().concat().contains("`moved`"));
}

#[tokio::test]
#[ignore = "slow"]
async fn what_the_user_wrote_between_a_kill_and_the_resume_is_not_rolled_back() {
    let project = Project::new().await;
    let workflow = || workflow! { <Try rollback><Sh run="test -e half && exit 1; touch half; sleep 600" /></Try> };
    let half = project.sandbox.dir().join("half");
    tokio::select! {
        outcome = project.run(workflow()) => panic!("{outcome}"),
        () = crate::eventually("the command starts", || half.exists()) => {}
    }
    tokio::time::sleep(
        smithers_checkpoints::limits::KILL_MARGIN + std::time::Duration::from_secs(1),
    )
    .await;
    project.sh("echo mine >notes; echo mine >>a.txt");
    // A resume that is refused shows signs of life, but is not when the step was killed.
    let edited = workflow! { <Sh run="true" /> };
    assert_eq!(project.run(edited).await.exit_code(), 2);
    assert_eq!(project.run(workflow()).await.caught, 1);
    assert_eq!(project.sh("git status --porcelain"), " M a.txt\n?? notes");
}

#[tokio::test]
async fn a_rollback_reaches_into_a_nested_repository_but_spares_another_steps_work_there() {
    let project = Project::new().await;
    project.sh("git init -q in; echo 1 >in/x; git init -q other");
    let workflow = workflow! {
        <Parallel>
            <Try rollback>
                <Sh run="echo bad >in/x; touch ours; until test -e other/y; do sleep 0.01; done; exit 1" />
            </Try>
            <Command dir="other" run="until test -e ../ours; do sleep 0.01; done; echo work >y" />
        </Parallel>
    };
    project.completes(workflow).await;
    assert_eq!(project.sh("cat in/x other/y; test ! -e ours"), "1\nwork");
}
