//! Checkpoints and take-backs on a disk that is really full.

use smithers_checkpoints::Store;

use super::*;

const ON_SMALL_DISK: &str = "SMITHERS_TEST_ON_SMALL_DISK";

/// Runs the test with this name again, with its temporary files on a disk of 8 MiB that only it sees.
fn run_on_small_disk(name: &str) {
    let disk = tempfile::tempdir().unwrap();
    let mount = r#"mount -t tmpfs -o size=8m none "$TMPDIR" && exec "$@""#;
    let output = std::process::Command::new("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", mount, "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", &format!("git::full_disk::{name}")])
        .env("TMPDIR", disk.path())
        .env(ON_SMALL_DISK, "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}

#[tokio::test]
#[ignore = "needs user namespaces: run .ci/install-sandbox"]
async fn a_checkpoint_that_does_not_fit_gives_its_space_back_and_the_run_goes_on() {
    if std::env::var_os(ON_SMALL_DISK).is_none() {
        return run_on_small_disk(
            "a_checkpoint_that_does_not_fit_gives_its_space_back_and_the_run_goes_on",
        );
    }
    // Git stores one file, a few and many in different ways.
    for small_files in [0, 10, 200] {
        let project = Project::new().await;
        let project =
            Project { db: Db::open(project.sandbox.path("runs.db")).await.unwrap(), ..project };
        let write = &format!(
            "head -c 4500000 /dev/urandom >large; for n in $(seq {small_files}); do touch $n; done"
        );
        let workflow = workflow! {
            <Command run={write} />
            <Command run="head -c 500000 /dev/zero >../more" />
        };
        project.completes(workflow).await;
        let summary = project.summary.lock().join("\n");
        assert!(summary.contains("not recorded") && summary.contains("space"), "{summary}");
        assert_eq!(project.sh("wc -c <large"), "4500000");
    }
}

#[tokio::test]
#[ignore = "needs user namespaces: run .ci/install-sandbox"]
async fn a_take_back_that_does_not_fit_touches_nothing_and_works_once_there_is_room() {
    if std::env::var_os(ON_SMALL_DISK).is_none() {
        return run_on_small_disk(
            "a_take_back_that_does_not_fit_touches_nothing_and_works_once_there_is_room",
        );
    }
    let project = Project::new().await;
    project.sh("head -c 1000000 /dev/urandom >large");
    let store = Store::temporary().unwrap();
    let files = store.work_tree(&project.sandbox.dir()).await.unwrap();
    let before = files.checkpoint().await.unwrap();
    project.sh("rm large; echo edited >a.txt");
    let after = files.checkpoint().await.unwrap();
    let changes = [store.diff(&before, &after).await.unwrap()];

    project.sh("cat /dev/zero >../filler 2>/dev/null; truncate -s -200K ../filler");
    let error = files.plan_take_back(&changes).await.unwrap().apply().await.unwrap_err();
    let message = format!("{error:#}");
    assert!(message.contains("no file was touched: the disk is full; free"), "{message}");
    assert_eq!(files.checkpoint().await.unwrap(), after);

    project.sh("rm ../filler");
    files.plan_take_back(&changes).await.unwrap().apply().await.unwrap();
    assert_eq!(files.checkpoint().await.unwrap(), before);
}
