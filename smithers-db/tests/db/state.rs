use std::pin::pin;
use std::task::{Context, Waker};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smithers_db::engine::*;
use smithers_db::*;

use crate::fixtures::*;

#[tokio::test]
async fn a_key_is_missing_then_set_then_deleted() {
    let state = memory().await.state();
    assert!(state.get_all().await.unwrap().is_empty());
    assert_eq!(state.get::<u8>("n").await, Ok(None));
    state.set("n", 1).await.unwrap();
    assert_eq!(state.get("n").await, Ok(Some(1)));
    state.delete("n").await.unwrap();
    state.delete("n").await.unwrap();
    assert_eq!(state.get::<u8>("n").await, Ok(None));
    assert_eq!(state.history("n").await.unwrap().len(), 2);
}

#[tokio::test]
async fn null_is_a_value() {
    let state = memory().await.state();
    state.set("failure", None::<String>).await.unwrap();
    assert_eq!(state.get::<Option<String>>("failure").await, Ok(Some(None)));
}

#[tokio::test]
async fn any_text_is_a_key() {
    let state = memory().await.state();
    let keys = ["", "a", "a\0b", "a\0c", "\"'\\; --", "12", "012", "日本語\n", "$.x"];
    state.set_many(keys.into_iter().zip(0..)).await.unwrap();
    for (key, n) in keys.into_iter().zip(0..) {
        assert_eq!(state.get(key).await, Ok(Some(n)), "{key:?}");
    }
    assert_eq!(state.get_all().await.unwrap().len(), keys.len());
}

#[tokio::test]
async fn history_is_newest_first_with_triggers_and_both_values() {
    let state = memory().await.state();
    state.set("phase", "plan").await.unwrap();
    state.set("phase", "plan").await.unwrap();
    state.set_with_trigger("phase", "review", "agent_completed").await.unwrap();
    state.set_many_with_trigger([("phase", json!("done")), ("n", json!(3))], "end").await.unwrap();

    let history = state.history("phase").await.unwrap();
    let seen: Vec<_> =
        history.iter().map(|t| json!([t.id, t.old_value, t.new_value, t.trigger])).collect();
    let expected = json!([
        [3, "review", "done", "end"],
        [2, "plan", "review", "agent_completed"],
        [1, null, "plan", null]
    ]);
    assert_eq!(Value::from(seen), expected);
    assert!((now() - history[0].created_at.as_millisecond()).abs() < 600_000);
}

#[tokio::test]
async fn pages_join_up_to_the_whole_history() {
    let state = memory().await.state();
    let mut log = "start ".repeat(100);
    for n in 0..20 {
        log += "more ";
        state.set_many([("log", json!(log)), ("n", json!(n))]).await.unwrap();
    }
    for (key, count) in [(Some("log"), 20), (None, 40)] {
        let mut joined = state.history_page(key, Page::first(7)).await.unwrap();
        assert_eq!(joined.len(), 7);
        while joined.len() < count {
            let next = Page::first(7).after(joined.last().unwrap().id);
            joined.extend(state.history_page(key, next).await.unwrap());
        }
        assert_eq!(joined, state.history_page(key, Page::ALL).await.unwrap());
    }
}

