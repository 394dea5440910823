//! Resuming a workflow whose source has changed.

use smithers::Event;
use smithers::prelude::*;

use crate::execution::{Crash, Execution, after_edit};
use crate::log::Say;

#[tokio::test]
async fn fixing_a_failed_step_keeps_the_steps_before_it() {
    let execution = Execution::new().await;
    let log = execution.log;
    let failed = execution.run(workflow! {
        let one = <Say log={log}>"one"</Say>;
        <Say log={log}>"two"</Say>
        <Say log={log}>"three {one.parse::<u8>()?}"</Say>
    });
    assert_eq!(failed.await.status(), Status::Failed);
    let fixed = execution.run(workflow! {
        // Comments and layout are no part of a step.

        let one = <Say log={log}>
            "one"
        </Say>;
        <Say log={log}>"two"</Say>
        <Say log={log}>"three {one}"</Say>
    });
    assert_eq!(fixed.await.status(), Status::Completed);
    assert_eq!(log.take(), "one, two, three one");
}

#[tokio::test]
async fn swapped_steps_keep_their_own_results_and_an_inserted_one_runs() {
    let ran = after_edit!(|log, fuse| {
        let _a = <Say log={log}>"a"</Say>;
        let _b = <Say log={log}>"b"</Say>;
        <Crash fuse={fuse} />
    } => {
        <Say log={log}>"new"</Say>
        let b = <Say log={log}>"b"</Say>;
        let a = <Say log={log}>"a"</Say>;
        <Crash fuse={fuse} />
        <Say log={log}>"a={a} b={b}"</Say>
    });
    assert_eq!(ran.unwrap().0, "new, a=a b=b");
}

#[tokio::test]
async fn names_identify_steps_however_much_they_change() {
    let ran = after_edit!(|log, fuse| {
        <Say name="x" log={log}>"a"</Say> let _y = <Say name="y" log={log}>"b"</Say>; <Crash fuse={fuse} />
    } => {
        let y = <Say name="y" log={log}>"B"</Say>; <Say name="x" log={log}>"A"</Say> <Crash fuse={fuse} />
        log.push(y);
    });
    assert_eq!(ran.unwrap().0, "b");
}

#[tokio::test]
async fn phases_and_sequences_are_no_part_of_identity() {
    let ran = after_edit!(|log, fuse| {
        <Phase name="old"><Say log={log}>"a"</Say></Phase> <Say log={log}>"b"</Say> <Crash fuse={fuse} />
    } => {
        <Say log={log}>"a"</Say>
        <Phase name="new"><Sequence><Say log={log}>"b"</Say> <Crash fuse={fuse} /></Sequence></Phase>
        <Say log={log}>"c"</Say>
    });
    assert_eq!(ran.unwrap().0, "c");
}

#[tokio::test]
async fn an_edit_deep_inside_a_loop_and_a_new_arm_before_the_started_one_are_followed() {
    let ran = after_edit!(|log, fuse| {
        <Ralph>
            match 2 { 2 => { <Say log={log}>"a"</Say> <Crash fuse={fuse} /> <Break /> } _ => <Fail /> }
        </Ralph>
    } => {
        <Ralph max_iterations=3>
            match 2 {
                1 => <Say log={log}>"new arm"</Say>,
                2 => { <Say log={log}>"a"</Say> <Crash fuse={fuse} /> <Say log={log}>"b"</Say> <Break /> }
                _ => <Fail />
            }
        </Ralph>
    });
    assert_eq!(ran.unwrap().0, "b");
}

#[tokio::test]
async fn two_changed_neighbours_are_refused_with_both_names_and_the_ways_on() {
    let refused = after_edit!(|log, fuse| {
        <Say log={log}>"a"</Say> <Say log={log}>"b"</Say> <Crash fuse={fuse} />
    } => {
        <Task name="lint" run={|| log.push("lint")} /> <Say log={log}>"B"</Say> <Crash fuse={fuse} />
    });
    let reason = refused.unwrap_err();
    for part in [
        "`Say` had finished",
        "`Task(lint)` at tests/engine/edits.rs",
        "fork` at `Say`",
        "another execution",
    ] {
        assert!(reason.contains(part), "{reason}");
    }
}

