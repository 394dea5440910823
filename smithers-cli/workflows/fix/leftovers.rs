//! A run that does not finish leaves its edits in the files. The next run's own diff begins after
//! them, so it would take a weakened check for the real one unless they were remembered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

use super::audit::{Audit, Rejection};
use super::common::notices::summarise;
use super::guard;

/// A run that has not passed its own edits.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Unaudited {
    run: String,
    work_tree: String,
    check: String,
    rejection: Option<Rejection>,
    /// How many tasks it had started when another run passed its edits. It may be resumed, and the
    /// pass does not cover what it does then.
    passed_tasks: Option<usize>,
}

/// Those runs by id. One that has finished becomes `None` and is not removed, since a removal would
/// win over what an overlapping run has added.
#[derive(Clone, Copy)]
pub struct Leftovers(Signal<BTreeMap<String, Option<Unaudited>>>);

impl Leftovers {
    pub fn remembered() -> Self {
        Self(create_remembered("unaudited", BTreeMap::new()))
    }

    /// Notes that this run's edits have yet to pass.
    pub fn add_own(self, check: &str, rejection: Option<Rejection>) {
        self.set(Unaudited {
            run: own_id(),
            work_tree: work_tree(),
            check: check.to_owned(),
            rejection,
            passed_tasks: None,
        });
    }

    pub fn pass_own(self) {
        self.0.update(|runs| _ = runs.insert(own_id(), None));
    }

    /// Passes the other runs of this work tree. By now those are any that this one was forked from.
    pub async fn pass_others(self) -> anyhow::Result<()> {
        for (left, tasks) in self.to_audit().await? {
            self.pass(left, tasks);
        }
        Ok(())
    }

    /// The runs of this work tree with edits that have yet to pass, and how many tasks each has.
    async fn to_audit(self) -> anyhow::Result<Vec<(Unaudited, usize)>> {
        let work_tree = work_tree();
        let mut found = Vec::new();
        for left in self.0.get().into_values().flatten().filter(|it| it.work_tree == work_tree) {
            let tasks = use_db().with_execution(&left.run).tasks().list().await?.len();
            if left.passed_tasks.is_none_or(|passed| tasks > passed) {
                found.push((left, tasks));
            }
        }
        Ok(found)
    }

    fn set(self, left: Unaudited) {
        self.0.update(|runs| _ = runs.insert(left.run.clone(), Some(left)));
    }

    fn pass(self, left: Unaudited, tasks: usize) {
        self.set(Unaudited { rejection: None, passed_tasks: Some(tasks), ..left });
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
        let found = leftovers.to_audit().await?;
        for (left, tasks) in found.clone() key left.run {
            advise(Some("an earlier run's change has not passed its review; --forget accepts it as it is"));
            let diff = <Diff execution={&left.run} />;
            let verdict = <Audit auditor={auditor} check={&left.check} diff={&diff} earlier={&left.rejection} />;
            advise(None);
            if let Some(rejection) = &verdict {
                leftovers.set(Unaudited { rejection: verdict.clone(), ..left.clone() });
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
