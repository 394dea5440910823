//! Who really answers a step, and what all steps of an execution know about them.

use std::collections::{BTreeMap, HashSet};
use std::iter::repeat_n;
use std::sync::Arc;

use parking_lot::Mutex;
use smithers_core::Halt;
use smithers_core::engine::Step;
use smithers_db::Millis;

use super::configured::{Alternative, ConfiguredAgent};
use super::drive::failed;
use crate::agent::{Account, Failure, FailureKind, Outcome, Price, Request};
use crate::executor::Executor;
use crate::{Agent, ScriptedAgent, facts};
use smithers_context::step_dir;

const SCRIPT_NOTICE: &str = "a script is standing in for the agents, so none is called or billed; \
                             commands and file changes are real";

/// The notices that this run has given.
#[derive(Default)]
struct Said(Mutex<HashSet<String>>);

fn is_news(step: &Step, text: &str) -> bool {
    step.run_local::<Said>().0.lock().insert(text.to_owned())
}

/// An alternative, ready to run.
pub(super) struct Member {
    pub configured: Alternative,
    /// The vendor, or the script in its place.
    pub agent: Arc<dyn Agent>,
    account: Account,
    pub is_scripted: bool,
}

/// Refuses a setting that any alternative cannot honour now, not on the night when it is first needed.
///
/// A script changes nothing about that, so a dry run finds such mistakes too.
pub(super) fn enlist(
    step: &Step,
    agent: ConfiguredAgent,
    script: Option<&ScriptedAgent>,
    executor: &dyn Executor,
    request: &mut Request,
) -> Result<Vec<Member>, Halt> {
    check_mode(step, script.is_some())?;
    if let Some(script) = script.filter(|_| is_news(step, SCRIPT_NOTICE)) {
        step.lasting_notice(SCRIPT_NOTICE);
        let uses = script_uses(step)?.into_iter();
        script.mark_used(uses.flat_map(|(turn, uses)| repeat_n(turn, uses)));
    }
    let enlist = |mut configured: Alternative| {
        let Alternative { vendor, settings, price, .. } = &mut configured;
        settings.dir = Some(step_dir(settings.dir.as_ref()));
        request.settings = settings.clone();
        check(&**vendor, *price, request, step.remaining_cost().is_some())
            .map_err(|failure| failed(&failure))?;
        let (agent, account): (Arc<dyn Agent>, _) = match script {
            Some(script) => {
                let id = format!("script:{}", vendor.name());
                (Arc::new(script.clone()), Account { id, notice: None })
            }
            None => (Arc::clone(vendor), executor.account(&**vendor, settings)),
        };
        if let Some(notice) = account.notice.as_ref().filter(|notice| is_news(step, notice)) {
            step.notice(notice);
        }
        Ok(Member { configured, agent, account, is_scripted: script.is_some() })
    };
    agent.0.into_iter().map(enlist).collect()
}

fn check(
    vendor: &dyn Agent,
    price: Option<Price>,
    request: &Request,
    has_cost_budget: bool,
) -> Result<(), Failure> {
    if price.is_some_and(|price| !price.is_valid()) {
        return Err(Failure::settings("`price` has a rate that is not an amount; give 0 or more"));
    }
    if has_cost_budget && !vendor.reports_cost() && price.is_none() {
        return Err(Failure::settings(format!(
            "{} reports no cost, so it cannot run under a cost budget; give it a `price`, or use \
             a token budget",
            vendor.name()
        )));
    }
    // Other refusals, such as a prompt that is too long, matter only if this alternative is reached.
    vendor.check(request).err().filter(|it| it.kind == FailureKind::Settings).map_or(Ok(()), Err)
}

/// Scripted answers must never pass for real work.
fn check_mode(step: &Step, is_scripted: bool) -> Result<(), Halt> {
    if step.recall_shared(facts::WAS_SCRIPTED)? != Some(!is_scripted) {
        return Ok(());
    }
    let (earlier, now) =
        if is_scripted { ("real agents", "a script") } else { ("a script", "real agents") };
    Err(failed(&Failure::settings(format!(
        "this execution has answers from {earlier}, so it cannot go on with {now}; \
         run it as before, or start a new one with `--fresh`"
    ))))
}

fn script_uses(step: &Step) -> Result<BTreeMap<usize, usize>, Halt> {
    Ok(step.recall_shared(facts::SCRIPT_USES)?.unwrap_or_default())
}

impl Member {
    pub fn name(&self) -> &str {
        self.configured.vendor.name()
    }

    /// When the last known usage limit of its account ends.
    pub fn limit(&self, step: &Step) -> Result<Option<Millis>, Halt> {
        step.recall_shared(facts::usage_limit(&self.account.id))
    }

    pub fn note_limit(&self, step: &Step, until: Millis) -> Result<(), Halt> {
        let until = self.limit(step)?.map_or(until, |known| known.max(until));
        step.remember_shared(facts::usage_limit(&self.account.id), &until)
    }

    pub fn note_outcome(&self, step: &Step, outcome: &Outcome) -> Result<(), Halt> {
        if outcome.result.is_ok() && step.recall_shared(facts::WAS_SCRIPTED)?.is_none() {
            step.remember_shared(facts::WAS_SCRIPTED, &self.is_scripted)?;
        }
        // A script that is one step's own agent keeps its own place.
        if let Some(turn) = outcome.script_turn.filter(|_| self.is_scripted) {
            let mut uses = script_uses(step)?;
            *uses.entry(turn).or_default() += 1;
            step.remember_shared(facts::SCRIPT_USES, &uses)?;
        }
        Ok(())
    }
}
