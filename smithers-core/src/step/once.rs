//! Steps that must never run twice without the user's word.

use super::Step;
use crate::interrupt::Interruption;
use crate::schedule::names_step;
use crate::{Halt, facts};

#[derive(PartialEq)]
pub(super) enum Decision {
    Run,
    Skip,
}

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
    pub(super) fn decide_once(&self) -> Result<Decision, Halt> {
        let node = &self.node;
        let settings = &node.session.run.settings;
        let root = node.session.root().map(|root| root.id);
        let own_mark = facts::once_started(node.reopened);
        let shared_mark = facts::once_started_under(&node.identity());
        // A run that had to start from the top has new nodes, and only the path to go by.
        let in_earlier_pass =
            self.recall_shared(shared_mark.clone())?.is_some_and(|pass| pass != root);
        let outcome_unknown = self.recall(facts::OUTCOME_UNKNOWN)? == Some(true);

        if in_earlier_pass || outcome_unknown || self.recall(own_mark.clone())?.is_some() {
            let path = self.path();
            let is_named = |steps: &[String]| steps.iter().any(|step| names_step(step, &path));
            let refuse = |text| Err(settings.interrupter.raise(Interruption::Refused(text)));
            match (is_named(&settings.retry), is_named(&settings.skip)) {
                (true, false) => {}
                (false, true) if !node.wanted => return Ok(Decision::Skip),
                (false, true) => {
                    return refuse(format!(
                        "`{path}` cannot be skipped, as later steps use its result; \
                         run it again with `--retry '{path}'`"
                    ));
                }
                _ => {
                    return refuse(format!(
                        "`{path}` is marked `once` and has already been started, so it may have \
                         had its effect. Check, then pass either `--retry '{path}'` or `--skip '{path}'`"
                    ));
                }
            }
        }
        if outcome_unknown {
            self.remember(facts::OUTCOME_UNKNOWN, &false)?;
        }
        self.remember(own_mark, &true)?;
        self.remember_shared(shared_mark, &root)?;
        Ok(Decision::Run)
    }
}
