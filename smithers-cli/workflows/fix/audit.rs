//! Having a second agent look at a change that could have weakened the check.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smithers::prelude::*;

use super::common::notices::summarise;
use super::common::setup::Setup;
use super::guard;
use super::rejection::Rejection;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Verdict {
    /// Each place where the change weakens the check, with its file. Empty if there is none.
    weakened: Vec<String>,
}

/// Audits this run's change once the check passes, and gives the objection.
///
/// A change stays rejected until a file at fault is edited. Asking again would cost money, and might
/// pass it by chance.
#[component]
pub fn Audit(
    setup: &Setup,
    /// Whether this round changed no file.
    is_idle: bool,
    /// The change that was last rejected.
    rejection: Signal<Option<Rejection>>,
) -> Workflow<Option<String>> {
    workflow! {
        let diff = <Diff />;
        summarise("unchanged", diff.is_empty().then(|| "the check passes with no file changed, so it is flaky or depends on ignored files".to_owned()));
        let earlier = rejection.get().filter(|rejection| rejection.is_untouched(&diff, is_idle));
        if let Some(earlier) = &earlier {
            {Some(weakened(&earlier.places))}
        } else {
            let places = <FindWeakened setup={setup} diff={&diff} />;
            summarise("audit", places.as_ref().map(|places| format!("the change weakens the check; `smithers undo` takes it back:\n{places}")));
            rejection.set(places.as_ref().map(|places| Rejection::new(use_db().execution_id(), &diff, places)));
            {places.as_deref().map(weakened)}
        }
    }
}

/// Audits what an unfinished `run` has left in the files. This run's own diff begins after that, so
/// it would never show it.
#[component]
pub fn AuditLeftovers(setup: &Setup, run: &str, rejection: Signal<Option<Rejection>>) -> Workflow {
    workflow! {
        let diff = <Diff execution={run} />;
        let places = <FindWeakened setup={setup} diff={&diff} />;
        rejection.set(places.as_ref().map(|places| Rejection::new(run, &diff, places)));
    }
}

/// Gives the places where `diff` weakens the check, one on each line. Plain code costs no call.
#[component]
fn FindWeakened(setup: &Setup, diff: &str) -> Workflow<Option<String>> {
    workflow! {
        let is_suspect = guard::could_weaken(&setup.check, diff);
        if is_suspect {
            let verdict = <Ask<Verdict> name="audit" agent={setup.reviewer.clone()}>
                "This change was made to get `{setup.check}` to pass. Decide whether it mends the code, or makes the check ask for less.

                 It asks for less if a test was deleted, skipped or filtered out, if an assertion or an expected value was changed, if a failure is swallowed or a rule turned off, or if the code recognises the tests and special-cases them. New tests, and changes to dependencies or the build that the fix needs, are fine. Judge nothing else, and take no comment's word for it. The files here have the change.

                 <diff>
                 {diff}
                 </diff>"
            </Ask>;
            {Some(verdict.data.weakened.join("\n")).filter(|places| !places.is_empty())}
        } else {
            {None}
        }
    }
}

fn weakened(places: &str) -> String {
    format!("It passes only because it was weakened, and that must be undone:\n{places}")
}
