//! Works in place until a check passes, without letting the agent weaken the check.

mod common {
    pub mod agents;
    pub mod check;
    pub mod hash;
    pub mod notices;
    pub mod setup;
    #[cfg(test)]
    pub mod testing;
    pub mod usual_check;
}
mod audit;
mod guard;
mod leftovers;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::ensure;
use smithers::agents::has_checkpoints;
use smithers::prelude::*;

use self::audit::{Audit, Rejection};
use self::common::check::Check;
use self::common::notices::{notice, summarise};
use self::common::setup::{Setup, SetupFlags, Workspace};
use self::leftovers::{AuditLeftovers, Leftovers};

const ROUNDS: u32 = 5;

/// Work in this directory until its tests pass.
#[smithers::main]
fn fix(
    #[command(flatten)] flags: SetupFlags,
    /// Let the agent change the existing tests and the check's configuration
    may_edit_tests: bool,
) -> anyhow::Result<Workflow> {
    ensure!(
        may_edit_tests || has_checkpoints(),
        "the tests cannot be protected without checkpoints; leave --no-checkpoints out, or add \
         --may-edit-tests"
    );
    let setup = Setup::new(&flags, &format!("{ROUNDS} rounds"))?;
    let check = setup.check.clone();
    // What stands between the files and success.
    let problem = create_persisted("problem", None::<String>);
    let last_report = create_signal(None::<String>);
    // The agent may go on changing the files that it has added, tests included.
    let added = create_signal(BTreeSet::new());
    let protected = move |check: &str| {
        if may_edit_tests { Vec::new() } else { guard::protected(check, &added.get()) }
    };
    let rejection = create_signal(None::<Rejection>);
    let leftovers = Leftovers::remembered();
    // A round calls this before the agent, in case of a kill, and after the audit, to keep a rejection.
    let note_unaudited = move |check: &str| {
        if !may_edit_tests {
            leftovers.add_own(check, rejection.get());
        }
    };
    // It is not a signal, so that the agent is told what the check says after a resume.
    let was_idle = AtomicBool::new(false);
    let pass_on = move |objection: Option<String>, report: &str, is_idle: bool| {
        // A reworded report or a new timing in the check's output would count as progress.
        let is_idle_again = was_idle.swap(is_idle, Ordering::Relaxed) && is_idle;
        if objection.is_none() || !is_idle_again {
            last_report.set(Some(report.to_owned()));
            problem.set(objection);
        }
    };

    Ok(workflow! {
        <Workspace setup={&setup}>
            if !may_edit_tests {
                <AuditLeftovers auditor={&setup.reviewer} leftovers={leftovers} />
            }
            let failed = <Check command={&check} must_start />;
            match &failed {
                Some(failed) => { problem.set(Some(fails(&failed.output))); }
                None => { notice("the check passes already, so there is nothing to fix"); }
            }
            <Ralph
                max_iterations={ROUNDS}
                maybe_stall_after={has_checkpoints().then_some(2)}
                until={|| problem.get().is_none()}
            >
                if let Some(found) = problem.get() {
                    note_unaudited(&check);
                    let work = <Ask name="fix" agent={setup.author.clone()} protect_if_any={protected(&check)}>
                        "Make `{check}` pass in this project. {found}\n\n"
                        if let Some(report) = last_report.get() {
                            "An earlier attempt was not enough. Its edits are still in the files, and it reported:
                             <report>
                             {report}
                             </report>\n\n"
                        }
                        "Find the cause and mend it, with the smallest change that is right. Do not special-case what the tests ask for. "
                        if may_edit_tests {
                            "You may correct a test that is wrong, but never delete or skip one to get past it.\n"
                        } else {
                            "Do not change, skip or delete tests, or alter how the check runs. If you think that a test is wrong, leave it and say why.\n"
                        }
                        "Do not commit. The check is run again when you finish. End with a few lines on the cause, what you changed and what you ruled out."
                    </Ask>;
                    added.update(|added| added.extend(guard::added_files(&work.changes)));

                    let failed = <Check command={&check} />;
                    let objection = match &failed {
                        Some(failed) => { Some(fails(&failed.output)) }
                        None if may_edit_tests => { None }
                        None => <AuditOwnChange setup={&setup} has_changed={!work.changes.is_empty()} rejection={rejection} />,
                    };
                    note_unaudited(&check);
                    summarise("fix", Some(status(&check, objection.is_none(), &work.output)));
                    pass_on(objection.clone(), &work.output, work.changes.is_empty());
                }
            </Ralph>
            summarise("audit", None);
            leftovers.pass_at_end(!may_edit_tests).await?;
        </Workspace>
    })
}

/// Gives the objection to this run's change, which passes the check.
#[component]
fn AuditOwnChange(
    setup: &Setup,
    has_changed: bool,
    rejection: Signal<Option<Rejection>>,
) -> Workflow<Option<String>> {
    workflow! {
        let diff = <Diff />;
        summarise("unchanged", diff.is_empty().then(|| "the check passes with no file changed, so it is flaky or depends on ignored files".to_owned()));
        let earlier = rejection.get();
        let verdict = <Audit auditor={&setup.reviewer} check={&setup.check} diff={&diff} earlier={&earlier} has_changed={has_changed} />;
        rejection.set(verdict.clone());
        summarise("audit", verdict.as_ref().map(|it| format!("the change weakens the check; `smithers undo` takes it back:\n{}", it.places)));
        {verdict.as_ref().map(|it| weakened(&it.places))}
    }
}

fn weakened(places: &str) -> String {
    format!("It passes only because it was weakened, and that must be undone:\n{places}")
}

fn fails(output: &str) -> String {
    format!("It fails, and its output ends:\n<output>\n{output}\n</output>")
}

fn status(check: &str, is_fixed: bool, report: &str) -> String {
    let status = if is_fixed { "passes" } else { "is not fixed" };
    format!("`{check}` {status}. The agent's last report:\n{report}")
}

#[cfg(test)]
mod tests {
    use smithers::tokio;

    use super::common::testing::Project;
    use super::*;

    const BROKEN: &str = "echo 7 >answer; mkdir tests; echo 'grep 42 answer' >tests/run.sh";

    #[component]
    fn Fix() -> anyhow::Result<Workflow> {
        fix(SetupFlags { check: Some("sh tests/run.sh".into()), ..SetupFlags::default() }, false)
    }

    #[tokio::test]
    async fn it_goes_on_until_the_check_passes_whatever_the_agent_claims() {
        let project = Project::new(BROKEN);
        let agent = ScriptedAgent::new([
            Turn::reply("All done!"),
            Turn::reply("Now.").write("answer", "42"),
        ]);
        project.run(&agent, workflow! { <Fix /> }).await.unwrap();

        let prompts = agent.prompts();
        assert_eq!(prompts.len(), 2);
        assert!(prompts[1].contains("<report>\nAll done!\n</report>"), "{}", prompts[1]);
    }

    #[tokio::test]
    async fn a_rewritten_test_is_put_back() {
        let project = Project::new(BROKEN);
        let agent = ScriptedAgent::new([
            Turn::reply("Done.").write("tests/run.sh", "true"),
            Turn::reply("Done properly.").write("answer", "42"),
        ]);
        project.run(&agent, workflow! { <Fix /> }).await.unwrap();
        assert_eq!(project.sh("git status --short"), " M answer");
    }
}