#[tokio::test]
async fn removing_a_started_step_is_refused_and_removing_an_unstarted_one_is_not() {
    let refused = after_edit!(|log, fuse| { <Crash fuse={fuse} /> <Say log={log}>"b"</Say> } => { <Say log={log}>"b"</Say> });
    assert!(refused.unwrap_err().contains("`Crash` had started"));
    let ran = after_edit!(|log, fuse| {
        if false { <Fail /> } <Crash fuse={fuse} /> <Say log={log}>"b"</Say>
    } => { <Crash fuse={fuse} /> });
    assert_eq!(ran.unwrap().0, "");
}

#[tokio::test]
async fn a_recorded_value_that_no_longer_fits_or_was_never_kept_is_refused() {
    let refused = after_edit!(|log, fuse| {
        <Task run={async || Ok("text".to_owned())} /> <Crash fuse={fuse} />
    } => {
        let n = <Task run={async || Ok(1)} />; <Crash fuse={fuse} /> log.push(n);
    });
    assert!(refused.unwrap_err().contains("the recorded value of `Task` does not fit"));
    let refused = after_edit!(|log, fuse| {
        if true { <Say log={log}>"a"</Say> } <Crash fuse={fuse} />
    } => {
        let _a = if true { <Say log={log}>"a"</Say> }; <Crash fuse={fuse} />
    });
    assert!(refused.unwrap_err().contains("`if` ended with no recorded value"));
}

#[tokio::test]
async fn a_budget_keeps_its_own_spend_when_its_path_changes() {
    let execution = Execution::new().await;
    let script = ScriptedAgent::new([Turn::reply("Done.").cost(1.0).repeat()]);
    let workflow = |other: &'static str, limited: &'static str, calls| {
        workflow! {
            <Parallel max_concurrency=1>
                <Phase name={other}><Claude>"Outside."</Claude></Phase>
                <Phase name={limited}>
                    <Orchestration stop_conditions={[StopCondition::AgentCalls(calls)]}>
                        <Ralph><Claude>"Inside."</Claude></Ralph>
                    </Orchestration>
                </Phase>
            </Parallel>
        }
    };
    for (other, limited, calls) in [("a", "b", 2), ("b", "a", 2), ("b", "c", 3)] {
        let runner = Agents::new().scripted(script.clone()).runner().db(execution.db.clone());
        let ended = runner.run(workflow(other, limited, calls)).await.unwrap_err();
        assert_eq!((ended.status(), script.prompts().len() as u64), (Status::Exhausted, 1 + calls));
    }
}

#[tokio::test]
async fn the_summary_says_that_an_edited_step_kept_its_old_result() {
    let execution = Execution::new().await;
    let (log, fuse) = (execution.log, execution.fuse.clone());
    execution.crash(workflow! { <Say log={log}>"build"</Say> <Crash fuse={fuse} /> }).await;
    let runner = execution.runner().observe(move |event| {
        if let Event::Notice { text, lasting: true, .. } = event {
            log.push(text);
        }
    });
    let fuse = execution.fuse.clone();
    runner.run(workflow! { <Say log={log}>"lint"</Say> <Crash fuse={fuse} /> }).await.unwrap();
    assert_eq!(
        log.take(),
        "build, `Say` was edited after it ran, so its old result is kept; \
         `Executions::fork` at `Say` runs it as it is now"
    );
}

#[tokio::test]
async fn an_edit_to_a_for_that_was_passed_over_is_not_ignored_in_silence() {
    let execution = Execution::new().await;
    let fuse = execution.fuse.clone();
    execution.crash(workflow! { for _ in 0..0 { <Fail /> } <Crash fuse={fuse} /> }).await;
    let fuse = execution.fuse.clone();
    let outcome =
        execution.run(workflow! { for _ in 0..1 { <Fail /> } <Crash fuse={fuse} /> }).await;
    assert_eq!(outcome.status(), Status::Completed);
    assert!(execution.notices.take().starts_with("`for` was edited after it was passed over"));
}
