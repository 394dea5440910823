//! Resuming after the condition or the arms of a region were edited.

use smithers::prelude::*;

use crate::execution::{Crash, Execution, after_edit};
use crate::log::Say;

#[tokio::test]
async fn a_negated_condition_with_swapped_arms_retries_the_same_step() {
    let execution = Execution::new().await;
    let (log, ok) = (execution.log, false);
    let act = move |what: &str, works: bool| {
        log.push(what);
        anyhow::ensure!(works, "broken");
        Ok(())
    };
    let works = false;
    let failed = execution.run(workflow! {
        if ok { <Task run={|| act("deploy", works)} /> } else { <Task run={|| act("rollback", works)} /> }
    });
    assert_eq!(failed.await.status(), Status::Failed);
    let works = true;
    let resumed = execution.run(workflow! {
        if !ok { <Task run={|| act("rollback", works)} /> } else { <Task run={|| act("deploy", works)} /> }
    });
    assert_eq!(resumed.await.status(), Status::Completed);
    assert_eq!(log.take(), "rollback, rollback");
}

#[tokio::test]
async fn rewritten_patterns_are_followed_to_the_arm_that_holds_the_started_steps() {
    let resumed = after_edit!(|log, fuse| {
        match 5 {
            0..3 => <Say log={log}>"low"</Say>,
            _ => { <Say log={log}>"high"</Say> <Crash fuse={fuse} /> <Say log={log}>"high again"</Say> }
        }
    } => {
        match 5 {
            3.. => { <Say log={log}>"high"</Say> <Crash fuse={fuse} /> <Say log={log}>"high again"</Say> }
            _ => <Say log={log}>"low"</Say>,
        }
    });
    assert_eq!(resumed.unwrap(), ("high again".into(), String::new()));
}

#[tokio::test]
async fn another_arm_is_taken_with_a_notice_if_nothing_had_finished() {
    let (ran, notices) = after_edit!(|log, fuse| {
        if 1 < 2 { <Crash fuse={fuse} /> <Say log={log}>"deploy"</Say> } else { <Say log={log}>"rollback"</Say> }
    } => {
        if 1 > 2 { <Crash fuse={fuse} /> <Say log={log}>"deploy"</Say> } else { <Say log={log}>"rollback"</Say> }
    })
    .unwrap();
    assert_eq!(ran, "rollback");
    assert!(notices.contains("the condition of `if` was edited, and now takes another arm"));

    let (ran, notices) = after_edit!(|log, fuse| {
        let said = if 1 < 2 { <Crash fuse={fuse} /> <Say log={log}>"deploy"</Say> }; log.push(format!("{said:?}"));
    } => {
        let said = if 1 > 2 { <Crash fuse={fuse} /> <Say log={log}>"deploy"</Say> }; log.push(format!("{said:?}"));
    })
    .unwrap();
    assert!(ran == "None" && notices.contains("now takes no arm"), "{ran}: {notices}");
}

#[tokio::test]
async fn another_arm_is_refused_if_a_step_had_finished_or_may_have_had_its_effect() {
    let open = after_edit!(|log, fuse| {
        if 1 < 2 { <Say log={log}>"deploy"</Say> <Crash fuse={fuse} /> } else { <Say log={log}>"rollback"</Say> }
    } => {
        if 1 > 2 { <Say log={log}>"deploy"</Say> <Crash fuse={fuse} /> } else { <Say log={log}>"rollback"</Say> }
    });
    let ended = after_edit!(|log, fuse| {
        if 1 < 2 { <Say log={log}>"deploy"</Say> } else { <Say log={log}>"rollback"</Say> } <Crash fuse={fuse} />
    } => {
        if 1 > 2 { <Say log={log}>"deploy"</Say> } else { <Say log={log}>"rollback"</Say> } <Crash fuse={fuse} />
    });
    let once = after_edit!(|log, fuse| {
        if 1 < 2 { <Crash once fuse={fuse} /> } else { <Say log={log}>"rollback"</Say> }
    } => {
        if 1 > 2 { <Crash once fuse={fuse} /> } else { <Say log={log}>"rollback"</Say> }
    });
    for refused in [open, ended, once] {
        let reason = refused.unwrap_err();
        assert!(
            reason.contains("the condition of `if` at tests/engine/edited_regions.rs"),
            "{reason}"
        );
    }
}

