//! The items of a `for`: repeated keys, and an iterable that has changed before a resume.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::Serialize;
use smithers::prelude::*;

use crate::execution::{Crash, Execution, after_edit};
use crate::log::Say;

/// Crashes in the item at index 1 of `$before`, resumes with `$after`, and gives what that runs.
macro_rules! resumed {
    (for $item:pat in $before:expr => $after:expr $(; key $key:expr)?, $text:expr) => {{
        let execution = Execution::new().await;
        let (log, fuse) = (execution.log, &execution.fuse);
        let started = &std::sync::atomic::AtomicU32::new(0);
        let workflow = |is_resumed: bool| {
            workflow! {
                for $item in (if is_resumed { $after } else { $before }) $(key $key)? {
                    if started.fetch_add(1, std::sync::atomic::Ordering::Relaxed) == 1 {
                        <Crash fuse={fuse.clone()} />
                    }
                    <Say log={log}>{$text}</Say>
                }
            }
        };
        execution.crash(workflow(false)).await;
        log.take();
        let outcome = execution.run(workflow(true)).await;
        match outcome.is_refused() {
            true => Err(format!("{outcome}{}", log.take())),
            false => Ok(log.take()),
        }
    }};
}

#[derive(Clone, Serialize)]
struct Ticket {
    id: u32,
    title: &'static str,
    labels: HashSet<u32>,
}

