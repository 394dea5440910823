//! One ticket's way to the branch: implement, check, review, land.

use std::sync::Mutex;

use anyhow::ensure;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smithers::agents::git::DIFF_CUT_SHORT;
use smithers::agents::has_checkpoints;
use smithers::prelude::*;

use super::super::notices::summarise;
use super::landed::commit_message;
use super::trial::TidyCheck;
use super::{Job, ROUNDS, Ticket};

const NO_CHANGE: &str = "it changes nothing";

/// Works on a ticket until it lands. A repair is checked and reviewed like any other change.
#[component]
pub fn Deliver(
    job: &Job,
    ticket: &Ticket,
    /// The whole that the ticket is a part of.
    background: &str,
    /// Whether the user has taken the ticket back since it started. It then never lands.
    is_withdrawn: bool,
) -> Workflow {
    let check = &job.setup.check;
    let brief = format!(
        "ticket {}: {}\n\n{}\n\n\
         The ticket is one part of what follows. The other parts are done separately.\n\
         <background>\n{background}\n</background>",
        ticket.id, ticket.title, ticket.description
    );
    let change = create_signal(String::new());
    let objection = create_signal(None::<String>);
    let last_review = create_signal(None);
    let topic = move || format!("ticket {}", ticket.id);
    let explain = move |why: &str| {
        let text = format!("`{}` has not landed, because {}", ticket.id, shortened(why));
        summarise(&topic(), Some(text));
    };
    // It is not a signal, so that the agent is told what the check says after a resume.
    let last_sent = Mutex::new(None);
    let send_back = move |why: String| {
        explain(&why);
        // Output that follows the first line may differ only in a timing, which is no progress.
        let sent = Some((change.get(), why.lines().next().map(str::to_owned)));
        let mut last_sent = last_sent.lock().expect("nothing panics while it is locked");
        if *last_sent != sent || objection.get().as_deref() == Some(NO_CHANGE) {
            *last_sent = sent;
            objection.set(Some(why));
        }
    };

    workflow! {
        <Worktree
            branch={ticket.branch}
            base={job.branch.get()}
            copy={&job.flags.copy}
            maybe_setup={job.flags.setup.clone()}
        >
            <Ralph
                max_iterations={ROUNDS}
                maybe_stall_after={has_checkpoints().then_some(1)}
                until={|| is_withdrawn}
            >
                let work = <Ask name="implement" agent={job.setup.author.clone()}>
                    "Implement {brief}

                     Do all of this ticket and nothing else, in the style of the code around it, with tests for new behaviour. `{check}` must pass, and a reviewer then reads the change. Never delete, skip or loosen a test or the check to get past it. If the ticket is done already or cannot be done, change nothing and say why. Do not commit."
                    if let Some(why) = objection.get() {
                        "\n\nThe files here have the work so far:\n<diff>\n{change}\n</diff>\n\nIt came back because {why}"
                    }
                </Ask>;
                if is_withdrawn { <Break /> }

                let diff = <Diff />;
                change.set(diff.clone());
                if diff.is_empty() {
                    // The agent's words stay out of the signal, where each rewording would count as progress.
                    objection.set(Some(NO_CHANGE.into()));
                    explain(&format!("{NO_CHANGE}. The agent wrote:\n{}", work.output));
                    <Continue />
                }
                let failed = <TidyCheck command={check} />;
                if let Some(failed) = &failed {
                    send_back(format!("`{check}` fails:\n{}", failed.output));
                    <Continue />
                }
                let review = <Reviewed job={job} brief={&brief} diff={&diff} last={last_review} />;
                if !review.approved {
                    send_back(format!("the reviewer wrote: {}", review.feedback));
                    <Continue />
                }
                if job.flags.approve {
                    summarise(&topic(), None);
                    let decision = <Approval allow_denial>
                        "Land {ticket.id}, \"{ticket.title}\", from {use_dir().display()}?"
                    </Approval>;
                    if !decision.approved {
                        send_back(format!("landing it was {decision}"));
                        <Continue />
                    }
                }
                if is_withdrawn { <Break /> }

                let merged = <Try only={needs_repair}><Land job={job} ticket={ticket} /></Try>;
                match &merged {
                    Ok(Some(commit)) => { job.record_landing(ticket, commit); <Break /> }
                    Ok(None) => { send_back(NO_CHANGE.into()); }
                    Err(failure) => { send_back(failure.message().into()); }
                }
            </Ralph>
            summarise(&topic(), (!job.has_landed(ticket)).then(|| format!("`{}` was ticked, edited or removed, so it was dropped", ticket.id)));
        </Worktree>
    }
}

/// The first line and the last few, for the summary.
fn shortened(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    if lines.len() > 12 {
        lines.splice(1..lines.len() - 10, ["…"]);
    }
    lines.join("\n")
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Review {
    /// Each thing that must change, with its file and the reason. Empty if there is none.
    feedback: String,
    approved: bool,
}

/// Gives the verdict of an agent that has seen the change, and nothing that its author said.
///
/// The same change keeps its verdict. Asking again would cost money, and might pass it by chance.
/// A diff that was cut short may hide a difference, so that one is always reviewed.
#[component]
fn Reviewed(
    job: &Job,
    brief: &str,
    diff: &str,
    /// The change that was last reviewed, and its verdict.
    last: Signal<Option<(String, Review)>>,
) -> Workflow<Review> {
    workflow! {
        let earlier = last.get();
        match &earlier {
            Some((reviewed, review)) if reviewed == diff && !diff.contains(DIFF_CUT_SHORT) => { review.clone() }
            _ => {
                let review = <Ask<Review>
                    name="review"
                    agent={job.setup.reviewer.clone()}
                    validate={|review| {
                        ensure!(review.approved || !review.feedback.trim().is_empty(), "say what must change");
                        Ok(())
                    }}
                >
                    "Review this work on {brief}

                     <diff>
                     {diff}
                     </diff>

                     The files here have the change, and `{job.setup.check}` passes on them. Read what you need, and take no comment's word for anything. Send it back if:
                     - a part of the ticket is missing, stubbed or hard-coded;
                     - it has a bug that you can point to, or breaks something that worked;
                     - it deletes, skips or loosens a test, or changes how the check runs, and the ticket does not call for that;
                     - it does work that the ticket does not ask for.
                     Otherwise approve it. Another round is costly, so matters of taste do not count."
                    if let Some((_, Review { approved: false, feedback })) = &earlier {
                        "\n\nAn earlier version was sent back with this, so see whether it has been dealt with:\n{feedback}"
                    }
                </Ask>;
                last.set(Some((diff.to_owned(), review.data.clone())));
                {review.data.clone()}
            }
        }
    }
}

/// Merges the worktree, and gives the commit. No edit of the files can satisfy a hook that refuses
/// the message, so that is reworded instead.
#[component]
fn Land(job: &Job, ticket: &Ticket) -> Workflow<Option<String>> {
    let check = &job.setup.check;
    workflow! {
        let merged = <Try only={|failure| failure.cause::<HookFailed>().is_some_and(|it| it.hook == "commit-msg")}>
            <Merge check={check} message={commit_message(&ticket.title, ticket)} />
        </Try>;
        match &merged {
            Ok(commit) => { commit.clone() }
            Err(refusal) => {
                let reworded = <Ask<Subject> name="reword" agent={job.setup.reviewer.clone()}>
                    "Reword this subject of a commit so that the repository's hook accepts it: {ticket.title}

                     {refusal.message()}"
                </Ask>;
                <Merge check={check} message={commit_message(&reworded.data.subject, ticket)} />
            }
        }
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Subject {
    subject: String,
}
