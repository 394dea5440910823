//! Stores: parts are tracked separately, and a persisted one stores what changed.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smithers::Runner;
use smithers::prelude::*;

use crate::isolation::Interleave;
use crate::log::Log;
use crate::signals::{failure_of, watch};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Store)]
#[serde(default)]
struct Project {
    phase: String,
    meta: Meta,
    findings: Vec<Meta>,
    scores: BTreeMap<u32, Option<u32>>,
    #[serde(rename = "type", skip_serializing_if = "Vec::is_empty")]
    kind: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Store)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    round_count: u32,
    /// Named like a method of a map's signal.
    key: u32,
}

#[test]
fn a_field_wakes_its_own_readers_and_those_of_what_holds_it() {
    let (log, project) = (Log::new(), create_store(Project::default()));
    watch(log, "phase", move || project.phase().get());
    watch(log, "rounds", move || project.meta().round_count().get());
    watch(log, "meta", move || project.meta().with(|meta| meta.round_count + meta.key));
    log.take();
    project.meta().key().set(10);
    project.meta().round_count().update(|n| *n += 1);
    assert_eq!(log.take(), "meta=10, rounds=1, meta=11");
    project.update(|project| project.phase = "done".into());
    assert_eq!(log.take(), "phase=\"done\"");
}

#[test]
fn items_and_length_are_tracked_separately() {
    let (log, items) = (Log::new(), create_store(vec![1]));
    watch(log, "len", move || items.len());
    watch(log, "0", move || items.at(0).try_get());
    watch(log, "1", move || items.at(1).try_get());
    log.take();
    items.at(0).set(2);
    items.push(3);
    assert_eq!(log.take(), "0=Some(2), len=2, 1=Some(3)");
    items.set(vec![2, 4]);
    items.update(Vec::pop);
    assert_eq!(log.take(), "1=Some(4), len=1, 1=None");
}

#[test]
fn entries_and_keys_are_tracked_separately() {
    let (log, map) = (Log::new(), create_store(BTreeMap::<String, u32>::new()));
    watch(log, "keys", move || map.keys().concat());
    watch(log, "a", move || map.key("a").try_get());
    log.take();
    map.insert("b", 1);
    map.insert("a", 1);
    map.insert("a", 2);
    map.key("b").set(2);
    map.remove("a");
    map.remove("absent");
    assert_eq!(log.take(), r#"keys="b", keys="ab", a=Some(1), a=Some(2), keys="b", a=None"#);
}

#[tokio::test]
async fn a_missing_item_or_a_write_that_update_would_overwrite_is_an_error() {
    let items = create_store(vec![1]);
    assert!(failure_of(workflow! { items.at(1).set(2); }).await.contains("no such item"));
    let lost = workflow! { items.update(|_| items.at(0).set(2)); };
    assert!(failure_of(lost).await.contains("inside its own `update`"));
}

/// Runs the tree over a stored `project`, checks that store and key agree, and gives the key.
async fn stored_after(before: Value, tree: fn(Store<Project>) -> Workflow) -> Value {
    let (db, project) =
        (Db::in_memory().await.unwrap(), create_persisted_store("project", Project::default()));
    db.state().set("project", before).await.unwrap();
    Runner::new().db(db.clone()).run(tree(project)).await.unwrap();
    assert_eq!(db.state().get("project").await.unwrap(), Some(project.get()));
    db.state().get("project").await.unwrap().unwrap()
}

#[tokio::test]
async fn edits_reach_the_key_through_renames_defaults_and_other_writes() {
    let stored = stored_after(json!({"phase": "old"}), |project| {
        workflow! {
            project.meta().round_count().set(1);
            project.kind().push("bug".into());
            project.scores().insert(7_u32, None);
            use_db().state().set("project", json!({"type": project.kind(), "meta": project.meta()})).await?;
            project.findings().push(Meta::default());
            {
                project.findings().push(Meta::default());
                project.findings().at(1).round_count().set(2);
                project.scores().insert(8_u32, Some(1));
                project.scores().insert(9_u32, Some(1));
            };
            project.scores().key(8_u32).set(None);
            project.scores().remove(9_u32);
        }
    });
    let meta = |rounds| json!({"roundCount": rounds, "key": 0});
    let expected = json!({"phase": "", "meta": meta(1), "findings": [meta(0), meta(2)], "scores": {"8": null}, "type": ["bug"]});
    assert_eq!(stored.await, expected);
}

#[tokio::test]
async fn a_callback_and_a_task_that_write_different_parts_lose_neither() {
    let stored = stored_after(json!(Project::default()), |project| {
        workflow! {
            <Interleave
                before={|| project.kind().push("callback".into())}
                meanwhile={|| project.phase().set("task".into())}
                after={|| project.findings().push(Meta::default())}
            />
        }
    })
    .await;
    assert_eq!((&stored["type"], &stored["phase"]), (&json!(["callback"]), &json!("task")));
}

#[tokio::test]
#[ignore = "slow"]
async fn a_counter_beside_a_mebibyte_costs_the_counter_for_five_thousand_rounds() {
    #[derive(Clone, PartialEq, Serialize, Deserialize, Store)]
    #[serde(rename_all = "camelCase")]
    struct Big {
        plan_text: String,
        round_count: u32,
    }

    let folder = tempfile::tempdir().unwrap();
    let db = Db::open(folder.path().join("state.db")).await.unwrap();
    let big = create_persisted_store("big", Big { plan_text: "x".repeat(1 << 20), round_count: 0 });
    let tree = workflow! {
        <Ralph max_iterations=5000 until={|| big.round_count().get() == 5000}>
            big.round_count().update(|n| *n += 1);
        </Ralph>
    };
    Runner::new().db(db.clone()).run(tree).await.unwrap();
    assert_eq!(db.state().get::<Big>("big").await.unwrap().unwrap().round_count, 5000);
    db.close().await.unwrap();
    let bytes = folder.path().join("state.db").metadata().unwrap().len();
    assert!(bytes < 6 << 20, "{bytes} bytes");
}
