//! What `workflow!` and `#[component]` accept, and what it means.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

use crate::log::{Log, Say};

#[tokio::test]
async fn a_prompt_arrives_byte_for_byte() {
    let (log, file) = (Log::new(), "a\n  b");
    smithers::run(workflow! {
        <Say log={log}>
            "Don't read /tmp/<x> or https://example.com/a?b=1.

             Use {{\"a\": 1}}:
                 indented {file}\tand escaped\n    too"
            r#"
            {"raw": "{file}\n"}"#
        </Say>
    })
    .await
    .unwrap();
    assert_eq!(
        log.take(),
        "Don't read /tmp/<x> or https://example.com/a?b=1.\n\nUse {\"a\": 1}:\n    \
         indented a\n  b\tand escaped\n    too{\"raw\": \"{file}\\n\"}"
    );
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Ticket {
    id: String,
    needs: BTreeSet<String>,
}

fn ticket(id: &str, needs: &[&str]) -> Ticket {
    Ticket { id: id.into(), needs: needs.iter().map(|&need| need.into()).collect() }
}

#[tokio::test]
async fn prompts_take_fields_calls_signals_formats_json_and_control_flow() {
    let (log, count, plan, width) = (Log::new(), create_signal(7), ticket("t1", &["a", "b"]), 3);
    let note = Some("note".to_owned());
    smithers::run(workflow! {
        <Say log={log}>
            "{plan.id} {plan.needs.len() + 1} {count:>width$} {plan.id:?} {plan.needs:json}"
            for need in plan.needs { " -" {need} }
            if let Some(note) = note { " {note}" } else { " none" }
            match count.get() { 7 => " seven", _ => " other" }
        </Say>
        <Say log={log}>{plan.id}</Say>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "t1 3   7 \"t1\" [\n  \"a\",\n  \"b\"\n] -a -b note seven, t1");
}

#[tokio::test]
async fn captures_need_no_move_clone_or_annotation() {
    let (log, total, goal) = (Log::new(), create_signal(0), String::from("goal"));
    smithers::run(workflow! {
        for name in ["a".to_owned(), "b".to_owned()] {
            <Say log={log} on_finished={|said| log.push(format!("{name} {goal} {}", said.len()))}>"{name} {goal}"</Say>
            <Task run={async || Ok(name.len())} on_finished={async |n| total.update(|t| *t += n)} />
            <Task run={|| async move { Ok(goal.len()) }} on_finished={move |n| total.update(|t| *t += n)} />
        }
        <Task run={forty} on_finished={async |n| { total.set(total.get() + n.parse::<usize>()?); Ok(()) }} />
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "a goal, a goal 6, b goal, b goal 6");
    assert_eq!(total.get(), 50);
}

async fn forty() -> anyhow::Result<String> {
    Ok("40".into())
}

mod review {
    use super::*;

    #[component]
    pub fn Panel<T: Display + Send + Sync>(
        log: Log,
        title: &str,
        items: &[T],
        path: Option<PathBuf>,
        #[prop(default = 2)] times: u32,
        loud: bool,
        shorten: impl Fn(&str) -> &str + Send + Sync,
        on_done: Option<Action>,
    ) -> Workflow {
        workflow! {
            <Say log={log}>"{shorten(title)} {items[0]} {path:?} {times} {loud}"</Say>
            if let Some(on_done) = on_done {
                on_done.call().await?;
            }
        }
    }
}

#[tokio::test]
async fn components_take_borrowed_generic_optional_and_closure_props() {
    let (log, times) = (Log::new(), "5");
    smithers::run(workflow! {
        <review::Panel log={log} title="title" items={&[1]} shorten={|text| &text[..1]} />
        <review::Panel<char>
            log={log}
            title={&format!("{times}x")}
            items={&"ab".chars().collect::<Vec<_>>()}
            path="src"
            times={times.parse()?}
            loud
            shorten={|text| text}
            on_done={|| log.push("done")}
        />
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "t 1 None 2 false, 5x a Some(\"src\") 5 true, done");
}

#[component]
async fn Loaded(
    log: Log,
    text: String,
    on_said: Callback<String>,
) -> anyhow::Result<Workflow<u32>> {
    tokio::task::yield_now().await;
    let number: u32 = text.parse()?;
    Ok(workflow! {
        <Say log={log} on_finished={on_said}>"loaded {number}"</Say>
        {number + 1}
    })
}

#[tokio::test]
async fn a_component_may_be_async_fail_and_pass_a_callback_on() {
    let log = Log::new();
    let failed = smithers::run(workflow! {
        let next = <Loaded log={log} text="1" on_said={|said| log.push(said.len())} />;
        log.push(next);
        <Loaded name="bad" log={log} text="x" on_said={|_| {}} />
    })
    .await
    .unwrap_err();
    assert_eq!(log.take(), "loaded 1, 8, 2");
    assert_eq!(failed.to_string(), "failed: Loaded(bad): invalid digit found in string");
}

#[component]
fn Twice(log: Log, children: Children) -> Workflow {
    workflow! {
        {children}
        <Say log={log}>"between"</Say>
        <Ralph max_iterations=1 allow_limit>{children}</Ralph>
    }
}

fn helper(log: Log, text: &str) -> Workflow {
    let text = text.to_owned();
    workflow! { <Say log={log}>{text}</Say> }
}

#[tokio::test]
async fn children_fragments_and_other_workflows_run_where_they_are_placed() {
    let log = Log::new();
    let prepared = helper(log, "prepared");
    smithers::run(workflow! {
        <Twice log={log}><><Say log={log}>"a"</Say> <Say log={log}>"b"</Say></></Twice>
        {prepared}
        <Twice log={log}>{helper(log, "made")}</Twice>
        <Phase name="empty" />
        <Sequence></Sequence>
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "a, b, between, a, b, prepared, made, between, made");
}

#[tokio::test]
async fn regions_are_rusts_own_and_a_type_named_like_an_element_does_not_hide_it() {
    enum Phase {
        Idle,
        Count(u32),
    }
    let (log, phases, pairs) =
        (Log::new(), [Phase::Idle, Phase::Count(1), Phase::Count(9)], vec![(1, 'x')]);
    smithers::run(workflow! {
        for (index, phase) in phases.iter().enumerate() key index {
            match phase {
                Phase::Count(n) if *n > 5 => <Phase name="big"><Say log={log}>"big {n}"</Say></Phase>,
                Phase::Count(n) => { log.push(n); }
                Phase::Idle => log.push("idle"),
            }
        }
        for &(number, letter) in &pairs key (number, letter) {
            if number > 1 { <Fail /> } else if let Some(x) = Some(letter) && x == 'x' { log.push(x); }
        }
        let plain = if pairs.is_empty() { 0 } else { 1 };
        let listed: Vec<_> = pairs.iter().map(|pair| pair.1).collect();
        log.push(format!("{plain} {listed:?}"));
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "idle, 1, big 9, x, 1 ['x']");
}

#[tokio::test]
async fn a_dependency_graph_is_scheduled_by_reactivity_alone() {
    #[component]
    fn Implement(log: Log, ticket: &Ticket) -> Workflow {
        workflow! { <Say log={log}>{ticket.id}</Say> }
    }

    let (log, landed) = (Log::new(), create_persisted("landed", BTreeSet::<String>::new()));
    let plan = || {
        vec![
            ticket("d", &["b", "c"]),
            ticket("b", &["a"]),
            ticket("c", &["a"]),
            ticket("a", &[]),
            ticket("x", &["x"]),
        ]
    };
    let failed = smithers::run(workflow! {
        let tickets = <Task run={async || Ok(plan())} />;
        <Parallel max_concurrency=4 keep_going>
            for ticket in tickets.iter().filter(|t| landed.with(|l| t.needs.is_subset(l))) key ticket.id {
                <Implement log={log} ticket={ticket} />
                landed.update(|l| { l.insert(ticket.id.clone()); });
            }
        </Parallel>
        if landed.with(BTreeSet::len) < tickets.len() {
            <Fail reason="some never landed" />
        }
    })
    .await
    .unwrap_err();
    assert_eq!(log.take(), "a, b, c, d");
    assert_eq!(failed.failure().unwrap().message(), "some never landed");
}

#[tokio::test]
async fn a_workflow_that_is_a_whole_arm_runs() {
    let log = Log::new();
    let say = move |text: &'static str| -> Workflow {
        workflow! { <Say log={log}>{text}</Say> }
    };
    smithers::run(workflow! {
        for n in 0..2 {
            if n == 0 { say("if") }
            match n { 1 => say("match"), _ => {} }
        }
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "if, match");
}
