//! `for … key … after …`.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use smithers::prelude::*;

use crate::execution::{Crash, Execution};
use crate::log::{Latch, Log, Say};

type Jobs = &'static [(&'static str, &'static [&'static str])];

const DIAMOND: Jobs = &[
    ("top", &["left", "right"]),
    ("right", &["base"]),
    ("left", &["base", "base"]),
    ("base", &[]),
    ("free", &[]),
];

fn in_order(log: Log, jobs: Jobs) -> Workflow {
    workflow! {
        for (job, needs) in jobs key job after needs { <Say log={log}>{job}</Say> }
    }
}

#[tokio::test]
async fn an_item_starts_after_its_needs_and_otherwise_in_the_order_of_the_list() {
    let execution = Execution::new().await;
    assert_eq!(execution.run(in_order(execution.log, DIAMOND)).await.exit_code(), 0);
    assert_eq!(execution.log.take(), "base, right, left, top, free");
}

#[tokio::test]
async fn an_item_waits_for_the_end_of_its_needs_and_for_nothing_else() {
    let log = Log::new();
    let latch = Latch::new();
    let jobs = [("slow", None), ("next", Some("slow")), ("quick", None), ("opener", Some("quick"))];
    let flow = workflow! {
        let values = <Parallel>
            for (job, need) in jobs key job after need {
                if job == "opener" { latch.open(); }
                <Say log={log} maybe_after={(job == "slow").then(|| latch.clone())}>{job}</Say>
            }
        </Parallel>;
        assert_eq!(values, ["slow", "next", "quick", "opener"]);
    };
    smithers::run(flow).await.unwrap();
    let ran = log.take();
    assert!(ran.starts_with("slow, quick, ") && ran.find("slow ends") < ran.find("next"), "{ran}");
}

#[tokio::test]
async fn a_cycle_or_an_unknown_key_fails_before_any_item_starts() {
    let cases: [(Jobs, &str); 4] = [
        (
            &[("free", &[]), ("chick", &["hen"]), ("hen", &["egg"]), ("egg", &["free", "hen"])],
            "in a cycle: `hen` needs `egg` needs `hen`;",
        ),
        (&[("free", &[]), ("self", &["self"])], "in a cycle: `self` needs `self`;"),
        (&[("free", &[]), ("a", &["x"]), ("b", &["a", "y"])], "`a` needs `x`, `b` needs `y`;"),
        (&[("twin", &[]), ("twin", &[])], "two items have the key `twin`"),
    ];
    for (jobs, words) in cases {
        let execution = Execution::new().await;
        let outcome = execution.run(in_order(execution.log, jobs)).await;
        assert!(outcome.exit_code() == 1 && outcome.to_string().contains(words), "{outcome}");
        assert_eq!(execution.log.take(), "");
    }
}

#[tokio::test]
async fn a_failure_lists_the_blocked_items_and_a_resume_runs_them() {
    let execution = Execution::new().await;
    let log = execution.log;
    let is_broken = &AtomicBool::new(true);
    let flow = || {
        workflow! {
            <Parallel max_concurrency=1 keep_going>
                for (job, needs) in DIAMOND key job after needs {
                    <Task run={async || {
                        anyhow::ensure!(*job != "base" || !is_broken.load(Ordering::SeqCst), "no");
                        Ok(())
                    }} />
                    <Say log={log}>{job}</Say>
                }
            </Parallel>
        }
    };
    for ran in ["free", ""] {
        let outcome = execution.run(flow()).await;
        assert_eq!(
            outcome.failure().unwrap().to_string(),
            "Parallel/for/[base]/Task: no\nblocked by `base`: `top`, `right`, `left`"
        );
        assert_eq!(log.take(), ran);
    }
    is_broken.store(false, Ordering::SeqCst);
    assert_eq!(execution.run(flow()).await.exit_code(), 0);
    assert_eq!(log.take(), "base, right, left, top");
}

#[tokio::test]
async fn each_of_several_failures_lists_its_own_and_a_limit_stays_a_limit() {
    let jobs: Jobs = &[("a", &[]), ("b", &[]), ("both", &["b", "a"]), ("one", &["b"])];
    let flow = workflow! {
        <Parallel keep_going>
            for (job, needs) in jobs key job after needs {
                <Ralph max_iterations=1><Task run={|| {}} /></Ralph>
            }
        </Parallel>
    };
    let outcome = Execution::new().await.run(flow).await;
    assert_eq!(outcome.exit_code(), 3);
    let text = outcome.to_string();
    assert!(text.contains("blocked by `a`: `both`\n"), "{text}");
    assert!(text.contains("blocked by `b`: `one`"), "{text}");
}

#[tokio::test]
async fn a_crash_in_any_item_repeats_nothing_and_keeps_the_order() {
    for (crashing, _) in DIAMOND {
        let execution = Execution::new().await;
        let (log, fuse) = (execution.log, &execution.fuse);
        let flow = || {
            workflow! {
                for (job, needs) in DIAMOND key job after needs {
                    if job == crashing { <Crash fuse={fuse.clone()} /> }
                    <Say log={log}>{job}</Say>
                }
            }
        };
        execution.crash(flow()).await;
        assert_eq!(execution.run(flow()).await.exit_code(), 0);
        assert_eq!(log.take(), "base, right, left, top, free", "{crashing}");
    }
}

#[tokio::test]
async fn an_item_that_an_if_skips_lets_the_others_start() {
    let log = Log::new();
    let flow = workflow! {
        for (job, needs) in DIAMOND key job after needs {
            if *job != "base" { <Say log={log}>{job}</Say> }
        }
    };
    smithers::run(flow).await.unwrap();
    assert_eq!(log.take(), "right, left, top, free");
}

#[tokio::test]
async fn a_new_item_may_need_one_that_has_finished_and_left() {
    #[derive(Clone, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Job {
        id: u32,
        needs: BTreeSet<u32>,
    }

    let log = Log::new();
    let job = |id, needs: &[u32]| Job { id, needs: needs.iter().copied().collect() };
    let queue = create_signal(vec![job(1, &[])]);
    let flow = workflow! {
        <Parallel>
            for item in queue.get() key item.id after item.needs {
                if item.id == 1 { queue.set(vec![job(3, &[2]), job(2, &[1])]); }
                <Say log={log}>{item.id}</Say>
                if item.id == 2 { queue.update(|queue| queue.push(job(4, &[1, 3]))); }
            }
        </Parallel>
    };
    smithers::run(flow).await.unwrap();
    assert_eq!(log.take(), "1, 2, 3, 4");
}

#[tokio::test]
async fn a_long_chain_needs_no_deep_stack_and_its_failure_stays_short() {
    let flow = workflow! {
        for n in (0..20_000_u32).rev() key n after n.checked_sub(1) { <Fail reason="no" /> }
    };
    let outcome = Execution::new().await.run(flow).await.to_string();
    assert!(outcome.contains("`19900`, and 19899 more"), "{outcome}");
}

#[tokio::test]
async fn a_variable_may_still_be_called_after() {
    let log = Log::new();
    let after = [1, 2];
    let flow = workflow! {
        for after in after key after after [2].into_iter().filter(|_| after.to_string() == "1") {
            if after > 0 { <Say log={log}>{after}</Say> }
        }
    };
    smithers::run(flow).await.unwrap();
    assert_eq!(log.take(), "2, 1");
}