fn tickets(titles: [&'static str; 3]) -> Vec<Ticket> {
    (1..).zip(titles).map(|(id, title)| Ticket { id, title, labels: (0..50).collect() }).collect()
}

#[derive(Debug)]
struct Job(u32, &'static str);

#[derive(Debug)]
struct Copy(u32, [&'static str; 2], HashSet<u32>);

struct Opaque(u32, &'static str);

#[tokio::test]
async fn a_started_item_whose_key_names_another_value_is_refused_by_name() {
    let shifted = resumed!(
        for (index, file) in ["b", "c"].iter().enumerate() => ["a", "b"].iter().enumerate(); key index, file
    );
    assert!(shifted.unwrap_err().contains("the key `0` of the `for` at tests/engine/items.rs"));
    let open = resumed!(
        for ticket in tickets(["a", "b", "c"]) => tickets(["a", "B", "c"]); key ticket.id, ticket.title
    );
    assert!(open.unwrap_err().contains("`for/[2]` started with"));
    let debug = resumed!(
        for job in [Job(1, "a"), Job(2, "b")] => [Job(1, "A"), Job(2, "b")]; key job.0, job.1
    );
    assert!(debug.unwrap_err().contains("`for/[1]` started with"));
}

#[tokio::test]
async fn the_order_inside_an_item_counts_but_for_that_of_its_sets() {
    let copies =
        |first| [Copy(1, first, (0..50).collect()), Copy(2, ["c", "d"], (0..50).collect())];
    let same = resumed!(for it in copies(["a", "b"]) => copies(["a", "b"]); key it.0, it.2.len());
    assert_eq!(same.unwrap(), "50");
    let debug = resumed!(for it in copies(["a", "b"]) => copies(["b", "a"]); key it.0, it.1[0]);
    assert!(debug.unwrap_err().contains("`for/[1]` started with"));
    let serialized = resumed!(
        for (id, argv) in [(1, [0.5, 1.5]), (2, [0.0; 2])] => [(1, [1.5, 0.5]), (2, [0.0; 2])]; key id, argv[0]
    );
    assert!(serialized.unwrap_err().contains("`for/[1]` started with"));
}

#[tokio::test]
async fn a_numbered_item_whose_list_has_shifted_is_refused_and_not_run_under_both_numbers() {
    let shifted = resumed!(
        for (_, file) in ["b", "c"].iter().enumerate() => ["a", "b", "c"].iter().enumerate(), file
    );
    assert!(shifted.unwrap_err().contains("`2,c` looks like the same one"));
}

#[tokio::test]
async fn an_item_that_an_edit_takes_out_does_not_go_on() {
    let (ran, notices) = after_edit!(|log, fuse| {
        for host in ["staging", "prod"] { if host == "prod" { <Crash fuse={fuse} /> } <Say log={log}>{host}</Say> }
    } => {
        for host in ["staging"] { if host == "prod" { <Crash fuse={fuse} /> } <Say log={log}>{host}</Say> }
    })
    .unwrap();
    assert!(ran.is_empty() && notices.contains("`for/[prod]` is no longer in its edited `for`"));
    let refused = after_edit!(|log, fuse| {
        for host in ["prod"] { <Say log={log}>{host}</Say> <Crash fuse={fuse} /> }
    } => {
        for host in ["staging"] { <Say log={log}>{host}</Say> <Crash fuse={fuse} /> }
    });
    assert!(refused.unwrap_err().contains("no longer has the started item `prod`"));
    let (ran, _) = after_edit!(|log, fuse| {
        for step in ["test", "fix", "test"] { if step == "fix" { <Crash fuse={fuse} /> } <Say log={log}>{step}</Say> }
    } => {
        for step in ["test", "fix"] { if step == "fix" { <Crash fuse={fuse} /> } <Say log={log}>{step}</Say> }
    })
    .unwrap();
    assert_eq!(ran, "fix");
}

#[tokio::test]
async fn an_unstarted_item_a_set_in_another_order_and_an_opaque_item_may_differ() {
    let unstarted = resumed!(
        for ticket in tickets(["a", "b", "c"]) => tickets(["a", "b", "C"]); key ticket.id, ticket.title
    );
    assert_eq!(unstarted.unwrap(), "b, C");
    let opaque = resumed!(
        for it in [Opaque(1, "a"), Opaque(2, "b")] => [Opaque(1, "A"), Opaque(2, "B")]; key it.0, it.1
    );
    assert_eq!(opaque.unwrap(), "B");
}

#[tokio::test]
async fn an_item_that_follows_a_signal_may_change_and_the_user_can_accept_any_other() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let workflow = |title: &'static str| {
        let round = create_persisted("round", 0);
        workflow! {
            for (id, seen, title) in [1, 2].map(|id| (id, round.get(), if id == 2 { title } else { "" })) key id {
                round.update(|round| *round += 1);
                if id == 2 { <Crash fuse={fuse.clone()} /> }
                <Say log={log}>"{id} {seen} {title}"</Say>
            }
        }
    };
    execution.crash(workflow("old")).await;
    let refused = execution.run(workflow("new")).await;
    assert!(refused.to_string().contains("`for/[2]` started with"), "{refused}");
    execution.runner().accept_changes(true).run(workflow("new")).await.unwrap();
    assert_eq!(log.take(), "1 0 , 2 1 new");
}

#[tokio::test]
async fn an_open_item_that_has_left_the_iterable_is_made_from_its_key_and_finishes() {
    let paths = |names: &[&str]| names.iter().map(PathBuf::from).collect::<Vec<_>>();
    let files = resumed!(for file in paths(&["a", "b c", "d"]) => paths(&["d"]), file.display());
    assert_eq!(files.unwrap(), "b c, d");
    let last = resumed!(for name in &["a", "b"][..] => &[][..], name);
    assert_eq!(last.unwrap(), "b");
    let pairs =
        resumed!(for (n, text) in vec![(1, "a"), (2, "b,\\")] => vec![], format!("{n} {text}"));
    assert_eq!(pairs.unwrap(), "2 b,\\");
}

#[tokio::test]
async fn items_that_are_their_own_key_each_run_however_often_they_occur() {
    let plan = resumed!(for step in ["test", "fix", "test"] => ["test", "fix", "test"], step);
    assert_eq!(plan.unwrap(), "fix, test");
    let numbers = resumed!(for n in [7, 7, 7] => [7, 7, 7], n);
    assert_eq!(numbers.unwrap(), "7, 7");

    let execution = Execution::new().await;
    let log = execution.log;
    let outcome = execution.run(workflow! {
        let said = for step in ["test", "fix", "test"] { <Say log={log}>{step}</Say> };
        assert_eq!(said, ["test", "fix", "test"]);
    });
    assert_eq!(outcome.await.steps, 3);
    let tasks = execution.db.tasks().list().await.unwrap();
    assert_eq!(tasks[2].path, "for/[test]~2/Say/Task");
}

#[tokio::test]
async fn a_queue_that_drops_what_it_has_done_loses_no_repeated_item() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let work = || {
        let queue = create_signal(vec!["test", "fix", "test"]);
        workflow! {
            for step in queue.get() {
                if step == "fix" { <Crash fuse={fuse.clone()} /> }
                <Say log={log}>{step}</Say>
                queue.update(|queue| _ = queue.remove(0));
            }
        }
    };
    execution.crash(workflow! { {work()} }).await;
    execution.run(workflow! { {work()} }).await;
    assert_eq!(log.take(), "test, fix, test");
}
