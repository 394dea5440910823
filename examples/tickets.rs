//! Splits a goal into tickets, works on several at once, and lands them one at a time.
//!
//! ```sh
//! cargo run --example tickets -- --goal "Add a --json flag" --check "npm test" --copy .env --setup "npm ci"
//! ```

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smithers::prelude::*;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Plan {
    tickets: Vec<Ticket>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Ticket {
    /// Unique, and made of lowercase letters, digits and hyphens.
    id: String,
    /// The subject of its commit.
    title: String,
    /// What to do, for someone who has not seen the goal.
    description: String,
    /// The ids of this plan's tickets that must land first.
    needs: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Review {
    approved: bool,
    /// What must change, if it is not approved.
    feedback: String,
}

/// Plan a goal as tickets, then implement, review and land each one.
#[smithers::main]
fn tickets(
    /// What to build.
    goal: String,
    /// The command that every commit must pass.
    #[arg(long, default_value = "cargo test")]
    check: String,
    /// An ignored file to copy into each worktree, such as .env. It may be repeated.
    copy: Vec<String>,
    /// The command that makes a worktree ready, such as "npm ci".
    setup: Option<String>,
    /// Ask before landing each ticket.
    approve: bool,
) -> Workflow {
    let landed = create_remembered("landed tickets", Vec::<Ticket>::new());
    workflow! {
        let plan = <Claude<Plan> name="plan" read_only>
            "Split this goal into small tickets. `{check}` must pass after each.

             {goal}"
            for ticket in landed.get() { "\n\nThis has landed already: {ticket.title}" }
        </Claude>;
        <Parallel max_concurrency=4 keep_going>
            for ticket in &plan.data.tickets key ticket.id after &ticket.needs {
                if !landed.get().contains(ticket) {
                    <Worktree branch={format!("ticket/{}", ticket.id)} copy={copy} maybe_setup={setup}>
                        <Deliver ticket={ticket} check={check} approve={approve} />
                        landed.update(|landed| landed.push(ticket.clone()));
                    </Worktree>
                }
            }
        </Parallel>
    }
}

/// Works on a ticket until it lands. A repair is reviewed like any other change.
#[component]
fn Deliver(ticket: &Ticket, check: String, approve: bool) -> Workflow {
    let objection = create_signal(String::new());
    let give_up = move || eprintln!("{:?} did not land, because {}", ticket.id, objection.get());
    workflow! {
        <Ralph max_iterations=5 stall_after=1 on_max_iterations={|| give_up()}>
            <Claude name="implement" allowed_tools={["Read", "Glob", "Grep", "Edit", "Write", "Bash"]}>
                "Implement ticket {ticket.id}: {ticket.title}. `{check}` must pass.

                 {ticket.description}"
                if !objection.get().is_empty() {
                    "\n\nThe work so far is in this directory. It came back because {objection}"
                }
            </Claude>
            let diff = <Diff />;
            if diff.is_empty() {
                objection.set("it changes nothing".into());
                <Continue />
            }
            let review = <Claude<Review> name="review" read_only>
                "Review this work on ticket {ticket.id}: {ticket.title}.

                 {ticket.description}

                 {diff}"
            </Claude>;
            if !review.data.approved {
                objection.set(format!("the reviewer wrote: {}", review.data.feedback));
                <Continue />
            }
            if approve {
                let decision = <Approval allow_denial>
                    "Land {ticket.id}, \"{ticket.title}\", from {use_dir().display()}?"
                </Approval>;
                if !decision.approved {
                    objection.set(format!("landing it was {decision}"));
                    <Continue />
                }
            }
            let merged = <Try only={needs_repair}><Merge check={check} message={ticket.title} /></Try>;
            match &merged {
                Ok(Some(_)) => <Break />,
                Ok(None) => { objection.set("it changes nothing".into()); }
                Err(failure) => { objection.set(failure.message().into()); }
            }
        </Ralph>
    }
}