#[tokio::test]
async fn restore_replaces_the_whole_state_and_can_be_undone() {
    let state = memory().await.state();
    state.set("phase", "plan").await.unwrap();
    let saved = serde_json::to_string(&state.snapshot().await.unwrap()).unwrap();
    assert_eq!(saved, r#"{"phase":"plan"}"#);
    state.set_many([("phase", "done"), ("extra", "x")]).await.unwrap();
    let before = state.snapshot().await.unwrap();

    state.restore(&serde_json::from_str(&saved).unwrap(), "manual").await.unwrap();
    assert_eq!(json!(state.get_all().await.unwrap()), json!({"phase": "plan"}));
    let history = state.history("extra").await.unwrap();
    assert_eq!(history[0].trigger.as_deref(), Some("manual"));

    state.replay_to(history[1].id).await.unwrap();
    assert_eq!(state.snapshot().await.unwrap(), before);
    assert_eq!(before.get("extra"), Ok(Some("x".to_owned())));
}

#[tokio::test]
async fn an_unknown_transition_changes_nothing() {
    let db = memory().await;
    db.state().set("n", 1).await.unwrap();
    let other = db.with_execution("other").state();
    other.set("n", 2).await.unwrap();
    for id in [0, -1, 2, (1 << 40) + 1, Seq::MAX, Seq::MIN] {
        let expected = Error::UnknownTransition { execution: "default".into(), id };
        assert_eq!(db.state().replay_to(id).await, Err(expected));
    }
    assert_eq!(db.state().history_page(None, Page::ALL).await.unwrap().len(), 1);
    assert_eq!(other.get("n").await, Ok(Some(2)));
}

#[tokio::test]
async fn a_struct_that_gained_a_field_names_key_and_type() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Plan {
        goal: String,
        budget: u32,
    }
    let state = memory().await.state();
    state.set("plan", json!({"goal": "ship"})).await.unwrap();

    let error = state.get::<Plan>("plan").await.unwrap_err();
    let text = error.to_string();
    assert!(
        ["\"plan\"", "Plan`", "missing field `budget`"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    assert_eq!(state.update("plan", Option::<Plan>::unwrap).await.unwrap_err(), error);
    assert_eq!(state.get("plan").await, Ok(Some(json!({"goal": "ship"}))));
}

#[tokio::test]
async fn one_unstorable_value_refuses_the_whole_write() {
    let state = memory().await.state();
    let error = state.set_many([("fine", 1.0), ("score", f64::NAN)]).await.unwrap_err();
    assert!(matches!(&error, Error::Unstorable { key, .. } if key == "score"));
    assert!(error.to_string().contains("NaN"));
    assert!(state.update("score", |_| f64::INFINITY).await.is_err());
    assert!(state.get_all().await.unwrap().is_empty());
}

#[tokio::test]
async fn edge_values_survive_the_file() {
    let folder = Folder::new();
    let value = (u64::MAX, i64::MIN, Some(None::<u8>), Some(()), 0.1 + 0.2, 5e-324, f64::MAX);
    let db = folder.open().await;
    db.state().set("edge", value).await.unwrap();
    db.state().set("zero", 0.0).await.unwrap();
    db.state().set("zero", -0.0).await.unwrap();
    db.close().await.unwrap();

    let state = folder.open().await.state();
    assert_eq!(state.get("edge").await, Ok(Some(value)));
    assert!(state.get::<f64>("zero").await.unwrap().unwrap().is_sign_negative());
}

#[tokio::test]
async fn a_dropped_write_is_whole_or_absent() {
    let folder = Folder::new();
    let state = folder.open().await.state();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..1000 {
        {
            let mut write = pin!(state.set_many(["a", "b", "c"].map(|key| (key, round))));
            for _ in 0..random.u8(..4) {
                if write.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
                    break;
                }
                std::thread::yield_now();
            }
        }
        let all = state.get_all().await.unwrap();
        assert!(all.get("a") == all.get("b") && all.get("b") == all.get("c"), "{all:?}");
        state.set("next", round).await.unwrap();
    }
    assert!((1..1000).contains(&state.history("a").await.unwrap().len()));
}

#[tokio::test]
async fn every_future_can_be_spawned() {
    let db = memory().await;
    let work = async move {
        let (state, tasks) = (db.state(), db.tasks());
        state.set_many([("a", 1), ("b", 2)]).await?;
        state.set_with_trigger("c", &vec![1], "why").await?;
        state.update("a", |n: Option<u8>| n.unwrap_or(0) + 1).await?;
        state.restore(&state.snapshot().await?, None).await?;
        state.replay_to(state.history("a").await?[0].id).await?;
        tasks.complete(tasks.start("kind", "name").await?).await?;
        tasks.with_task("kind", None, async || state.delete("b").await).await?;
        db.vcs().add_report(NewReport::new("note", "title")).await?;
        let journal = db.attach(None).await?.journal;
        journal.past(&[1]).await?;
        journal.commit(finishing(Status::Completed, Some("done"))).await?;
        db.executions().list(Page::ALL).await?;
        db.close().await?;
        state.get::<u8>("a").await
    };
    assert_eq!(tokio::spawn(work).await.unwrap(), Ok(Some(2)));
}

#[test]
fn a_handle_outlives_its_runtime() {
    let runtime = || tokio::runtime::Builder::new_current_thread().build().unwrap();
    let db = runtime().block_on(memory());
    runtime().block_on(db.state().set("n", 1)).unwrap();
    assert_eq!(runtime().block_on(db.state().get("n")), Ok(Some(1)));
}
