//! Splits a goal into tickets, works on several at once, and lands them one at a time.
//!
//! ```sh
//! cargo run --example tickets -- --goal "Add a --json flag" --check "cargo test"
//! ```

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smithers::prelude::*;
use smithers::{Halt, engine::container};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Plan {
    tickets: Vec<Ticket>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Ticket {
    /// Unique, and made of lowercase letters, digits and hyphens.
    id: String,
    /// The subject of its commit.
    title: String,
    /// What to do, for someone who has not seen the goal.
    description: String,
    /// The ids of the tickets that must land first.
    needs: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Review {
    approved: bool,
    /// What must change, if it is not approved.
    feedback: String,
}

/// The ids of the tickets that have landed.
type Landed = Signal<BTreeSet<String>>;
/// The latest objection to each ticket's work, by id.
type Objections = Signal<BTreeMap<String, String>>;

/// Plan a goal as tickets, then implement, review and land each one.
#[smithers::main]
fn tickets(
    /// What to build.
    #[arg(long)]
    goal: String,
    /// The command that every commit must pass.
    #[arg(long, default_value = "cargo test")]
    check: String,
    /// Ask before landing each ticket.
    #[arg(long)]
    approve: bool,
) -> Workflow {
    let landed = create_persisted("landed", BTreeSet::<String>::new());
    let objections = create_persisted("objections", BTreeMap::new());
    workflow! {
        let plan = <Claude<Plan> name="plan" read_only>
            "Split this goal into small tickets. `{check}` must pass after each.

             {goal}"
        </Claude>;
        <Account plan={&plan.data} landed={landed} objections={objections}>
            <Parallel max_concurrency=4 keep_going>
                for ticket in plan.data.tickets.iter().filter(|t| landed.with(|l| t.needs.is_subset(l))) key ticket.id {
                    <Worktree branch={format!("ticket/{}", ticket.id)}>
                        <Deliver ticket={ticket} check={check} approve={approve} objections={objections} />
                    </Worktree>
                    landed.update(|l| { l.insert(ticket.id.clone()); });
                }
            </Parallel>
            if landed.with(BTreeSet::len) < plan.data.tickets.len() {
                <Fail reason="some tickets wait on dependencies that never landed" />
            }
        </Account>
    }
}

/// Works on a ticket until it lands. A repair is reviewed like any other change.
#[component]
fn Deliver(ticket: &Ticket, check: String, approve: bool, objections: Objections) -> Workflow {
    let object = move |text: &str| {
        objections.update(|all| _ = all.insert(ticket.id.clone(), text.into()));
    };
    workflow! {
        <Ralph max_iterations=5>
            <Claude name="implement" allowed_tools={["Read", "Glob", "Grep", "Edit", "Write", "Bash"]}>
                "Implement ticket {ticket.id}: {ticket.title}. `{check}` must pass.

                 {ticket.description}"
                if let Some(objection) = objections.with(|all| all.get(&ticket.id).cloned()) {
                    "\n\nThe work so far is in this directory. It came back because {objection}"
                }
            </Claude>
            let review = <Claude<Review> name="review" allowed_tools={["Read", "Glob", "Grep", "Bash(git diff:*)"]}>
                "Review the work in this directory on ticket {ticket.id}: {ticket.title}.

                 {ticket.description}"
            </Claude>;
            if !review.data.approved {
                object(&format!("the reviewer wrote: {}", review.data.feedback));
                <Continue />
            }
            if approve {
                let decision = <Approval allow_denial>
                    "Land {ticket.id}, \"{ticket.title}\", from {use_dir().display()}?"
                </Approval>;
                if !decision.approved {
                    object(&format!("landing it was {decision}"));
                    <Continue />
                }
            }
            let merged = <Try only={needs_repair}><Merge check={check} message={ticket.title} /></Try>;
            match &merged {
                Ok(_) => <Break />,
                Err(failure) => { object(failure.message()); }
            }
        </Ralph>
    }
}

/// Adds to its children's failure which tickets did not land, and why.
#[component]
fn Account<T>(
    plan: &Plan,
    landed: Landed,
    objections: Objections,
    children: Children<T>,
) -> Workflow<T> {
    container(async move |_| {
        let ended = children.run().await;
        let Err(Halt::Failed(failure)) = ended else { return ended };
        let (landed, objections, mut lines) = (landed.get(), objections.get(), String::new());
        for Ticket { id, needs, .. } in plan.tickets.iter().filter(|t| !landed.contains(&t.id)) {
            let why = match objections.get(id) {
                Some(objection) => format!("it last came back because {objection:?}"),
                None if needs.is_subset(&landed) => "it did not finish".into(),
                None => format!("it waits on {:?}", needs - &landed),
            };
            lines += &format!("{id:?} did not land; {why}\n");
        }
        Err(anyhow::Error::from(failure).context(lines + "The cause").into())
    })
}
