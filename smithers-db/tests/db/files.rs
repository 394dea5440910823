//! Creating, finding, sharing and refusing files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use smithers_db::*;
use sqlx::Connection;

use crate::fixtures::*;

fn git(dir: &Path, arguments: &str) -> String {
    let mut command = Command::new("git");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(dir);
    command.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    let output = command.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[tokio::test]
async fn open_creates_folders_and_files_that_only_their_owner_can_read() {
    let folder = Folder::new();
    let dir = folder.0.path().join("file:a?mode=ro/b #1");
    let db = Db::open(dir.join("x.db")).await.unwrap();
    let _owner = db.attach(None).await.unwrap();
    assert_eq!(db.path(), Some(&*dir.canonicalize().unwrap().join("x.db")));
    for name in ["x.db", "x.db-wal", "x.db-shm", "x.db.locks"] {
        assert_eq!(dir.join(name).metadata().unwrap().permissions().mode() & 0o077, 0, "{name}");
    }
    assert_eq!(memory().await.path(), None);
}

#[tokio::test]
async fn close_leaves_one_file_and_other_handles_working() {
    let folder = Folder::new();
    let (db, other) = (folder.open().await, folder.open().await);
    db.state().update("n", |_| 1).await.unwrap();
    db.close().await.unwrap();
    assert_eq!(names(folder.0.path()), ["test.db"]);
    assert_eq!(other.state().update("n", |n: Option<u8>| n.unwrap() + 1).await, Ok(2));
}

#[tokio::test]
async fn open_existing_never_creates() {
    let folder = Folder::new();
    assert!(matches!(Db::open_existing(folder.file()).await, Err(Error::Missing { .. })));
    assert!(names(folder.0.path()).is_empty());

    fs::write(folder.file(), "").unwrap();
    assert!(matches!(Db::open_existing(folder.file()).await, Err(Error::Missing { .. })));
    assert_eq!(fs::read(folder.file()).unwrap(), b"");

    folder.open().await.state().set("n", 1).await.unwrap();
    assert_eq!(Db::open_existing(folder.file()).await.unwrap().state().get("n").await, Ok(Some(1)));
}

#[tokio::test]
async fn what_is_not_a_database_is_refused_untouched() {
    for content in ["\n".into(), "notes".into(), "some longer notes\n".repeat(500)] {
        let folder = Folder::new();
        fs::write(folder.file(), &content).unwrap();
        let error = Db::open(folder.file()).await.unwrap_err();
        assert!(matches!(error, Error::NotADatabase { .. }), "{error}");
        assert_eq!(fs::read_to_string(folder.file()).unwrap(), content);
        assert_eq!(names(folder.0.path()), ["test.db"]);
    }
    assert!(matches!(Db::open(Folder::new().0.path()).await, Err(Error::NotADatabase { .. })));
}

#[tokio::test]
async fn a_newer_format_is_refused_untouched() {
    let folder = Folder::new();
    folder.open().await.close().await.unwrap();
    let mut raw = folder.raw().await;
    sqlx::raw_sql("UPDATE smithers_format SET version = 99").execute(&mut raw).await.unwrap();
    raw.close().await.unwrap();
    let before = fs::read(folder.file()).unwrap();

    let error = Db::open(folder.file()).await.unwrap_err();
    assert!(matches!(error, Error::NewerFormat { found: 99, supported: 2, .. }), "{error}");
    assert!(fs::read(folder.file()).unwrap() == before);
}

#[tokio::test]
async fn a_host_application_shares_the_file() {
    let folder = Folder::new();
    let mut host = folder.raw().await;
    let schema = "CREATE TABLE tasks (title); CREATE TABLE _sqlx_migrations (version);
                  INSERT INTO tasks VALUES ('theirs'); PRAGMA user_version = 42";
    sqlx::raw_sql(schema).execute(&mut host).await.unwrap();

    let db = folder.open().await;
    db.tasks().start("ours", None).await.unwrap();
    sqlx::raw_sql("INSERT INTO tasks VALUES ('more')").execute(&mut host).await.unwrap();
    let sql = "SELECT (SELECT count(*) FROM tasks), (SELECT * FROM pragma_user_version),
                      (SELECT count(*) FROM sqlite_schema WHERE tbl_name NOT GLOB 'smithers_*')";
    let theirs: (i64, i64, i64) = sqlx::query_as(sql).fetch_one(&mut host).await.unwrap();
    assert_eq!(theirs, (2, 42, 2));
    assert_eq!(db.tasks().list().await.unwrap().len(), 1);
}

#[tokio::test]
async fn opening_and_reading_do_not_wait_for_another_writer() {
    let folder = Folder::new();
    let db = folder.open().await;
    db.state().set("n", 1).await.unwrap();
    db.close().await.unwrap();
    let mut other = folder.raw().await;
    sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut other).await.unwrap();
    assert_eq!(folder.open().await.state().get("n").await, Ok(Some(1)));
}

#[tokio::test]
async fn sqlite_is_new_enough_for_a_safe_write_ahead_log() {
    let folder = Folder::new();
    let mut raw = folder.raw().await;
    let version: String =
        sqlx::query_scalar("SELECT sqlite_version()").fetch_one(&mut raw).await.unwrap();
    let parts: Vec<u32> = version.split('.').map(|part| part.parse().unwrap()).collect();
    assert!(parts >= vec![3, 51, 3], "{version}");
}

#[tokio::test]
async fn the_default_database_is_out_of_gits_reach() {
    let folder = Folder::new();
    let main = folder.0.path().canonicalize().unwrap().join("main");
    let (inner, tree) = (main.join("src/inner"), main.with_file_name("tree"));
    fs::create_dir_all(&inner).unwrap();
    git(&main, "init -q");
    git(&main, "commit -q --allow-empty -m first");
    git(&main, "worktree add -q ../tree");
    for dir in [&main, &inner, &tree] {
        assert_eq!(locate(dir), main.join(".git/smithers/smithers.db"));
    }

    let local = main.join(".smithers/smithers.db");
    Db::open(&local).await.unwrap().close().await.unwrap();
    assert_eq!(locate(&main), local);
    assert_eq!(git(&main, "status --porcelain"), "");
}

#[test]
fn outside_git_the_default_database_is_local() {
    assert_eq!(locate(Path::new("/no/such")), Path::new("/no/such/.smithers/smithers.db"));
}
