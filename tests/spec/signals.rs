//! Signals and memos: what runs again after a write, and what does not.

use smithers::prelude::*;

use crate::log::{Latch, Log, Say};

/// Logs the value now, and whenever it changes.
pub fn watch<T: std::fmt::Debug>(
    log: Log,
    name: &'static str,
    read: impl Fn() -> T + Send + Sync + 'static,
) {
    create_effect(move || log.push(format!("{name}={:?}", read())));
}

/// The message of the failure that ends the workflow.
pub async fn failure_of(tree: Workflow) -> String {
    smithers::run(tree).await.unwrap_err().failure().unwrap().message().to_owned()
}

#[test]
fn a_write_reaches_only_its_readers_and_only_if_it_differs() {
    let (log, a, (b, set_b)) = (Log::new(), create_signal(1), create_signal(1).split());
    watch(log, "a", move || a.get());
    watch(log, "b", move || b.get());
    a.set(1);
    set_b.update(|_| {});
    assert_eq!(log.take(), "a=1, b=1");
    set_b.set(2);
    set_b.update(|b| *b *= 3);
    a.set(2);
    assert_eq!(log.take(), "b=2, b=6, a=2");
}

#[test]
fn a_diamond_computes_each_memo_once_and_shows_no_glitch() {
    let (log, n) = (Log::new(), create_signal(1));
    let times = |factor| {
        create_memo(move || {
            log.push(format!("x{factor}"));
            n.get() * factor
        })
    };
    let (double, triple) = (times(2), times(3));
    watch(log, "both", move || (double.get(), triple.get()));
    n.set(2);
    assert_eq!(log.take(), "x2, x3, both=(2, 3), x2, x3, both=(4, 6)");
}

#[test]
fn a_memo_that_comes_out_the_same_wakes_nobody() {
    let (log, n) = (Log::new(), create_signal(1));
    let odd = create_memo(move || n.get() % 2 == 1);
    watch(log, "odd", move || odd.get());
    n.set(3);
    n.set(4);
    assert_eq!(log.take(), "odd=true, odd=false");
}

#[test]
fn only_what_the_last_run_read_is_tracked() {
    let (log, [first, a, b]) = (Log::new(), [1, 10, 20].map(create_signal));
    watch(
        log,
        "pick",
        move || if first.get() == 1 { a.get() + untrack(|| b.get()) } else { b.get() },
    );
    b.set(21);
    first.set(0);
    a.set(11);
    b.set(22);
    assert_eq!(log.take(), "pick=30, pick=21, pick=22");
}

#[test]
fn a_batch_sees_its_own_writes_and_runs_effects_once() {
    let (log, [a, b]) = (Log::new(), [1, 2].map(create_signal));
    let sum = create_memo(move || a.get() + b.get());
    watch(log, "sum", move || sum.get());
    batch(|| {
        a.set(10);
        log.push(sum);
        batch(|| b.set(20));
        log.push(sum);
    });
    batch(|| [0, 10].map(|value| a.set(value)));
    assert_eq!(log.take(), "sum=3, 12, 30, sum=30");
}

#[test]
fn threads_lose_no_update_and_effects_see_whole_batches() {
    let ([up, down], log) = ([0, 0].map(create_signal), Log::new());
    create_effect(move || log.push(up.get() + down.get()));
    let step = move || {
        up.update(|n| *n += 1);
        down.update(|n| *n -= 1);
    };
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..250).for_each(|_| batch(step)));
        }
    });
    assert_eq!((up.get(), log.take()), (1000, ["0"; 1001].join(", ")));
}

#[tokio::test]
async fn a_write_from_another_thread_wakes_the_run() {
    let (log, ready, waiting) = (Log::new(), create_signal(false), Latch::new());
    let opened = waiting.clone();
    let run = smithers::run(workflow! {
        <Parallel>
            <Sequence><Wait until={ready} /> <Say log={log}>"woken"</Say></Sequence>
            opened.open();
        </Parallel>
    });
    let write = async {
        waiting.opened().await;
        std::thread::spawn(move || ready.set(true));
    };
    tokio::join!(run, write).0.unwrap();
    assert_eq!(log.take(), "woken");
}

#[tokio::test(flavor = "multi_thread")]
async fn many_runs_at_once_do_not_disturb_each_other() {
    #[component]
    fn CountTo(log: Log, goal: u32) -> Workflow {
        let count = create_persisted("count", 0);
        let double = create_memo(move || count.get() * 2);
        watch(log, "double", move || double.get());
        workflow! {
            <Ralph until={|| count.get() == goal}>
                <Task run={async || {}} on_finished={async |()| {
                    count.update(|n| *n += 1);
                    tokio::task::yield_now().await;
                }} />
            </Ralph>
        }
    }

    let start = |run| {
        let (log, goal) = (Log::new(), run % 5);
        (log, goal, tokio::spawn(smithers::run(workflow! { <CountTo log={log} goal={goal} /> })))
    };
    for (log, goal, run) in (0..40_u32).map(start).collect::<Vec<_>>() {
        run.await.unwrap().unwrap();
        let expected: Vec<_> = (0..=goal).map(|n| format!("double={}", n * 2)).collect();
        assert_eq!(log.take(), expected.join(", "));
    }
}

#[tokio::test]
async fn misuse_is_an_error_that_says_where_the_signal_was_created() {
    let (n, place) = (create_signal(0), format!("{}:{}", file!(), line!()));
    let writing = create_memo(move || n.set(1));
    for (tree, problem) in [
        (workflow! { n.update(|value| *value += n.get()); }, "inside its own `update`"),
        (
            workflow! { if n.update(|value| std::mem::replace(value, 1)) == 0 { <Stop /> } },
            "may only read",
        ),
        (workflow! { <Stop reason={n.update(|value| value.to_string())} /> }, "may only read"),
        (workflow! { writing.get(); }, "written in a memo"),
    ] {
        let failure = failure_of(tree).await;
        assert!(failure.contains(problem) && failure.contains(&place), "{failure}");
    }
    assert_eq!(n.get(), 0);
}

fn chain(length: u32, source: Signal<u32>) -> Memo<u32> {
    (1..length)
        .fold(create_memo(move || source.get()), |last, _| create_memo(move || last.get() + 1))
}

#[tokio::test]
async fn a_long_chain_of_memos_gives_a_result_or_an_error() {
    let source = create_signal(1);
    let (long, endless) = (chain(200, source), chain(100_000, source));
    assert_eq!(long.get(), 200);
    source.set(2);
    assert_eq!(long.get(), 201);
    assert_eq!(batch(|| (source.set(3), long.get()).1), 202);
    let failure = failure_of(workflow! { endless.get(); }).await;
    assert!(failure.contains("more than 200 deep"), "{failure}");
}

#[tokio::test]
async fn a_memo_that_reads_itself_is_an_error() {
    let itself = std::sync::Arc::new(std::sync::OnceLock::<Memo<u32>>::new());
    let inner = itself.clone();
    let memo = *itself.get_or_init(|| create_memo(move || inner.get().unwrap().get()));
    assert!(failure_of(workflow! { memo.get(); }).await.contains("depends on itself"));
}
