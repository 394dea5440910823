//! Signals on several threads: closures may wait for other threads, and no write is lost.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smithers::prelude::*;

use crate::log::Log;
use crate::signals::watch;

/// Only a hang takes this long.
const HANG: Duration = Duration::from_secs(120);

/// Runs `work` on a new thread and waits for it. A panic there becomes its message.
fn try_on_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, String> {
    let (ended, has_ended) = channel::<()>();
    let thread = thread::spawn(move || {
        let _ended = ended;
        work()
    });
    let hung = has_ended.recv_timeout(HANG) == Err(std::sync::mpsc::RecvTimeoutError::Timeout);
    assert!(!hung, "the thread hangs");
    thread.join().map_err(|panic| *panic.downcast::<String>().unwrap())
}

fn on_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    try_on_thread(work).unwrap()
}

/// Runs `work` on four threads that start together, and gives each its number.
fn on_four_threads(work: impl Fn(usize) + Sync) {
    let start = Barrier::new(4);
    thread::scope(|threads| {
        for number in 0..4 {
            let (start, work) = (&start, &work);
            threads.spawn(move || {
                start.wait();
                work(number);
            });
        }
    });
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Closure {
    Effect,
    Memo,
    Batch,
    Update,
}

/// Calls `body` once, from inside the given kind of closure.
fn inside(closure: Closure, body: impl Fn() + Send + Sync + 'static) {
    let own = create_signal(0);
    match closure {
        Closure::Effect => {
            create_effect(move || {
                if own.get() == 1 {
                    body();
                }
            });
            own.set(1);
        }
        Closure::Memo => create_memo(body).get(),
        Closure::Batch => batch(|| {
            own.set(1);
            body();
        }),
        Closure::Update => own.update(|own| {
            *own = 1;
            body();
        }),
    }
    assert_eq!(own.get(), i32::from(closure != Closure::Memo));
}

/// Has the closure wait for threads that set, update and batch `n`, and read a stale memo of it.
fn wait_for_threads(closure: Closure, n: Signal<i32>) {
    let log = Log::new();
    let double = create_memo(move || n.get() * 2);
    inside(closure, move || {
        on_thread(move || n.set(1));
        log.push(on_thread(move || double.get()));
        on_thread(move || n.update(|n| *n += 10));
        on_thread(move || batch(|| n.set(n.get() + 100)));
        log.push(n.get());
    });
    assert_eq!(log.take(), "2, 111");
    assert_eq!(double.get(), 222);
}

fn outside_a_run(closure: Closure) {
    let log = Log::new();
    let n = create_signal(0);
    watch(log, "n", move || n.get());
    wait_for_threads(closure, n);
    assert_eq!(log.take(), "n=0, n=1, n=11, n=111");
}

/// From a task, whose writes commit at once, and from a statement, which is a transaction.
async fn inside_a_run(closure: Closure) {
    #[component]
    fn Waits(closure: Closure) -> Workflow {
        let by_task = create_persisted("by_task", 0);
        let by_statement = create_persisted("by_statement", 0);
        workflow! {
            <Task run={async || wait_for_threads(closure, by_task)} />
            inside(closure, move || on_thread(move || by_statement.set(7)));
            assert_eq!(use_db().state().get("by_task").await?, Some(111));
            assert_eq!(use_db().state().get("by_statement").await?, Some(7));
        }
    }
    smithers::run(workflow! { <Waits closure={closure} /> }).await.unwrap();
}

#[tokio::test]
async fn an_effect_may_wait_for_threads_that_write() {
    outside_a_run(Closure::Effect);
    inside_a_run(Closure::Effect).await;
}

#[tokio::test]
async fn a_memo_may_wait_for_threads_that_write() {
    outside_a_run(Closure::Memo);
    inside_a_run(Closure::Memo).await;
}

#[tokio::test]
async fn a_batch_may_wait_for_threads_that_write() {
    outside_a_run(Closure::Batch);
    inside_a_run(Closure::Batch).await;
}

#[tokio::test]
async fn an_update_may_wait_for_threads_that_write() {
    outside_a_run(Closure::Update);
    inside_a_run(Closure::Update).await;
}

#[test]
fn an_effect_sees_none_of_a_commit_made_while_it_runs_and_then_runs_again() {
    for through_memos in [false, true] {
        let log = Log::new();
        let [a, b] = [0, 0].map(create_signal);
        let memos = [a, b].map(|signal| create_memo(move || signal.get()));
        assert_eq!(memos.map(|memo| memo.get()), [0, 0]);
        let read = move |i: usize| if through_memos { memos[i].get() } else { [a, b][i].get() };
        create_effect(move || {
            let first = read(0);
            on_thread(move || {
                batch(|| [a, b].map(|signal| signal.set(1)));
                assert_eq!(read(1), 1);
            });
            log.push(format!("{first} {}", read(1)));
        });
        assert_eq!(log.take(), "0 0, 1 1");
        b.set(1);
        assert_eq!(log.take(), "");
    }
}

#[test]
fn a_memo_sees_none_of_a_commit_made_while_it_runs_and_is_then_stale() {
    let [a, b] = [0, 0].map(create_signal);
    let both = create_memo(move || {
        let first = a.get();
        on_thread(move || batch(|| [a, b].map(|signal| signal.set(1))));
        (first, b.get())
    });
    assert_eq!(both.get(), (0, 0));
    assert_eq!(both.get(), (1, 1));
}

#[test]
fn a_failing_effect_undoes_its_commit_but_not_that_of_a_thread_that_it_waited_for() {
    let [own, other] = [0, 0].map(create_signal);
    create_effect(move || {
        if own.get() == 1 {
            on_thread(move || other.set(1));
            anyhow::bail!("refused");
        }
        Ok(())
    });
    assert!(try_on_thread(move || own.set(1)).unwrap_err().contains("refused"));
    assert_eq!((own.get(), other.get()), (0, 1));
}

#[test]
fn a_batch_that_only_sets_a_signal_may_wait_for_a_thread_that_writes_it() {
    let log = Log::new();
    let n = create_signal(0);
    watch(log, "n", move || n.get());
    batch(|| {
        n.set(5);
        on_thread(move || n.update(|n| *n += 1));
    });
    assert_eq!(log.take(), "n=0, n=1, n=5");
}

#[test]
fn a_batch_fails_rather_than_overwrite_a_write_that_came_after_its_read() {
    let n = create_signal(0);
    let failure = try_on_thread(move || {
        batch(|| {
            let read = n.get();
            on_thread(move || n.set(10));
            n.set(read + 1);
        })
    });
    assert!(failure.unwrap_err().contains("after this `batch` read it"));
    assert_eq!(n.get(), 10);
}

#[test]
#[ignore = "slow"]
fn waiting_for_a_thread_that_writes_the_signal_being_changed_is_an_error_in_that_thread() {
    fn refused(n: Signal<i32>) {
        let error = try_on_thread(move || n.update(|n| *n += 10)).unwrap_err();
        assert!(error.contains("threads.rs") && error.contains("was not written"), "{error}");
    }
    // Each case waits out the limit, so they run side by side.
    on_four_threads(|case| {
        let n = create_signal(0);
        match case {
            0 => n.update(|value| {
                *value += 1;
                refused(n);
            }),
            1 => batch(|| {
                n.update(|n| *n += 1);
                refused(n);
            }),
            2 => {
                create_effect(move || {
                    if n.get() == 1 {
                        refused(n);
                    }
                });
                n.set(1);
            }
            _ => batch(|| {
                n.update(|n| *n += 1);
                create_memo(move || refused(n)).get();
            }),
        }
        assert_eq!(n.get(), 1);
    });
}

#[test]
fn an_update_waits_for_one_that_has_outlasted_its_turn() {
    let [n, other] = [0, 0].map(create_signal);
    let second = n.update(|value| {
        let second = thread::spawn(move || {
            batch(|| {
                other.update(|other| *other += 1);
                n.update(|n| *n *= 10);
            });
        });
        // This returns only once the update that we are in has lost its turn.
        on_thread(|| create_signal(0).set(1));
        *value += 1;
        second
    });
    second.join().unwrap();
    assert_eq!((n.get(), other.get()), (10, 1));
}

/// Holds a closure up until the test lets it go.
#[derive(Clone)]
struct Blocker {
    entered: Sender<()>,
    released: Arc<Mutex<Receiver<()>>>,
}

#[test]
fn a_slow_closure_in_one_run_does_not_hold_up_another_run() {
    #[component]
    fn Slow(closure: Closure, blocker: Blocker) -> Workflow {
        workflow! {
            <Task run={async || {
                let blocker = blocker.clone();
                inside(closure, move || {
                    blocker.entered.send(()).unwrap();
                    blocker.released.lock().recv().unwrap();
                });
            }} />
        }
    }

    #[component]
    fn Quick(log: Log) -> Workflow {
        let n = create_persisted("n", 0);
        let double = create_memo(move || n.get() * 2);
        watch(log, "double", move || double.get());
        workflow! {
            <Ralph until={|| double.get() == 4}>
                <Task run={async || n.update(|n| *n += 1)} />
            </Ralph>
        }
    }

    fn run(tree: Workflow) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(smithers::run(tree)).unwrap();
    }

    for closure in [Closure::Memo, Closure::Effect, Closure::Batch, Closure::Update] {
        let log = Log::new();
        let (entered, has_entered) = channel();
        let (release, released) = channel();
        let blocker = Blocker { entered, released: Arc::new(Mutex::new(released)) };
        let slow = thread::spawn(move || {
            run(workflow! { <Slow closure={closure} blocker={blocker.clone()} /> });
        });
        has_entered.recv().unwrap();
        on_thread(move || run(workflow! { <Quick log={log} /> }));
        assert_eq!(log.take(), "double=0, double=2, double=4", "{closure:?}");
        release.send(()).unwrap();
        slow.join().unwrap();
    }
}