#[tokio::test]
async fn steps_are_never_paired_across_arms() {
    let refused = after_edit!(|log, fuse| {
        if true { <Say log={log}>"deploy"</Say> <Crash fuse={fuse} /> } else { <Say log={log}>"rollback"</Say> }
    } => {
        if true { <Say log={log}>"rollback"</Say> <Crash fuse={fuse} /> } else { <Say log={log}>"deploy"</Say> }
    });
    assert!(refused.unwrap_err().contains("no longer leads to a step that had started"));
}

#[tokio::test]
async fn an_edited_condition_is_read_against_the_state_of_its_time() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let count = create_persisted("count", 1);
    let before = workflow! {
        if count.get() == 1 { count.set(9); <Crash fuse={fuse.clone()} /> <Say log={log}>"then"</Say> }
    };
    execution.crash(before).await;
    let count = create_persisted("count", 1);
    let after = workflow! {
        if count.get() < 2 { count.set(9); <Crash fuse={fuse.clone()} /> <Say log={log}>"then"</Say> }
    };
    execution.run(after).await;
    assert_eq!(log.take(), "then");
}

#[tokio::test]
async fn a_region_that_was_passed_over_runs_if_its_edited_condition_holds() {
    let (ran, notices) = after_edit!(|log, fuse| {
        if 1 > 2 { <Say log={log}>"check"</Say> } <Crash fuse={fuse} /> <Say log={log}>"deploy"</Say>
    } => {
        if 2 > 1 { <Say log={log}>"check"</Say> } <Crash fuse={fuse} /> <Say log={log}>"deploy"</Say>
    })
    .unwrap();
    assert_eq!(ran, "check, deploy");
    assert!(notices.contains("the condition of `if` was edited"), "{notices}");
}

#[tokio::test]
async fn a_question_in_an_arm_that_was_given_up_no_longer_waits() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, &execution.fuse);
    let before = workflow! {
        if 1 < 2 { <Parallel><Approval>"Deploy?"</Approval> <Crash fuse={fuse.clone()} /></Parallel> }
        <Fail />
    };
    execution.crash(before).await;
    for _ in 0..2 {
        let after = workflow! {
            if 1 > 2 { <Approval>"Deploy?"</Approval> } else { <Say log={log}>"rollback"</Say> }
            <Fail />
        };
        assert_eq!(execution.run(after).await.to_string(), "failed: Fail: `<Fail>` was reached");
    }
    assert_eq!(log.take(), "rollback");
    let steps = execution.db.executions().steps("default").await.unwrap();
    assert!(steps.iter().all(|(_, _, node)| node.end.is_some()), "{steps:?}");
}

#[tokio::test]
async fn a_notice_says_that_finished_steps_predate_an_inserted_one() {
    let (ran, notices) = after_edit!(|log, fuse| {
        <Say name="test" log={log}>"test"</Say> <Crash fuse={fuse} />
    } => {
        <Say name="fix" log={log}>"fix"</Say> <Say name="test" log={log}>"test"</Say>
        <Say name="next" log={log}>"next"</Say> <Crash fuse={fuse} />
    })
    .unwrap();
    assert_eq!(ran, "fix, next");
    assert_eq!(
        notices,
        "`Say(fix)` now comes before `Say(test)`, whose result predates it and is kept; \
         `Executions::fork` at `Say(test)` runs them in order"
    );
}

#[tokio::test]
async fn a_finished_step_gives_up_its_path_to_one_that_is_inserted_before_it() {
    let (_, notices) = after_edit!(|log, fuse| {
        <Say log={log}>"test"</Say> <Crash fuse={fuse} />
    } => {
        <Say log={log}>"fix"</Say> <Say log={log}>"test"</Say> <Crash fuse={fuse} />
    })
    .unwrap();
    assert!(notices.starts_with("`Say` now comes before `Say~2`"), "{notices}");
}
