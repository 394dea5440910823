//! Splits a goal into tickets, works on several at once, and lands them one at a time.
//!
//! ```sh
//! cargo run --example tickets -- --goal "Add a --json flag" --check "npm test" --copy .env --setup "npm ci"
//! ```

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smithers::prelude::*;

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
    /// The ids of the tickets that must land first. List those before this one.
    needs: Vec<String>,
}

/// The titles of tickets, by id.
type Titles = BTreeMap<String, String>;

impl Plan {
    /// The planner is told of a mistake, which costs less than finding it later.
    fn check(&self, landed: &Titles) -> anyhow::Result<()> {
        let mut listed = BTreeSet::new();
        for Ticket { id, title, needs, .. } in &self.tickets {
            for need in needs {
                let is_known = listed.contains(need) || landed.contains_key(need);
                ensure!(is_known, "`{id}` needs `{need}`, which is not listed before it");
            }
            let is_free = landed.get(id).is_none_or(|earlier| earlier == title);
            ensure!(is_free && listed.insert(id), "the id `{id}` belongs to another ticket");
        }
        Ok(())
    }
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
    let landed = create_remembered("landed tickets", Titles::new());
    workflow! {
        // Work that is not on this branch, as after a reset, must be done again.
        let remembered = landed.get();
        for (id, title) in &remembered key id {
            let log = <Command run={["git", "log", "-1", "--fixed-strings", "--grep", title]} />;
            if log.output.is_empty() { landed.update(|landed| _ = landed.remove(id)); }
        }
        let earlier = landed.get();

        let plan = <Claude<Plan> name="plan" read_only validate={|plan| plan.check(&earlier)}>
            "Split this goal into small tickets. `{check}` must pass after each.

             {goal}"
            for (id, title) in &earlier { "\n\nThis has landed already, as `{id}`: {title}" }
        </Claude>;
        <Parallel max_concurrency=4 keep_going>
            for ticket in &plan.data.tickets key ticket.id
                after ticket.needs.iter().filter(|need| !earlier.contains_key(*need))
            {
                if earlier.contains_key(&ticket.id) {
                    eprintln!("{:?} landed in an earlier run; --forget does it again", ticket.id);
                } else {
                    <Worktree branch={format!("ticket/{}", ticket.id)} copy={copy} maybe_setup={setup}>
                        <Deliver ticket={ticket} check={check} approve={approve} />
                        landed.update(|landed| _ = landed.insert(ticket.id.clone(), ticket.title.clone()));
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
    let id = ticket.id.clone();
    on_cleanup(move || {
        if !objection.get().is_empty() {
            eprintln!("{id:?} did not land, because {}", objection.get());
        }
    });
    workflow! {
        <Ralph max_iterations=5 stall_after=1>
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
                Ok(Some(_)) => { objection.set(String::new()); <Break /> }
                Ok(None) => { objection.set("it changes nothing".into()); }
                Err(failure) => { objection.set(failure.message().into()); }
            }
        </Ralph>
    }
}
