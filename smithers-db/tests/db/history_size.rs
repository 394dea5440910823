//! History costs what changed.

use serde_json::{Value, json};
use smithers_db::engine::*;
use smithers_db::json::{Edit, Op, Segment};
use smithers_db::*;

use crate::fixtures::*;

/// The bytes that each change adds to the file, on average.
async fn bytes_per_change(first: Value, changes: impl Iterator<Item = Change>) -> u64 {
    let folder = Folder::new();
    let db = folder.open().await;
    let mut ledger = Ledger::default();
    let first = set(&mut ledger, 1, "key", first);
    let rows: Vec<_> = changes
        .zip(2..)
        .map(|(change, id)| ledger.apply("key", change, stamp(id)).unwrap())
        .collect();
    let count = rows.len() as u64;
    let mut sizes = Vec::new();
    for rows in [vec![first], rows] {
        db.attach(None).await.unwrap().journal.commit(of_transitions(rows)).await.unwrap();
        db.close().await.unwrap();
        sizes.push(folder.file().metadata().unwrap().len());
    }
    assert_eq!(db.state().get::<Value>("key").await.unwrap().as_ref(), ledger.get("key"));
    (sizes[1] - sizes[0]) / count
}

/// The same for a list of 300 items of 100 bytes, which is set whole each time.
async fn bytes_per_list_change(change: fn(&mut Vec<Value>, usize)) -> u64 {
    let mut list: Vec<Value> = (1000..1300).map(item).collect();
    let first = json!(list);
    let changes = (0..200).map(|round| {
        change(&mut list, round);
        Change::Set(json!(list))
    });
    bytes_per_change(first, changes).await
}

fn item(number: usize) -> Value {
    format!("{number:x>50}{:y>50}", number * 7).into()
}

#[tokio::test]
async fn a_pushed_kibibyte_costs_little_more() {
    let push = Change::Edit(vec![Edit { path: vec![], op: Op::Push("x".repeat(1024).into()) }]);
    let bytes = bytes_per_change(json!([]), std::iter::repeat_n(push, 2000)).await;
    assert!(bytes < 1536, "{bytes}");
}

#[tokio::test]
async fn a_list_that_is_set_whole_costs_the_items_that_changed() {
    let changes: [fn(&mut Vec<Value>, usize); 6] = [
        |list, round| list.push(item(round)),
        |list, round| list.insert(0, item(round)),
        |list, round| list.insert(150, item(round)),
        |list, round| [10, 290].into_iter().for_each(|at| list.insert(at, item(round + at))),
        |list, round| {
            list.remove(0);
            list.push(item(round));
        },
        |list, _| list.rotate_left(1),
    ];
    for (case, change) in changes.into_iter().enumerate() {
        let bytes = bytes_per_list_change(change).await;
        assert!(bytes < 600, "case {case}: {bytes}");
    }
}

#[tokio::test]
async fn appended_text_costs_what_was_appended() {
    let changes = (1..300).map(|lines| Change::Set("a line of a log\n".repeat(10 * lines).into()));
    let bytes = bytes_per_change(json!(""), changes).await;
    assert!(bytes < 3 * 160, "{bytes}");
}

#[tokio::test]
async fn a_counter_beside_a_mebibyte_costs_the_counter() {
    let path = vec![Segment::Field("count".into())];
    let changes =
        (1..=5000).map(|n| Change::Edit(vec![Edit { path: path.clone(), op: Op::Set(n.into()) }]));
    let bytes = bytes_per_change(json!({"count": 0, "big": "x".repeat(1 << 20)}), changes).await;
    assert!(bytes < 150, "{bytes}");
}

#[tokio::test]
async fn reading_never_replays_more_than_the_value_is_worth() {
    let folder = Folder::new();
    let state = folder.open().await.state();
    for count in 0..200 {
        state.set("key", json!({"count": count, "text": "x".repeat(1000)})).await.unwrap();
    }
    let sql = "SELECT max(slot - base) FROM smithers_transitions";
    let longest: i64 = sqlx::query_scalar(sql).fetch_one(&mut folder.raw().await).await.unwrap();
    assert!((1..20).contains(&longest), "{longest}");
}

#[tokio::test]
async fn a_history_too_large_for_memory_is_refused_but_can_be_paged() {
    let db = memory().await;
    let Attached { journal, mut ledger, .. } = db.attach(None).await.unwrap();
    let mut rows = vec![set(&mut ledger, 1, "key", json!(["x".repeat(4 << 20)]))];
    let push = Change::Edit(vec![Edit { path: vec![], op: Op::Push(json!(0)) }]);
    rows.extend((2..100).flat_map(|id| ledger.apply("key", push.clone(), stamp(id))));
    journal.commit(of_transitions(rows)).await.unwrap();

    assert!(matches!(db.state().history("key").await, Err(Error::HistoryTooLarge { .. })));
    assert_eq!(db.state().history_page("key", Page::first(2)).await.unwrap().len(), 2);
}
