//! A loop with a `<Break>` has that as its goal, and the outcome says why each loop ended.

use smithers::Outcome;
use smithers::prelude::*;

use crate::execution::{Crash, Execution};

fn never() -> bool {
    false
}

#[component]
fn BreakIfReady() -> Workflow {
    workflow! { if never() { <Break /> } }
}

#[component]
fn Wrap(children: Children) -> Workflow {
    workflow! { let _wrapped = 1; {children} }
}

#[component]
fn Poll(children: Children) -> Workflow {
    workflow! { <Ralph max_iterations=3>{children}</Ralph> {()} }
}

#[component]
fn PollAmongOthers(children: Children) -> Workflow {
    workflow! { <Ralph max_iterations=3> let _polled = 1; {children} </Ralph> {()} }
}

async fn outcome(workflow: Workflow) -> Outcome {
    smithers::run(workflow).await.unwrap_or_else(Into::into)
}

fn ends(outcome: &Outcome) -> Vec<String> {
    outcome.loops.iter().map(|end| format!("{} {}", end.path, end.reason)).collect()
}

async fn assert_each_exhausts_after_3_iterations(workflows: impl IntoIterator<Item = Workflow>) {
    for (index, workflow) in workflows.into_iter().enumerate() {
        let ended = outcome(workflow).await;
        assert_eq!((ended.status(), ended.iterations), (Status::Exhausted, 3), "workflow {index}");
    }
}

#[tokio::test]
async fn regions_of_nothing_but_exits_are_a_plain_body_that_exhausts_without_its_break() {
    assert_each_exhausts_after_3_iterations([
        workflow! { <Ralph max_iterations=3> if never() { <Break /> } </Ralph> },
        workflow! { <Ralph max_iterations=3> match never() { true => <Break />, false => {} } </Ralph> },
        workflow! { <Ralph max_iterations=3> if never() { <Continue /> } if never() { <><Break /></> } </Ralph> },
        workflow! { <Ralph max_iterations=3> for n in 0..5 { if n > 9 { <Break /> } } </Ralph> },
    ])
    .await;
}

#[tokio::test]
async fn an_iteration_that_does_nothing_counts_toward_the_limit_wherever_the_break_is_nested() {
    assert_each_exhausts_after_3_iterations([
        workflow! { <Ralph max_iterations=3> let ready = never(); if ready { <Break /> } </Ralph> },
        workflow! { <Ralph max_iterations=3 until={never}> let ready = never(); if ready { <Break /> } </Ralph> },
        workflow! { <Ralph max_iterations=3><Phase name="poll"><Parallel> if never() { <Break /> } </Parallel></Phase></Ralph> },
        workflow! { <Ralph max_iterations=3> let ready = never(); if ready { <Try><Break /></Try> } </Ralph> },
        workflow! { <Ralph max_iterations=3> let ready = never(); if ready { <Sandbox><Break /></Sandbox> } </Ralph> },
        workflow! { <Ralph max_iterations=3><BreakIfReady /></Ralph> },
        workflow! { <Ralph max_iterations=3><Wrap> if never() { <Break /> } </Wrap></Ralph> },
        workflow! { <Ralph max_iterations=3>{workflow! { if never() { <Break /> } {()} }}</Ralph> },
        workflow! { <Poll> if never() { <Break /> } </Poll> },
        workflow! { <PollAmongOthers> if never() { <Break /> } </PollAmongOthers> },
    ])
    .await;
}

#[tokio::test]
async fn the_break_of_an_inner_loop_is_no_goal_of_the_outer_one() {
    let workflows: [Workflow; 4] = [
        workflow! { <Ralph><Ralph><Break /></Ralph></Ralph> },
        workflow! { <Ralph><Poll><Break /></Poll></Ralph> },
        workflow! { <Ralph><PollAmongOthers><Break /></PollAmongOthers></Ralph> },
        workflow! { <Ralph><Ralph><Wrap><Break /></Wrap></Ralph></Ralph> },
    ];
    for workflow in workflows {
        let ended = outcome(workflow).await;
        assert_eq!(ended.status(), Status::Completed);
        assert_eq!(ends(&ended), ["Ralph ran out of work after 1 iteration"]);
    }
}

#[tokio::test]
async fn a_break_in_a_component_that_finished_before_a_crash_is_still_the_goal() {
    let execution = Execution::new().await;
    let workflow = || {
        let fuse = execution.fuse.clone();
        workflow! {
            <Ralph max_iterations=3>
                let first = use_ralph().iteration() == 1;
                if first { <BreakIfReady /> <Crash fuse={fuse} /> }
            </Ralph>
        }
    };
    execution.crash(workflow()).await;
    let ended = execution.run(workflow()).await;
    assert_eq!((ended.status(), ended.iterations), (Status::Exhausted, 3));
}

