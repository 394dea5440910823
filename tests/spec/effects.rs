//! Effects, mounting, cleanup and context.

use std::sync::{Arc, OnceLock};

use smithers::prelude::*;

use crate::log::{Log, Say};
use crate::signals::{failure_of, watch};

#[test]
fn an_outer_effect_runs_first_and_disposes_of_the_inner_one() {
    let (log, [outer, inner]) = (Log::new(), [0, 0].map(create_signal));
    create_effect(move || {
        let round = outer.get();
        on_cleanup(move || log.push(format!("clean {round}")));
        watch(log, "inner", move || (round, inner.get()));
    });
    inner.set(1);
    batch(|| [inner, outer].map(|signal| signal.set(2)));
    inner.set(3);
    assert_eq!(log.take(), "inner=(0, 0), inner=(0, 1), clean 0, inner=(2, 2), inner=(2, 3)");
}

#[tokio::test]
async fn a_component_mounts_works_cleans_up_and_then_hears_nothing() {
    #[component]
    fn Watching(log: Log, n: Signal<u32>) -> Workflow {
        on_cleanup(move || {
            log.push("first cleanup");
            n.set(5);
        });
        on_mount(move || log.push("mounted"));
        watch(log, "n", move || n.get());
        on_cleanup(move || log.push("second cleanup"));
        log.push("body");
        workflow! { <Say log={log} on_finished={|_| n.set(1)}>"step"</Say> }
    }

    let (log, n) = (Log::new(), create_signal(0));
    smithers::run(workflow! { <Watching log={log} n={n} /> n.set(2); }).await.unwrap();
    assert_eq!(log.take(), "body, mounted, n=0, step, n=1, second cleanup, first cleanup");
}

#[tokio::test]
async fn cleanup_runs_after_a_failure_and_the_signals_are_gone() {
    #[component]
    fn Leaking(log: Log, leak: &OnceLock<Signal<u32>>) -> Workflow {
        let own = *leak.get_or_init(|| create_signal(7));
        on_cleanup(move || log.push(own));
        workflow! { <Fail /> }
    }

    let (log, leak) = (Log::new(), Arc::new(OnceLock::new()));
    let tree = workflow! {
        <Try><Leaking log={log} leak={&leak} /></Try>
        leak.get().unwrap().get();
    };
    assert!(failure_of(tree).await.contains("used after its component ended"));
    assert_eq!(log.take(), "7");
}

#[tokio::test]
async fn async_effects_and_mounts_hold_their_component_open() {
    #[component]
    fn Mirror(log: Log) -> Workflow {
        let [tracked, late] = [0, 0].map(create_signal);
        on_mount(async move || {
            tokio::task::yield_now().await;
            use_db().state().set("mounted", true).await?;
            Ok(())
        });
        create_effect(async move || {
            let seen = tracked.get();
            tokio::task::yield_now().await;
            late.get();
            log.push(seen);
        });
        workflow! { <Task run={async || {}} /> late.set(1); tracked.set(1); }
    }

    let log = Log::new();
    smithers::run(workflow! {
        <Mirror log={log} />
        log.push(use_db().state().get_all().await?["mounted"].clone());
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "0, 1, true");
}

#[tokio::test]
async fn an_async_effect_that_fails_late_fails_its_component() {
    #[component]
    fn Failing() -> Workflow {
        create_effect(async || -> anyhow::Result<()> {
            tokio::task::yield_now().await;
            anyhow::bail!("no disk")
        });
        workflow! {}
    }
    assert!(failure_of(workflow! { <Failing /> }).await.contains("no disk"));
}

#[tokio::test]
async fn a_failing_effect_undoes_the_write_and_stays_subscribed() {
    let (log, n) = (Log::new(), create_signal(1_u32));
    let share = create_memo(move || 12 / n.get());
    watch(log, "share", move || share.get());
    let failure = failure_of(workflow! { n.set(0); }).await;
    assert!(failure.contains("the effect created at") && failure.contains("zero"), "{failure}");
    assert_eq!(n.get(), 1);
    n.set(2);
    assert_eq!(log.take(), "share=12, share=12, share=6");
}

#[tokio::test]
async fn effects_that_feed_each_other_are_an_error() {
    let ([on, a, b], place) =
        ([0, 0, 0].map(|n| create_signal(n * 2)), format!("{}:{}", file!(), line!()));
    create_effect(move || b.set(a.get() + on.get()));
    create_effect(move || a.set(b.get()));
    let failure = failure_of(workflow! { on.set(1); }).await;
    assert!(failure.contains("feeding each other") && failure.contains(&place), "{failure}");
    assert_eq!([on, a, b].map(|signal| signal.get()), [0, 0, 0]);
}

#[tokio::test]
async fn an_async_effect_may_run_often_but_not_feed_itself() {
    #[component]
    fn Follow(from: Signal<u32>, to: Signal<u32>, writes: u32) -> Workflow {
        create_effect(async move || {
            let seen = from.get();
            tokio::task::yield_now().await;
            to.set((seen + 1).min(1500));
        });
        workflow! { for n in 0..writes { from.set(n); } }
    }
    let [a, b, n] = [0, 0, 0].map(create_signal);
    smithers::run(workflow! { <Follow from={a} to={b} writes=1200 /> }).await.unwrap();

    let failure = failure_of(workflow! { <Follow from={n} to={n} writes=0 /> }).await;
    assert!(failure.contains("feeding each other") && failure.contains(file!()), "{failure}");
}

#[test]
fn many_effects_that_write_one_total_are_no_cycle() {
    let [tick, total, shown] = [0, 0, 0].map(create_signal);
    create_effect(move || shown.set(total.get()));
    for _ in 0..2000 {
        create_effect(move || total.update(|total| *total += tick.get()));
    }
    tick.set(1);
    assert_eq!(shown.get(), 2000);
}

#[tokio::test]
async fn context_comes_from_the_nearest_component_above() {
    #[component]
    fn Model(value: &'static str, children: Children) -> Workflow {
        provide_context(value);
        workflow! { {children} }
    }

    #[component]
    fn Reader(log: Log) -> Workflow {
        log.push(use_context().unwrap_or("none"));
        workflow! {}
    }

    let log = Log::new();
    smithers::run(workflow! {
        <Model value="outer">
            <Model value="inner"><Reader log={log} /></Model>
            <Reader log={log} />
            <Task run={async || {}} on_finished={|()| log.push(use_context().unwrap_or("none"))} />
        </Model>
        <Reader log={log} />
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "inner, outer, outer, none");
}
