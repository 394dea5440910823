//! A run that does not finish leaves its edits in the files. The next run's own diff begins after
//! them, so it would take a weakened check for the real one unless they were remembered.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use smithers::prelude::*;

use super::audit::{Audit, Rejection};
use super::common::notices::summarise;
use super::guard;

/// A run whose edits no audit has passed.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Unaudited {
    run: String,
    work_tree: String,
    check: String,
    /// How many of its rounds have edited files. A run that is resumed after another has passed it
    /// must store a new value, or the pass would stand.
    edits: u32,
    rejection: Option<Rejection>,
}

/// Those runs by id. One that has passed becomes `None` and is not removed, since a removal would
/// win over what an overlapping run has added.
#[derive(Clone, Copy)]
pub struct Leftovers(Signal<BTreeMap<String, Option<Unaudited>>>);

impl Leftovers {
    pub fn remembered() -> Self {
        Self(create_remembered("unaudited", BTreeMap::new()))
    }

    /// Notes that this run's edits have yet to pass.
    pub fn add_own(self, check: &str, edits: u32, rejection: Option<Rejection>) {
        let check = check.to_owned();
        self.set(Unaudited { run: own_id(), work_tree: work_tree(), check, edits, rejection });
    }

    pub fn pass_own(self) {
        self.pass(&own_id());
    }

    /// Passes every run of this work tree. By now that is this one, and any that it was forked from.
    pub fn pass_all(self) {
        for left in self.here() {
            self.pass(&left.run);
        }
    }

    fn here(self) -> Vec<Unaudited> {
        let work_tree = work_tree();
        self.0.get().into_values().flatten().filter(|it| it.work_tree == work_tree).collect()
    }

    fn set(self, left: Unaudited) {
        self.0.update(|runs| _ = runs.insert(left.run.clone(), Some(left)));
    }

    fn pass(self, run: &str) {
        self.0.update(|runs| _ = runs.insert(run.to_owned(), None));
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
        let found = leftovers.here();
        for left in found.clone() key left.run {
            advise(Some("an earlier run's change has not passed its review; --forget accepts it as it is"));
            let diff = <Diff execution={&left.run} />;
            let verdict = <Audit auditor={auditor} check={&left.check} diff={&diff} earlier={&left.rejection} />;
            advise(None);
            if let Some(rejection) = &verdict {
                leftovers.set(Unaudited { rejection: verdict.clone(), ..left.clone() });
                <Fail reason={refusal(&left.run, rejection)} />
            }
            leftovers.pass(&left.run);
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
