//! Steps that must never run twice without the user's word.

use super::Step;
use crate::Halt;
use crate::interrupt::Interruption;
use crate::schedule::names_step;

#[derive(PartialEq)]
pub(super) enum Decision {
    Run,
    Skip,
}

impl Step {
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
        let (own_mark, shared_mark) =
            (format!("started {}", node.reopened), format!("once {}", node.identity()));
        // A run that had to start from the top has new nodes, and only the path to go by.
        let in_earlier_pass =
            self.recall_shared(&shared_mark).is_some_and(|pass| Some(pass) != root);

        if in_earlier_pass || self.recall::<bool>(&own_mark).is_some() {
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
        self.remember(&own_mark, &true)?;
        self.remember_shared(&shared_mark, &root)?;
        Ok(Decision::Run)
    }
}
