//! Real processes on one file. Each test runs copies of itself, which play the other side.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use smithers_db::*;

use crate::fixtures::*;

const DATABASE: &str = "SMITHERS_DB_TEST_FILE";

/// The shared database, if this process is a copy.
async fn as_copy() -> Option<Db> {
    Some(Db::open(std::env::var_os(DATABASE)?).await.unwrap())
}

fn spawn_copy(folder: &Folder) -> Child {
    let test = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--include-ignored", "--nocapture"]);
    command.env(DATABASE, folder.file());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

#[tokio::test]
#[ignore = "slow"]
async fn four_processes_of_eight_tasks_lose_no_increment() {
    if let Some(db) = as_copy().await {
        let mut tasks = tokio::task::JoinSet::new();
        for state in vec![db.state(); 8] {
            tasks.spawn(async move {
                for _ in 0..200 {
                    state.update("n", |n: Option<u32>| n.unwrap_or(0) + 1).await.unwrap();
                }
            });
        }
        tasks.join_all().await;
        return;
    }
    // The copies also race to create the file.
    let folder = Folder::new();
    for copy in [(); 4].map(|()| spawn_copy(&folder)) {
        assert!(copy.wait_with_output().unwrap().status.success());
    }
    assert_eq!(folder.open().await.state().get("n").await, Ok(Some(6400)));
}

#[tokio::test]
async fn another_process_owns_an_execution_until_it_is_killed() {
    if let Some(db) = as_copy().await {
        let journal = db.attach(None).await.unwrap().journal;
        journal.commit(of_tasks(vec![task(1, "a")])).await.unwrap();
        println!("attached");
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    let folder = Folder::new();
    let mut owner = spawn_copy(&folder);
    let mut lines = BufReader::new(owner.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("attached")));

    let (db, execution, pid) = (folder.open().await, String::from("default"), owner.id());
    let status = async || db.executions().get("default").await.unwrap().unwrap().status;
    assert_eq!(
        db.attach(None).await.unwrap_err(),
        Error::Busy { execution: execution.clone(), pid }
    );
    let refusal = db.state().set("n", 1).await.unwrap_err();
    assert!(refusal.to_string().contains("inbox"));
    assert_eq!(refusal, Error::Owned { execution, pid });
    assert_eq!(db.tasks().fail(TaskId::new(1)).await, Err(refusal));
    assert_eq!((status().await, statuses(&db).await), (Status::Running, vec![TaskStatus::Running]));
    db.inbox().send(Message::Cancel).await.unwrap();

    owner.kill().unwrap();
    owner.wait().unwrap();
    assert_eq!(status().await, Status::Interrupted);
    assert_eq!(db.attach(None).await.unwrap().journal.inbox().await, Ok(vec![]));
    assert_eq!(statuses(&db).await, [TaskStatus::Failed]);
}

#[tokio::test]
async fn looking_at_an_execution_never_keeps_an_owner_out() {
    if let Some(db) = as_copy().await {
        println!("looking");
        let stdin = std::thread::spawn(|| std::io::stdin().read_line(&mut String::new()));
        while !stdin.is_finished() {
            db.executions().get("default").await.unwrap();
        }
        return;
    }
    let folder = Folder::new();
    let db = folder.open().await;
    let mut watcher = spawn_copy(&folder);
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("looking")));
    for _ in 0..300 {
        db.attach(None).await.unwrap();
    }
    assert!(watcher.wait().unwrap().success());
}
