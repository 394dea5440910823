//! Steps that must never run twice without the user's word.

use std::collections::HashSet;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smithers_db::{Seq, stable_hash};

use super::Step;
use crate::interrupt::Interruption;
use crate::schedule::names_step;
use crate::{Halt, facts};

#[derive(PartialEq)]
pub(super) enum Decision {
    Run,
    Skip,
}

/// How often a `once` step has started. A run that starts from the top has new nodes, so this is all
/// that tells it what an earlier pass may have done.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct OnceStarts {
    /// The root of the pass that started it last.
    root: Option<Seq>,
    /// Its path then.
    pub path: String,
    under_root: u32,
    /// The most starts in any pass before that one.
    earlier: u32,
}

impl OnceStarts {
    /// Counts a start under `root`, and says whether an earlier pass had got as far.
    fn count(&mut self, root: Option<Seq>) -> bool {
        if self.root != root {
            self.root = root;
            self.earlier = self.earlier.max(self.under_root);
            self.under_root = 0;
        }
        self.under_root += 1;
        self.under_root <= self.earlier
    }
}

/// The `--skip` flags that have been applied to a step whose inputs are unknown.
#[derive(Default)]
struct UsedSkips(Mutex<HashSet<String>>);

impl Step {
    /// Says that the failure which this step is about to give leaves open whether its work had its
    /// effect, as after a kill or a timeout. If the step is `once`, a resume asks before it reruns.
    pub fn outcome_unknown(&self) {
        self.node.remember(facts::OUTCOME_UNKNOWN, &true);
    }

    /// Whether the user named this step, which an earlier process had started, with `--skip`.
    pub(super) fn is_asked_to_skip(&self) -> bool {
        let skip = &self.node.session.run.settings.skip;
        self.node.remounted && skip.iter().any(|step| names_step(step, &self.path()))
    }

    /// Running a step that the user asked to skip would be worse than stopping.
    pub(super) fn refuse_skip(&self) -> Halt {
        let text = format!(
            "`{}` is not marked `once`, so `--skip` does not apply to it; leave the flag out to \
             run it again",
            self.path()
        );
        self.node.interrupter().raise(Interruption::Refused(text))
    }

    /// Notes that the step is about to start, unless it has before and nobody has said what to do.
    pub(super) fn decide_once(&self, inputs: Option<&str>) -> Result<Decision, Halt> {
        let node = &self.node;
        let started = facts::once_started(node.reopened);
        let outcome_unknown = self.recall(facts::OUTCOME_UNKNOWN)? == Some(true);
        let decision = if outcome_unknown || self.recall(started.clone())?.is_some() {
            self.ask(true)?
        } else if node.reopened > 0 && node.has_fact(facts::once_started(node.reopened - 1)) {
            // It failed, and its start has been counted.
            Decision::Run
        } else {
            self.decide_first_start(inputs)?
        };
        if decision == Decision::Run {
            if outcome_unknown {
                self.remember(facts::OUTCOME_UNKNOWN, &false)?;
            }
            self.remember(started, &true)?;
        }
        Ok(decision)
    }

    fn decide_first_start(&self, inputs: Option<&str>) -> Result<Decision, Halt> {
        let node = &self.node;
        let root = node.session.root().map(|root| root.id);
        let fact = facts::once_starts(&node.identity_across_iterations(), inputs.map(stable_hash));
        let mut starts = self.recall_shared(fact.clone())?.unwrap_or_default();
        let root_in_format_1 = self.recall_shared(facts::once_started_under(&node.identity()))?;
        let decision = if starts.count(root) {
            self.ask(inputs.is_some())?
        } else if root_in_format_1.is_some_and(|earlier| earlier != root) {
            self.ask(false)?
        } else {
            Decision::Run
        };
        starts.path = self.path();
        self.remember_shared(fact, &starts)?;
        Ok(decision)
    }

    /// What the user's flags say about a step that may have had its effect. Unless it `is_sure` to be
    /// the work that was started before, one `--skip` passes over one step, not all of that name.
    fn ask(&self, is_sure: bool) -> Result<Decision, Halt> {
        let settings = &self.node.session.run.settings;
        let path = self.path();
        let used = self.run_local::<UsedSkips>();
        let mut used = used.0.lock();
        let retry = settings.retry.iter().any(|step| names_step(step, &path));
        let mut skips = settings.skip.iter().filter(|step| names_step(step, &path));
        let skip = skips.find(|step| is_sure || used.insert(step.to_string()));
        let text = match (retry, skip) {
            (true, None) => return Ok(Decision::Run),
            (false, Some(_)) if !self.node.wanted => {
                self.lasting_notice(format!("`{path}` was skipped, and counts as done"));
                return Ok(Decision::Skip);
            }
            (false, Some(_)) => format!(
                "`{path}` cannot be skipped, as later steps use its result; run it again with \
                 `--retry '{path}'`"
            ),
            _ => format!(
                "`{path}` is marked `once` and has already been started, so it may have had its \
                 effect. Check, then pass either `--retry '{path}'` or `--skip '{path}'`"
            ),
        };
        Err(settings.interrupter.raise(Interruption::Refused(text)))
    }
}
