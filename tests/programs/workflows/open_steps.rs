//! The workflow that wrote `tests/fixtures/open-steps`. An edit to a case is an edit to its fixture.

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Ticket {
    id: u32,
    title: String,
}

fn work(name: &str) -> Workflow<CommandResult> {
    let line = format!("work {name}");
    workflow! { <Command run={line} /> }
}

fn agent() -> Workflow {
    workflow! {
        let plan = <Claude>"task:plan"</Claude>;
        let built = <Claude>"task:build"</Claude>;
        {work(&format!("after-{}-{}", plan.output, built.output))}
    }
}

#[component]
fn Talk() -> Workflow {
    let author = create_conversation("author");
    workflow! {
        <Claude conversation={author}>"task:draft"</Claude>
        <Command run="work between" />
        <Claude conversation={author}>"task:revise"</Claude>
    }
}

fn merge() -> Workflow {
    workflow! {
        <Worktree branch="feature">
            <Command run="echo feature >feature.txt && work edit" />
            <Command run="cd \"$SANDBOX/project\" && echo other >other.txt && git add other.txt && git commit -qm Other && work other" />
            <Merge check="work check" message="Add the feature" />
        </Worktree>
    }
}

fn approval() -> Workflow {
    workflow! {
        let decision = <Approval timeout={HOUR}>"Ship it?"</Approval>;
        {work(&format!("approved-{}", decision.approved))}
    }
}

#[component]
fn Arms() -> Workflow {
    let ready = create_persisted("ready", true);
    workflow! {
        let tried = <Try><Command run="work broken; exit 7" /></Try>;
        if ready.get() {
            ready.set(false);
            match &tried {
                Ok(_) => <Command run="work unbroken" />,
                Err(failure) => {
                    <Command run="work mend" />
                    <Command run="work verify" />
                    {work(&format!("limit-{}", failure.is_limit()))}
                }
            }
        } else {
            <Command run="work unready" />
        }
    }
}

fn items() -> Workflow {
    workflow! {
        let outputs = for name in ["a", "b", "c"] {
            <Command run={format!("work start-{name}")} />
            <Command run={format!("work end-{name}")} />
        };
        {work(&outputs.iter().map(|done| done.tail(1)).collect::<Vec<_>>().join("+"))}
    }
}

fn keyed_items() -> Workflow {
    let tickets = [(7, "lexer"), (8, "parser"), (9, "docs")];
    let tickets = tickets.map(|(id, title)| Ticket { id, title: title.into() });
    workflow! {
        for ticket in tickets.clone() key ticket.id {
            <Command run={format!("work start-{}", ticket.title)} />
            <Command run={format!("work end-{}", ticket.title)} />
        }
    }
}

#[component]
fn Loops() -> Workflow {
    let round = create_persisted("round", 0);
    workflow! {
        <Ralph max_iterations=3 stall_after=3>
            if round.get() < 3 {
                <Ralph max_iterations=2>
                    let attempt = use_ralph().iteration();
                    <Command run={format!("work {}.{attempt}", round.get() + 1)} />
                    if attempt == 2 {
                        <Break />
                    }
                </Ralph>
                round.update(|round| *round += 1);
            }
        </Ralph>
    }
}

#[component]
fn InMemory() -> Workflow {
    let count = create_signal(0);
    workflow! {
        <Claude on_finished={|_| count.set(1)}>"task:count"</Claude>
        <Command run="work between" />
        {work(&format!("count-{}", count.get()))}
    }
}

/// Runs one kind of step, between two commands.
#[smithers::main]
fn open_steps(#[arg(index = 1)] case: String) -> Workflow {
    workflow! {
        <Command run="work first" />
        match case.as_str() {
            "agent" => { {agent()} }
            "conversation" => <Talk />,
            "retry" => <Claude retries=1>"task:overloaded"</Claude>,
            "usage-limit" => <Claude>"task:limited"</Claude>,
            "merge" => { {merge()} }
            "approval" => { {approval()} }
            "sleep" => <Sleep duration={HOUR} />,
            "once" => <Command name="deploy" run="work deploy" once />,
            "arms" => <Arms />,
            "items" => { {items()} }
            "keyed-items" => { {keyed_items()} }
            "loops" => <Loops />,
            "signal" => <InMemory />,
            _ => <Fail reason="there is no such case" />,
        }
        <Command run="work last" />
    }
}