#[tokio::test]
async fn a_break_that_only_an_iteration_before_the_crashed_one_mounted_is_still_the_goal() {
    let execution = Execution::new().await;
    let workflow = || {
        let fuse = execution.fuse.clone();
        workflow! {
            <Ralph max_iterations=4>
                let iteration = use_ralph().iteration();
                if iteration == 1 { <BreakIfReady /> }
                if iteration == 2 { <Crash fuse={fuse} /> }
            </Ralph>
        }
    };
    execution.crash(workflow()).await;
    let ended = execution.run(workflow()).await;
    assert_eq!((ended.status(), ended.iterations), (Status::Exhausted, 4));
}

#[tokio::test]
async fn the_outcome_says_why_each_outermost_loop_ended() {
    let count = create_signal(0);
    let ended = outcome(workflow! {
        <Ralph name="break"> if use_ralph().iteration() == 3 { <Break /> } </Ralph>
        <Ralph name="until" until={|| count.get() == 2}>
            <Ralph><Break /></Ralph>
            count.update(|count| *count += 1);
        </Ralph>
        <Ralph name="limit" max_iterations=1 allow_limit><Continue /></Ralph>
        <Ralph name="idle"> if never() { <Continue /> } </Ralph>
    })
    .await;
    let expected = [
        "Ralph(break) reached `<Break>` in iteration 3",
        "Ralph(until) met its `until` after 2 iterations",
        "Ralph(limit) hit its limit of 1 iteration",
        "Ralph(idle) ran out of work after 1 iteration",
    ];
    assert_eq!(ends(&ended), expected);
}

#[tokio::test]
async fn a_loop_that_is_given_more_iterations_has_no_longer_ended() {
    let execution = Execution::new().await;
    let workflow = || {
        workflow! {
            <Ralph max_iterations=1>
                if use_ralph().iteration() == 2 { <Fail /> }
                <Continue />
            </Ralph>
        }
    };
    assert_eq!(ends(&execution.run(workflow()).await), ["Ralph hit its limit of 1 iteration"]);
    let failed = execution.runner().more_iterations(1).run(workflow()).await.unwrap_err();
    assert_eq!((failed.status(), failed.loops.len()), (Status::Failed, 0));
}

#[component]
fn Misspelt(has_goal: bool, note: String) -> Workflow {
    let phase = create_signal("plan");
    let retries = create_signal(2);
    let note = create_persisted("note", note);
    let may_retry = create_memo(move || retries.get() > 5);
    workflow! {
        <Ralph maybe_until={has_goal.then(|| smithers::IntoCondition::into_condition(never))}>
            if phase.get() == "plan" { phase.set("biuld"); }
            if phase.get() == "build" { <Fail /> }
            for _attempt in 0..2 { if may_retry.get() || note.with(String::is_empty) { <Fail /> } }
        </Ralph>
        {()}
    }
}

#[tokio::test]
async fn a_state_machine_that_ran_out_of_work_gives_the_values_that_its_regions_read() {
    let values = r#"with phase = "biuld", retries = 2, note = "x""#;
    let ended = outcome(workflow! { <Misspelt note="x" /> }).await;
    assert_eq!(
        ends(&ended),
        [format!("Misspelt/Ralph ran out of work after 1 iteration, {values}")]
    );

    let exhausted = outcome(workflow! { <Misspelt has_goal note="x" /> }).await.to_string();
    assert!(exhausted.contains(&format!("while `until` was false, {values};")), "{exhausted}");
}

#[tokio::test]
async fn a_value_that_a_region_read_is_redacted_and_then_cut_short() {
    let secret = "s3cr3t-0123456789-abcdefghij-0123456789";
    let runner = Agents::new().secret(secret).unwrap().runner();
    let note = format!("{}{secret}{}", "-".repeat(75), "-".repeat(5000));
    let ended = runner.run(workflow! { <Misspelt note={note} /> }).await.unwrap();
    let reason = &ended.loops[0].reason;
    assert!(reason.contains("note = \"---") && reason.len() < 200, "{reason}");
    assert!(!reason.contains("s3cr3t"), "{reason}");
}

#[tokio::test]
async fn regions_that_all_end_in_a_break_wait_for_it_whatever_they_run_first() {
    let is_ready = false;
    let logs = smithers::run(workflow! {
        <Ralph max_iterations=3> if is_ready { println!("ready"); <Break /> } </Ralph>
    });
    let works = smithers::run(workflow! {
        <Ralph max_iterations=3>
            match is_ready { true => { <Task run={|| {}} /> <Break /> } false => {} }
        </Ralph>
    });
    for outcome in [logs.await.unwrap_err(), works.await.unwrap_err()] {
        assert_eq!((outcome.status(), outcome.iterations), (Status::Exhausted, 3));
    }
}
