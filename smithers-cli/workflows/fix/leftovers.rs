//! A run that does not finish leaves its edits in the files. The next run's own diff begins after
//! them, so it would take a weakened check for the real one unless they were remembered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smithers::db::{Execution, Page};
use smithers::prelude::*;

use super::audit::{Audit, Rejection};
use super::common::notices::summarise;
use super::guard;

/// What is known of one run's edits.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Edits {
    run: String,
    work_tree: String,
    check: String,
    rejection: Option<Rejection>,
    /// How many tasks the run had started when its edits passed. It may be resumed, and the pass
    /// does not cover what it does then.
    passed_tasks: Option<usize>,
}

/// The edits of each run, by its id.
#[derive(Clone, Copy)]
pub struct Leftovers(Signal<BTreeMap<String, Edits>>);

impl Leftovers {
    pub fn remembered() -> Self {
        Self(create_remembered("edits", BTreeMap::new()))
    }

    /// Notes that this run's edits have yet to pass.
    pub fn add_own(self, check: &str, rejection: Option<Rejection>) {
        self.set(Edits {
            run: own_id(),
            work_tree: work_tree(),
            check: check.to_owned(),
            rejection,
            passed_tasks: None,
        });
    }

    /// Passes this run's edits. If it has audited its diff, that showed the other runs' edits too,
    /// as those from before its start have passed already.
    pub async fn pass_at_end(self, has_audited: bool) -> anyhow::Result<()> {
        for (edits, tasks) in self.to_audit().await? {
            if has_audited || edits.run == own_id() {
                self.pass(edits, tasks);
            }
        }
        Ok(())
    }

    async fn of_other_runs(self) -> anyhow::Result<Vec<(Edits, usize)>> {
        let mut found = self.to_audit().await?;
        found.retain(|(edits, _)| edits.run != own_id());
        Ok(found)
    }

    /// The edits in this work tree that have yet to pass, each with its run's number of tasks.
    async fn to_audit(self) -> anyhow::Result<Vec<(Edits, usize)>> {
        let work_tree = work_tree();
        let mut found = Vec::new();
        for edits in self.with_forks().await?.into_values().filter(|it| it.work_tree == work_tree) {
            let tasks = use_db().with_execution(&edits.run).tasks().list().await?.len();
            if edits.passed_tasks.is_none_or(|passed| tasks > passed) {
                found.push((edits, tasks));
            }
        }
        Ok(found)
    }

    /// A fork that begins with the agent's step and is cut short there has not noted its own edits.
    async fn with_forks(self) -> anyhow::Result<BTreeMap<String, Edits>> {
        let mut runs = self.0.get();
        let oldest_first = use_db().executions().list(Page::ALL).await?.into_iter().rev();
        for Execution { id, forked_from, .. } in oldest_first {
            if let Some(source) = forked_from.and_then(|source| runs.get(&source)).cloned() {
                runs.entry(id.clone()).or_insert(Edits { run: id, passed_tasks: None, ..source });
            }
        }
        Ok(runs)
    }

    fn set(self, edits: Edits) {
        self.0.update(|runs| _ = runs.insert(edits.run.clone(), edits));
    }

    fn pass(self, edits: Edits, tasks: usize) {
        self.set(Edits { rejection: None, passed_tasks: Some(tasks), ..edits });
    }
}

fn own_id() -> String {
    use_db().execution_id().to_owned()
}

/// It is empty for the main checkout, so that the project can be moved.
fn work_tree() -> String {
    let top = guard::top();
    if top.join(".git").is_file() { top.display().to_string() } else { String::new() }
}

/// Fails if what an earlier run has left weakens the check.
///
/// No agent is asked to mend that, since the user may have edited those files too.
#[component]
pub fn AuditLeftovers(auditor: &ConfiguredAgent, leftovers: Leftovers) -> Workflow {
    let advise = |advice: Option<&str>| summarise("leftovers", advice.map(String::from));
    workflow! {
        let found = leftovers.of_other_runs().await?;
        for (left, tasks) in found.clone() key left.run {
            advise(Some("an earlier run's change has not passed its review; --forget accepts it as it is"));
            let diff = <Diff execution={&left.run} />;
            let verdict = <Audit auditor={auditor} check={&left.check} diff={&diff} earlier={&left.rejection} />;
            advise(None);
            if let Some(rejection) = &verdict {
                leftovers.set(Edits { rejection: verdict.clone(), ..left.clone() });
                <Fail reason={refusal(&left.run, rejection)} />
            }
            leftovers.pass(left.clone(), tasks);
        }
    }
}

fn refusal(run: &str, rejection: &Rejection) -> String {
    format!(
        "run {run} has left a change that weakens the check. Take it back with `smithers undo {run}` \
         or by hand, and add --fresh. If it is an edit of your own, or you accept it, add --forget \
         instead:\n{}",
        rejection.places
    )
}
