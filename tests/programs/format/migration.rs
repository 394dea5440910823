//! A kill in the middle of the migration to the present format.

use smithers::db::Status;

use super::fixture::Fixture;
use crate::program::*;

/// Holds the migration for ever when it records the new version. The padding is more than SQLite
/// keeps in memory, so by then the open transaction's pages are in the write-ahead log.
const STALL: &str = "
    CREATE TABLE padding (bytes BLOB);
    CREATE TRIGGER stall AFTER UPDATE ON smithers_format BEGIN
        INSERT INTO padding VALUES (zeroblob(64 << 20));
        SELECT count(*) FROM (
            WITH RECURSIVE endless (n) AS (SELECT 1 UNION ALL SELECT n FROM endless)
            SELECT n FROM endless
        );
    END";

/// The format's version, the definition of everything in the file, and the rows of the padding.
async fn layout(fixture: &Fixture) -> (i64, Vec<Option<String>>, i64) {
    let mut file = fixture.connect().await;
    let check = sqlx::query_scalar::<_, String>("PRAGMA integrity_check");
    assert_eq!(check.fetch_all(&mut file).await.unwrap(), ["ok"]);

    let version = sqlx::query_scalar("SELECT version FROM smithers_format");
    let schema = sqlx::query_scalar("SELECT sql FROM sqlite_schema ORDER BY name");
    let padding = sqlx::query_scalar("SELECT count(*) FROM padding");
    let layout = (
        version.fetch_one(&mut file).await.unwrap(),
        schema.fetch_all(&mut file).await.unwrap(),
        padding.fetch_one(&mut file).await.unwrap(),
    );
    sqlx::Connection::close(file).await.unwrap();
    layout
}

#[tokio::test]
async fn a_kill_inside_the_migration_leaves_format_1_whole_and_the_next_start_finishes() {
    let fixture = Fixture::restore("loops").await;
    fixture.execute(STALL).await;
    let before = layout(&fixture).await;
    assert_eq!(before.0, 1);

    let mut migrating = start(&mut fixture.command(&[]));
    let write_ahead_log = fixture.database().with_extension("db-wal");
    wait_until("the migration has written to the disk", || {
        write_ahead_log.metadata().is_ok_and(|file| file.len() > 1 << 20) || migrating.has_ended()
    });
    let killed = migrating.kill();
    assert_eq!(killed.code, None, "{}", killed.stderr);
    assert_eq!(layout(&fixture).await, before);
    assert!(fixture.ran().is_empty());

    fixture.execute("DROP TRIGGER stall").await;
    fixture.finish(&[]).says("9 iterations");
    assert_eq!(fixture.ran(), ["2.2", "3.1", "3.2", "last"]);
    assert_eq!(layout(&fixture).await.0, 2);
    assert_eq!(executions(&fixture.sandbox).await[0].status, Status::Completed);
}
