//! What a callback writes is its own until it returns, and is discarded if it fails.

use smithers::prelude::*;

use crate::log::{Latch, Log};
use crate::signals::{failure_of, watch};

/// Runs `meanwhile` as a task while the callback is between `before` and `after`.
#[component]
pub fn Interleave(before: Action, meanwhile: Action, after: Option<Action>) -> Workflow {
    let (begun, seen) = (Latch::new(), Latch::new());
    workflow! {
        <Parallel>
            <Task run={async || {}} on_finished={async |()| {
                before.call().await?;
                begun.open();
                seen.opened().await;
                match &after { Some(after) => after.call().await, None => Ok(()) }
            }} />
            <Task run={async || {
                begun.opened().await;
                meanwhile.call_directly().await?;
                seen.open();
                Ok(())
            }} />
        </Parallel>
    }
}

#[tokio::test]
async fn signals_memos_keys_and_effects_wait_for_the_callback_to_return() {
    let (log, n) = (Log::new(), create_persisted("n", 1));
    let double = create_memo(move || n.get() * 2);
    watch(log, "effect", move || n.get());
    let show = async move |who| {
        let stored = use_db().state().get::<u32>("n").await.unwrap();
        log.push(format!("{who} {n} {double} {stored:?}"));
    };
    smithers::run(workflow! {
        <Interleave
            before={|| n.set(5)}
            meanwhile={async || show("other").await}
            after={async || show("own").await}
        />
        show("later").await;
    })
    .await
    .unwrap();
    assert_eq!(
        log.take(),
        "effect=1, other 1 2 Some(1), own 5 10 Some(5), effect=5, later 5 10 Some(5)"
    );
}

#[tokio::test]
async fn a_memo_in_a_callback_agrees_with_the_signals_that_it_reads() {
    let (log, [own, shared]) = (Log::new(), [0, 0].map(create_signal));
    let sum = create_memo(move || own.get() + shared.get());
    smithers::run(workflow! {
        <Interleave
            before={|| { own.set(1); log.push(sum); }}
            meanwhile={|| shared.set(10)}
            after={|| log.push(format!("{own}+{shared}={sum}"))}
        />
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "1, 1+10=11");
}

#[tokio::test]
async fn a_failed_callback_leaves_nothing_behind() {
    let (log, db) = (Log::new(), Db::in_memory().await.unwrap());
    let (memory, kept) = (create_signal(0), create_persisted("kept", 0));
    watch(log, "memory", move || memory.get());
    let tree = workflow! {
        <Task run={async || {}} on_finished={async |()| -> anyhow::Result<()> {
            memory.set(1);
            kept.set(1);
            use_db().state().set("key", 1).await?;
            use_db().vcs().add_report(NewReport::new("note", "lost")).await?;
            anyhow::bail!("changed my mind")
        }} />
    };
    smithers::Runner::new().db(db.clone()).run(tree).await.unwrap_err();
    assert_eq!((log.take().as_str(), memory.get(), kept.get()), ("memory=0", 0, 0));
    assert_eq!(db.state().get_all().await.unwrap(), [("kept".into(), 0.into())].into());
    assert!(db.vcs().reports().await.unwrap().is_empty());
}

#[tokio::test]
async fn an_update_that_was_overtaken_is_refused_rather_than_lost() {
    let n = create_signal(0);
    let tree = workflow! {
        <Interleave before={|| n.update(|n| *n += 1)} meanwhile={|| n.update(|n| *n += 10)} />
    };
    assert!(failure_of(tree).await.contains("one of the writes would be lost"));
    assert_eq!(n.get(), 10);
}

#[tokio::test]
async fn callbacks_of_parallel_steps_run_one_at_a_time() {
    let (log, total) = (Log::new(), create_signal(0));
    smithers::run(workflow! {
        <Parallel>
            for _ in 0..3 {
                <Task run={async || {}} on_finished={async |()| {
                    let seen = total.get();
                    tokio::task::yield_now().await;
                    total.set(seen + 1);
                    log.push(total);
                }} />
            }
        </Parallel>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "1, 2, 3");
}
