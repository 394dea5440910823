//! The five scheduling rules.

use smithers::prelude::*;

use crate::log::{Latch, Log, Say};

#[tokio::test]
async fn siblings_run_in_order_and_read_when_their_turn_comes() {
    let (log, n) = (Log::new(), create_signal(0));
    smithers::run(workflow! {
        <Say log={log} on_finished={|_| n.set(1)}>"first sees {n}"</Say>
        <Say log={log}>"second sees {n}"</Say>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "first sees 0, second sees 1");
}

#[tokio::test]
async fn max_concurrency_counts_children_and_items_but_not_the_steps_inside_them() {
    let (log, latch) = (Log::new(), Latch::new());
    smithers::run(workflow! {
        <Parallel max_concurrency=2>
            <Parallel>
                <Say log={log} after={latch}>"a1"</Say>
                <Say log={log} after={latch}>"a2"</Say>
            </Parallel>
            for item in ["b", "c"] {
                <Say log={log}>{item}</Say>
                log.push(format!("{item} is over"));
            }
            <Task run={|| latch.open()} />
        </Parallel>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "a1, a2, b, b is over, c, c is over, a1 ends, a2 ends");
}

#[tokio::test]
async fn a_region_stays_subscribed_while_its_neighbours_work_and_runs_once() {
    let (log, on) = (Log::new(), create_signal(false));
    smithers::run(workflow! {
        if on.get() { <Say log={log} on_finished={|_| on.set(false)}>"earlier"</Say> }
        if !on.get() { <Say log={log} on_finished={|_| on.set(true)}>"later"</Say> }
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "later, earlier");
}

#[tokio::test]
async fn a_list_does_not_go_back_past_an_element_and_a_sequence_never_does() {
    let (log, on) = (Log::new(), create_signal(false));
    smithers::run(workflow! {
        if on.get() { <Say log={log}>"before the element"</Say> }
        <Sequence>
            if on.get() { <Say log={log}>"earlier"</Say> }
            for n in 0..1 + u8::from(on.get()) { <Say log={log} on_finished={|_| on.set(true)}>"item {n}"</Say> }
            if on.get() { <Say log={log}>"later"</Say> }
        </Sequence>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "item 0, later");
}

#[tokio::test]
async fn in_a_parallel_every_child_is_a_neighbour_and_another_thread_may_write() {
    let (log, on, latch) = (Log::new(), create_signal(false), Latch::new());
    smithers::run(workflow! {
        <Parallel>
            if on.get() { <Say log={log} on_finished={|_| latch.open()}>"woken"</Say> }
            <Task run={async || {
                std::thread::spawn(move || on.set(true));
                latch.opened().await;
            }} />
        </Parallel>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "woken");
}

#[tokio::test]
async fn a_for_picks_up_new_keys_and_forgets_unstarted_ones_that_left() {
    let (log, keys) = (Log::new(), create_signal(vec!["a", "b"]));
    smithers::run(workflow! {
        for key in keys.get() {
            <Say log={log} on_finished={|_| keys.set(vec!["c", "a"])}>{key}</Say>
        }
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "a, c");
}

#[tokio::test]
async fn an_item_of_only_regions_takes_no_place_until_it_has_work() {
    let (log, turn) = (Log::new(), create_signal(3));
    smithers::run(workflow! {
        <Parallel max_concurrency=1>
            for n in 1..=4 {
                if turn.get() == n { <Say log={log} on_finished={|_| turn.set(n - 1)}>{n}</Say> }
            }
        </Parallel>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "3, 2, 1");
}

#[tokio::test]
async fn a_duplicate_explicit_key_is_named_before_any_item_runs() {
    let log = Log::new();
    let failed = smithers::run(workflow! {
        for key in ["a", "b", "b"] key key { <Say log={log}>{key}</Say> }
    })
    .await
    .unwrap_err();
    assert_eq!(log.take(), "");
    assert!(failed.to_string().starts_with("failed: for: two items have the key `b`"), "{failed}");
}

#[tokio::test]
async fn started_work_finishes_after_a_failure_and_no_new_sibling_starts() {
    let (log, latch) = (Log::new(), Latch::new());
    let failed = smithers::run(workflow! {
        <Parallel max_concurrency=2>
            <><Say log={log} after={latch}>"slow"</Say> <Say log={log}>"rest of its branch"</Say></>
            <Task<()> name="bad" run={async || anyhow::bail!("broken")} on_error={|_| latch.open()} />
            <Say log={log}>"unstarted"</Say>
        </Parallel>
        <Say log={log}>"after"</Say>
    })
    .await
    .unwrap_err();
    assert_eq!(log.take(), "slow, slow ends, rest of its branch");
    assert_eq!(
        (failed.to_string().as_str(), failed.exit_code()),
        ("failed: Parallel/Task(bad): broken", 1)
    );
    assert!(
        failed.failure().unwrap().location().unwrap().starts_with("tests/engine/scheduling.rs:")
    );
}

#[tokio::test]
async fn keep_going_runs_all_that_can_run_and_fails_with_the_list() {
    let log = Log::new();
    let failed = smithers::run(workflow! {
        <Parallel max_concurrency=1 keep_going>
            for n in 1..=4 {
                <Say log={log}>{n}</Say>
                if n % 2 == 1 { <Fail reason={format!("{n} is odd")} /> }
            }
        </Parallel>
    })
    .await
    .unwrap_err();
    assert_eq!(log.take(), "1, 2, 3, 4");
    let messages: Vec<_> = failed.failure().unwrap().all().iter().map(Failure::message).collect();
    assert_eq!(messages, ["1 is odd", "3 is odd"]);
}

#[tokio::test]
async fn started_work_finishes_though_its_condition_turns_false_or_a_break_is_reached() {
    let (log, on, latch) = (Log::new(), create_signal(true), Latch::new());
    smithers::run(workflow! {
        <Ralph>
            <Parallel>
                if on.get() { <Say log={log} after={latch}>"slow"</Say> <Say log={log}>"rest"</Say> }
                <><Task run={|| on.set(false)} /> latch.open(); <Break /></>
            </Parallel>
            <Say log={log}>"after the break"</Say>
        </Ralph>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "slow, slow ends, rest");
}

#[tokio::test]
async fn stop_interrupts_what_is_running_and_exits_with_success() {
    let (log, never) = (Log::new(), Latch::new());
    let stopped = smithers::run(workflow! {
        <Try>
            <Parallel>
                <Say log={log} after={never}>"slow"</Say>
                <><Say log={log}>"quick"</Say> <Stop reason="enough" /></>
            </Parallel>
        </Try>
        <Say log={log}>"after"</Say>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "slow, quick");
    assert_eq!((stopped.to_string().as_str(), stopped.exit_code()), ("stopped: enough", 0));
}

#[tokio::test]
async fn stop_does_not_hide_a_failure_beside_it() {
    let failed = smithers::run(workflow! {
        <Parallel>
            <><Task run={|| {}} /> <Stop /></>
            <Fail reason="broken" />
        </Parallel>
    })
    .await
    .unwrap_err();
    assert_eq!(failed.to_string(), "failed: Parallel/Fail: broken");
}

#[tokio::test]
async fn a_panic_anywhere_is_a_failure_with_a_place() {
    let boom = || -> bool { std::panic::resume_unwind(Box::new("boom")) };
    let workflows: [(&str, Workflow); 5] = [
        ("Task", workflow! { <Task run={async || Ok(boom())} /> }),
        ("Task", workflow! { <Task run={|| {}} once={boom()} /> }),
        ("statement", workflow! { boom(); }),
        ("if", workflow! { if boom() { <Stop /> } }),
        ("for/[1]/if", workflow! { for n in 1..3 { let _ = n; if boom() { <Stop /> } } }),
    ];
    for (path, workflow) in workflows {
        let failed = smithers::run(workflow).await.unwrap_err();
        assert_eq!(failed.to_string(), format!("failed: {path}: panicked: boom"));
        assert_eq!(failed.failure().unwrap().kind(), &FailureKind::Panic);
    }
}

#[tokio::test]
async fn misplaced_control_is_an_error() {
    #[component]
    fn Endless() -> Workflow {
        workflow! { for n in 0..1 { if n == 0 { <Parallel><Endless /><></></Parallel> } } }
    }
    let workflows: [(&str, Workflow); 6] = [
        ("more than 1000000 items", workflow! { for _ in 1_u64.. { <Stop /> } }),
        ("more than 1000000 items", workflow! { for _ in (1..).filter(|n| n > &0) { <Stop /> } }),
        ("outside any `<Ralph>`", workflow! { <Break /> }),
        ("`max_concurrency` is 0", workflow! { <Parallel max_concurrency=0><Stop /></Parallel> }),
        ("a limit of 0 iterations", workflow! { <Ralph max_iterations=0><Stop /></Ralph> }),
        ("nested more than 200 deep", workflow! { <Endless /> }),
    ];
    for (message, workflow) in workflows {
        let failed = smithers::run(workflow).await.unwrap_err();
        assert!(failed.to_string().contains(message), "{failed}");
    }
}

#[tokio::test]
async fn every_node_is_a_tracing_span_inside_its_parents() {
    use tracing::span::{Attributes, Id, Record};

    /// Logs each node's span as `id<parent label`.
    struct Spans(Log, std::sync::atomic::AtomicU64);

    impl tracing::Subscriber for Spans {
        fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
            metadata.name() == "node"
        }

        fn new_span(&self, span: &Attributes<'_>) -> Id {
            let id = self.1.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            span.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
                if field.name() == "label" {
                    self.0
                        .push(format!("{id}<{} {value:?}", span.parent().map_or(0, Id::into_u64)));
                }
            });
            Id::from_u64(id)
        }

        fn record(&self, _: &Id, _: &Record<'_>) {}
        fn record_follows_from(&self, _: &Id, _: &Id) {}
        fn event(&self, _: &tracing::Event<'_>) {}
        fn enter(&self, _: &Id) {}
        fn exit(&self, _: &Id) {}
    }

    let log = Log::new();
    // With one subscriber alone, tracing caches what the first thread to reach a span thinks of it.
    let _another = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
    let _subscribed = tracing::subscriber::set_default(Spans(log, 1.into()));
    smithers::run(workflow! { <Ralph><Task name="t" run={|| {}} /><Break /></Ralph> })
        .await
        .unwrap();
    assert_eq!(log.take(), r##"1<0 "", 2<1 "Ralph", 3<2 "#1", 4<3 "Task(t)", 5<3 "Break""##);
}
