//! What an execution remembers of the script that stands in for its agents.

use smithers_core::Halt;
use smithers_core::engine::{Remedy, Step};

use crate::agent::Failure;
use crate::script::StepScript;
use crate::{ScriptedAgent, facts};

pub(super) const NOTICE: &str = "a script is standing in for the agents, so none is called or \
                                 billed; commands and file changes are real";

/// Refuses to mix scripted and real answers, since scripted ones must never pass for real work.
///
/// The launcher refuses such a resume before any step runs. This is for programs that use a
/// `Runner` of their own.
pub(super) fn check_mode(step: &Step, is_scripted: bool) -> Result<(), Halt> {
    let Some(was_scripted) = step.recall_shared(facts::WAS_SCRIPTED)? else { return Ok(()) };
    if was_scripted == is_scripted {
        return Ok(());
    }
    let describe = |is_scripted| if is_scripted { "a script" } else { "real agents" };
    let message = format!(
        "this execution has answers from {}, so it cannot go on with {}; \
         run it as before, or start a new one with {}",
        describe(was_scripted),
        describe(is_scripted),
        step.advise(Remedy::Fresh),
    );
    Err(Failure::settings(message).to_halt())
}

/// Records where an answer came from, for [`check_mode`].
pub(super) fn note_answer(step: &Step, is_scripted: bool) -> Result<(), Halt> {
    if step.recall_shared(facts::WAS_SCRIPTED)?.is_none() {
        step.remember_shared(facts::WAS_SCRIPTED, &is_scripted)?;
    }
    Ok(())
}

/// Moves `script` past the turns that earlier processes played.
pub(super) fn restore_place(step: &Step, script: &ScriptedAgent) -> Result<(), Halt> {
    script.mark_used(&step.recall_shared(facts::SCRIPT_USES)?.unwrap_or_default());
    Ok(())
}

/// Records the turn that the attempt which has just ended used up, if it used one.
pub(super) fn store_place(step: &Step, script: &StepScript) -> Result<(), Halt> {
    let Some(turn) = script.take_used_turn() else { return Ok(()) };
    let mut uses = step.recall_shared(facts::SCRIPT_USES)?.unwrap_or_default();
    *uses.entry(turn).or_default() += 1;
    step.remember_shared(facts::SCRIPT_USES, &uses)
}