/// Adds 400 to both signals, in batches that take them in opposite orders.
fn add_in_opposite_orders(a: Signal<i32>, b: Signal<i32>) {
    on_four_threads(|number| {
        let order = if number % 2 == 0 { [a, b] } else { [b, a] };
        for _ in 0..100 {
            batch(|| {
                order[0].update(|n| *n += 1);
                thread::yield_now();
                order[1].set(order[1].get() + 1);
            });
        }
    });
}

#[tokio::test]
async fn batches_that_take_signals_in_opposite_orders_neither_hang_nor_fail() {
    #[component]
    fn Adds(outer: Signal<i32>) -> Workflow {
        let inner = create_persisted("inner", 400);
        create_effect(move || assert_eq!(inner.get(), outer.get()));
        workflow! {
            <Task run={async || add_in_opposite_orders(inner, outer)} />
            assert_eq!(use_db().state().get("inner").await?, Some(800));
        }
    }

    let [a, b] = [0, 0].map(create_signal);
    add_in_opposite_orders(a, b);
    assert_eq!((a.get(), b.get()), (400, 400));
    smithers::run(workflow! { <Adds outer={a} /> }).await.unwrap();
    assert_eq!(a.get(), 800);
}

#[test]
fn a_memo_that_threads_read_while_others_write_sees_whole_batches_and_ends_up_to_date() {
    let [up, down] = [0, 0].map(create_signal);
    let inner = create_memo(move || up.get());
    let both = create_memo(move || {
        let first = inner.get();
        thread::yield_now();
        (first, down.get())
    });
    on_four_threads(|number| {
        for _ in 0..500 {
            if number < 2 {
                batch(|| {
                    up.update(|n| *n += 1);
                    down.update(|n| *n -= 1);
                });
            }
            let (up, down) = both.get();
            assert_eq!(up, -down);
        }
    });
    assert_eq!(both.get(), (1000, -1000));
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, Store)]
struct Tally {
    count: usize,
    order: Vec<usize>,
}

