//! Telling the user about a start from the top, which repeats finished steps.

use smithers_db::engine::StepPath;

use crate::journal::Restart;
use crate::remedy::Remedy;
use crate::schedule::Run;

/// What the user has yet to agree to, if anything.
///
/// The questions about `once` steps are put now. A refusal half-way would need another restart,
/// and that would be paid for again.
pub(super) fn restart_refusal(run: &Run, restart: &Restart) -> Option<String> {
    let settings = &run.settings;
    let is_decided = |path: &str| {
        settings.retry.iter().chain(&settings.skip).any(|step| StepPath::new(path).matches(step))
    };
    let undecided: Vec<_> = restart.once_steps.iter().filter(|path| !is_decided(path)).collect();
    if restart.is_requested || (settings.restart && undecided.is_empty()) {
        return None;
    }

    let advise = |remedy| run.session.advise(remedy);
    let mut text = format!(
        "cannot resume: {}. {} starts from the top with the stored keys and spend, which repeats \
         {}. A signal that `create_signal` makes in a component resumes exactly",
        restart.why,
        advise(Remedy::Restart),
        repeated_work(restart)
    );
    if !undecided.is_empty() {
        text += ". These `once` steps have started, so a restart needs a decision on each:";
    }
    for path in undecided {
        text += &format!("\n{} or {}", advise(Remedy::Retry(path)), advise(Remedy::Skip(path)));
    }
    Some(text)
}

pub(super) fn restart_notice(restart: &Restart) -> String {
    format!(
        "starting from the top with the stored keys and spend, because {}; this repeats {}",
        restart.why,
        repeated_work(restart)
    )
}

fn repeated_work(Restart { steps, spend, .. }: &Restart) -> String {
    let step_noun = if *steps == 1 { "step" } else { "steps" };
    let call_noun = if spend.calls == 1 { "call" } else { "calls" };
    format!(
        "up to {steps} finished {step_noun}, with {} agent {call_noun} that cost ${:.2}",
        spend.calls, spend.cost_usd
    )
}
