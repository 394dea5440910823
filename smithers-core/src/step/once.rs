//! Steps that must never run twice without the user's word.

use std::collections::HashSet;

use parking_lot::Mutex;
use smithers_db::Seq;
use smithers_db::engine::{StepPath, stable_hash};

use super::Step;
use crate::failure::Halt;
use crate::interrupt::Interruption;
use crate::journal::{OnceStarts, facts};
use crate::remedy::Remedy;

#[derive(PartialEq)]
pub(super) enum OnceDecision {
    Run,
    Skip,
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

/// The skips that have been applied to a step whose inputs are unknown.
#[derive(Default)]
struct UsedSkips(Mutex<HashSet<String>>);

impl Step {
    /// Says that the work may have had its effect even if this step now fails, as after a kill or a
    /// timeout. If the step is `once`, a resume asks before it reruns.
    pub fn outcome_unknown(&self) {
        self.node.remember(facts::OUTCOME_UNKNOWN, &true);
    }

    /// Says whether the work is to run, or refuses the resume.
    pub(super) fn decide_to_run(
        &self,
        is_once: bool,
        inputs: Option<&str>,
    ) -> Result<OnceDecision, Halt> {
        if is_once {
            return self.decide_once(inputs);
        }
        if self.node.is_resumed && self.is_named_to_skip() {
            // Running a step that the user asked to skip would be worse than stopping.
            let path = self.path();
            let skip = self.advise(Remedy::Skip(&path));
            let text = format!(
                "`{path}` is not marked `once`, so {skip} does not apply to it; leave that out to run it again"
            );
            return Err(self.refuse_to_run(text));
        }
        Ok(OnceDecision::Run)
    }

    fn is_named_to_skip(&self) -> bool {
        self.node.run.settings.skip.iter().any(|step| StepPath::new(&self.path()).matches(step))
    }

    fn refuse_to_run(&self, text: String) -> Halt {
        self.node.run.settings.interrupter.raise(Interruption::Refused(text))
    }

    /// Notes that the step is about to start, unless it has before and nobody has said what to do.
    fn decide_once(&self, inputs: Option<&str>) -> Result<OnceDecision, Halt> {
        let node = &self.node;
        let started = facts::once_started(node.generation);
        let outcome_unknown = self.recall(facts::OUTCOME_UNKNOWN)? == Some(true);
        let decision = if outcome_unknown || self.recall(started.clone())?.is_some() {
            self.users_decision(true)?
        } else if node.generation > 0 && node.has_fact(facts::once_started(node.generation - 1)) {
            // It failed, and its start has been counted. The user may know that it had its effect.
            if self.is_named_to_skip() { self.users_decision(true)? } else { OnceDecision::Run }
        } else {
            self.decide_first_start(inputs)?
        };
        if decision == OnceDecision::Run {
            if outcome_unknown {
                node.remember(facts::OUTCOME_UNKNOWN, &false);
            }
            node.remember(started, &true);
        }
        Ok(decision)
    }

    fn decide_first_start(&self, inputs: Option<&str>) -> Result<OnceDecision, Halt> {
        let node = &self.node;
        let root = Some(node.root().id);
        let fact = facts::once_starts(&node.identity_across_iterations(), inputs.map(stable_hash));
        let mut starts = self.recall_shared(fact.clone())?.unwrap_or_default();
        let root_in_format_1 = self.recall_shared(facts::once_started_under(&node.identity()))?;
        let decision = if starts.count(root) {
            self.users_decision(inputs.is_some())?
        } else if root_in_format_1.is_some_and(|earlier| earlier != root) {
            self.users_decision(false)?
        } else {
            OnceDecision::Run
        };
        starts.path = self.path();
        self.remember_shared(fact, &starts)?;
        Ok(decision)
    }

    /// What the user has said about a step that may have had its effect. Unless it `is_sure` to be
    /// the work that was started before, one skip passes over one step, not all of that name.
    fn users_decision(&self, is_sure: bool) -> Result<OnceDecision, Halt> {
        let settings = &self.node.run.settings;
        let path = self.path();
        let used = self.run_local::<UsedSkips>();
        let mut used = used.0.lock();
        let is_named = |step: &&String| StepPath::new(&path).matches(step);
        let is_retried = settings.retry.iter().any(|step| is_named(&step));
        let is_skipped =
            settings.skip.iter().filter(is_named).any(|step| is_sure || used.insert(step.clone()));

        let retry = self.advise(Remedy::Retry(&path));
        let skip = self.advise(Remedy::Skip(&path));
        let text = match (is_retried, is_skipped) {
            (true, false) => return Ok(OnceDecision::Run),
            (false, true) if !self.node.is_value_used => {
                self.lasting_notice(format!("`{path}` was skipped, and counts as done"));
                return Ok(OnceDecision::Skip);
            }
            (false, true) => format!(
                "`{path}` cannot be skipped, as later steps use its result; run it again with {retry}"
            ),
            (true, true) => format!("both {retry} and {skip} apply to `{path}`; leave one out"),
            (false, false) => {
                let choices = if self.node.is_value_used {
                    format!("{retry}; it cannot be skipped, as later steps use its result")
                } else {
                    format!("either {retry} or {skip}")
                };
                format!(
                    "`{path}` is marked `once` and has already been started, so it may have had \
                     its effect. Check, then use {choices}"
                )
            }
        };
        Err(self.refuse_to_run(text))
    }
}