#[tokio::test]
async fn storage_gets_the_writes_of_many_threads_in_the_order_in_which_they_were_applied() {
    #[component]
    fn Counts() -> Workflow {
        let tally = create_persisted_store("tally", Tally::default());
        let bound = create_persisted("bound", 0);
        let write = move |db: Db| {
            let runtime = tokio::runtime::Handle::current();
            on_four_threads(|number| {
                for _ in 0..25 {
                    tally.count().update(|count| *count += 1);
                    tally.order().push(number);
                    bound.update(|n| *n += 1);
                    for key in ["bound", "unbound"] {
                        let state = db.state();
                        let add = state.update(key, |n: Option<i32>| n.unwrap_or(0) + 1);
                        runtime.block_on(add).unwrap();
                    }
                }
            });
        };
        workflow! {
            <Task run={async || {
                let db = use_db();
                Ok(tokio::task::spawn_blocking(move || write(db)).await?)
            }} />
            assert_eq!((tally.count().get(), tally.order().len(), bound.get()), (100, 100, 200));
            assert!(use_db().state().get("tally").await? == Some(tally.get()));
            assert_eq!(use_db().state().get("bound").await?, Some(200));
            assert_eq!(use_db().state().get("unbound").await?, Some(100));
        }
    }
    smithers::run(workflow! { <Counts /> }).await.unwrap();
}

#[test]
fn a_serialize_that_waits_for_another_run_does_not_hold_that_up() {
    static OTHER_RUN_ENDED: Mutex<bool> = Mutex::new(false);

    /// Runs another workflow on another thread, each time a changed one is encoded.
    #[derive(Clone, PartialEq, Deserialize)]
    struct Slow(bool);

    impl Serialize for Slow {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            if self.0 {
                on_thread(|| run(workflow! { <Writes value={1} initial={0} /> }));
                *OTHER_RUN_ENDED.lock() = true;
            }
            self.0.serialize(serializer)
        }
    }

    #[component]
    fn Writes<T: smithers::SignalValue + Recordable>(initial: T, value: T) -> Workflow {
        let signal = create_signal(initial);
        workflow! { signal.set(value.clone()); }
    }

    fn run(tree: Workflow) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let db = runtime.block_on(Db::in_memory()).unwrap();
        runtime.block_on(smithers::Runner::new().db(db).run(tree)).unwrap();
    }

    run(workflow! { <Writes initial={Slow(false)} value={Slow(true)} /> });
    assert!(*OTHER_RUN_ENDED.lock());
}
