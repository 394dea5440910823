//! Doing what a step's [`Course`](super::course::Course) says, until it has an answer or fails.

use std::collections::BTreeMap;
use std::sync::Arc;

use smithers_core::Halt;
use smithers_core::engine::{Attempt, Step, Waiting};
use smithers_db::{Millis, now};
use tokio::sync::OwnedSemaphorePermit;

use super::answer::Judge;
use super::cost::{self, Pricing, Stage};
use super::course::{Consequence, Next, RetryPolicy, Say, Terms};
use super::record::{Logbook, Observers, Recorder};
use super::roster::{Member, enlist};
use super::{AgentResult, ConfiguredAgent, NamedConversation};
use crate::agent::{
    Conversation, Entry, Failure, FailureKind, Outcome, Reply, Request, Settings, stable_hash,
};
use crate::executor::{AttemptId, Executor, Job, use_executor};
use crate::facts;
use crate::limits::MAX_BACKOFF;
use crate::schema::InvalidAnswer;
use crate::{Agents, supervision};

/// What a step's props ask for.
pub(super) struct Task<'a> {
    pub agent: ConfiguredAgent,
    pub prompt: String,
    pub conversation: Option<NamedConversation>,
    pub observers: Observers<'a>,
}

struct Driver<'a> {
    step: &'a Step,
    agents: Agents,
    executor: Arc<dyn Executor>,
    members: &'a [Member],
    /// The task, before it is fitted to an attempt.
    request: Request,
    observers: Observers<'a>,
    logbook: Logbook<'a>,
    /// The attempt whose reply is being judged.
    replied: Option<Attempt>,
    /// Whether an equal share of a cost budget has proved too small.
    needs_more: bool,
}

pub(super) async fn run(
    step: &Step,
    task: Task<'_>,
    judge: &dyn Judge,
) -> Result<AgentResult<Reply>, Halt> {
    let Task { agent, prompt, conversation, observers } = task;
    let (agents, executor) = (Agents::of(step), use_executor());
    let prompt_hash = stable_hash(&prompt);
    let name = step.name().map(|name| name.to_string());
    let mut request =
        Request { step: name, schema: judge.schema().cloned(), ..Request::new(prompt) };
    let members = enlist(step, agent, agents.script.as_ref(), &*executor, &mut request)?;

    let vendors: Vec<_> = members.iter().map(Member::name).collect();
    let mut course = Logbook::stored(step)?.take_up(&vendors, step.generation(), prompt_hash);
    if !executor.outlives_engine() {
        course.on_crash();
    }
    if let Some(number) = step.recall(facts::WAITS)? {
        // Its deadline is stored apart, and may no longer apply: the account may be another now.
        step.wait(&wait_name(number), Waiting::lasting("", Default::default())).cancel();
    }
    let _floor = match &conversation {
        Some(conversation) => Some(conversation.take_floor(step).await?),
        None => None,
    };
    let mut logbook = Logbook { step, course, conversation: conversation.as_ref() };
    logbook.turn_to(logbook.course.current)?;
    let members = &members;
    let driver = Driver {
        step,
        agents,
        executor,
        members,
        request,
        observers,
        logbook,
        replied: None,
        needs_more: false,
    };
    Box::pin(driver.run(judge)).await
}

pub(super) fn failed(failure: &Failure) -> Halt {
    let failed = smithers_core::Failure::caused_by(failure);
    Halt::Failed(if failure.kind.is_setup_fault() { failed.into_setup_fault() } else { failed })
}

fn wait_name(number: u32) -> String {
    format!("wait {number}")
}

impl Driver<'_> {
    async fn run(mut self, judge: &dyn Judge) -> Result<AgentResult<Reply>, Halt> {
        let (step, members) = (self.step, self.members);
        let mut slot = None;
        loop {
            let course = &self.logbook.course;
            let limits: Vec<_> =
                members.iter().map(|member| member.limit(step)).collect::<Result<_, _>>()?;
            match (course.next(now(), |lane| limits[lane]), slot.take()) {
                // A usage limit may have come up by the time there is a slot, so decide again.
                (Next::Attempt(_), None) => slot = Some(self.slot().await?),
                (Next::Attempt(lane), Some(_slot)) => self.attempt(lane).await?,
                (_, Some(_unneeded)) => {}
                (Next::Judge(reply), None) => match judge.fault(step, reply).await {
                    Ok(Some(fault)) => self.reject(&fault)?,
                    judged => {
                        let result = judged.map(|_| course.result(reply));
                        return match self.replied.take() {
                            Some(attempt) => attempt.end(result),
                            None => result,
                        };
                    }
                },
                (Next::BackOff(until), None) => self.wait("retry".into(), until).await?,
                (Next::WaitForLimit { lane, until }, None) => {
                    let _pause = step.pause_clock();
                    self.wait(format!("usage limit of {}", members[lane].name()), until).await?;
                }
                (Next::Fail(failure), None) => return Err(failed(&failure)),
            }
        }
    }

    async fn slot(&self) -> Result<OwnedSemaphorePermit, Halt> {
        match self.agents.slot(self.step).await {
            Err(Halt::Failed(no_slots)) => Err(Halt::Failed(no_slots.into_setup_fault())),
            slot => slot,
        }
    }

    async fn wait(&self, reason: String, until: Millis) -> Result<(), Halt> {
        let number = self.step.recall(facts::WAITS)?.unwrap_or(0) + 1;
        self.step.remember(facts::WAITS, &number)?;
        let waiting = Waiting { reason, until: Some(until), question: None };
        self.step.wait(&wait_name(number), waiting).elapse().await
    }

    fn reject(&mut self, fault: &str) -> Result<(), Halt> {
        let fault = supervision(self.step).secrets.redact(fault);
        if let Some(attempt) = self.replied.take() {
            attempt.fail(format!("its answer could not be used: {fault}"));
        }
        let repairs = self.members[self.logbook.course.current].configured.repairs;
        self.logbook.change(|course| course.on_rejected(&fault, repairs))
    }

    fn prompt(&self, conversation: &Conversation) -> String {
        let task = &self.request.prompt;
        match &self.logbook.course.lane().say {
            Say::Task => task.clone(),
            // The task is repeated, as a kill may have come before the vendor had stored it.
            Say::CarryOn => format!(
                "Your last turn was cut short. Check what is already done, then finish this task:\n\n{task}"
            ),
            Say::Repair(fault) if conversation.continued_id().is_none() => {
                format!("{task}\n\nAn earlier answer to this could not be used: {fault}")
            }
            Say::Repair(fault) if self.request.schema.is_some() => {
                InvalidAnswer(fault.clone()).repair_prompt()
            }
            Say::Repair(fault) => format!(
                "Your answer could not be used: {fault}\n\nPut that right, and give the whole answer again."
            ),
        }
    }

    async fn attempt(&mut self, lane: usize) -> Result<(), Halt> {
        let (step, member) = (self.step, &self.members[lane]);
        let settings = &member.configured.settings;
        if lane != self.logbook.course.current {
            let (from, to) = (&self.logbook.course.lane().vendor, member.name());
            step.notice(format!("{from} is not available, so {to} takes over"));
        }
        self.logbook.turn_to(lane)?;
        let ways = if self.needs_more { 1 } else { self.agents.max_agents };
        // A script's cost is counted as its turn begins, so nothing need be set aside for it.
        let share = if member.is_scripted { None } else { step.share_cost(ways).await? };
        let pricing = Pricing::new(step, member)?;
        let mut attempt = step.agent_attempt(member.name(), settings.model.as_deref()).await?;
        let new_id = member.agent.new_conversation_id();
        let flight = self.logbook.change(|course| course.on_start(new_id))?;
        let remaining = step.remaining_cost();
        let max_cost_usd = remaining.map(|all| share.as_ref().map_or(all, |it| it.usd().min(all)));
        let (passed_on, stop_at_usd) =
            if member.agent.reports_cost() { (max_cost_usd, None) } else { (None, max_cost_usd) };
        let at_start = flight.conversation.meter();
        let request = Request {
            step: self.request.step.clone(),
            prompt: self.prompt(&flight.conversation),
            schema: self.request.schema.clone(),
            conversation: flight.conversation,
            settings: Settings { max_cost_usd: passed_on, ..settings.clone() },
        };
        let supervision = supervision(step);
        attempt.log(Entry::Prompt { text: supervision.secrets.redact(&request.prompt) }).await?;

        let id = AttemptId::new(step, self.logbook.course.attempts);
        let mut recorder = Recorder {
            logbook: &mut self.logbook,
            attempt: &mut attempt,
            observers: &self.observers,
            stop: &supervision.stop,
            counted: flight.usage,
            pricing,
            outlives_engine: self.executor.outlives_engine(),
            stop_at_usd,
            transcript_bytes: 0,
            halt: None,
        };
        if !recorder.outlives_engine {
            // A kill may come before the first model call is heard of.
            recorder.on_usage(at_start)?;
        }
        step.sync().await?;

        let job = Job { id, step, once: false, supervision: &supervision, events: &mut recorder };
        let dir = smithers_context::step_dir(request.settings.dir.as_ref());
        let work = self.executor.run_agent(&*member.agent, &request, job);
        let mut outcome = smithers_git::change_files(step, &dir, work).await;
        outcome.spend = recorder.charge(outcome.spend, Stage::after(&outcome));
        if !at_start.tally.has_estimate() {
            cost::note_rate(step, member, &outcome.spend.usage)?;
        }
        if recorder.has_spent_its_share(&outcome.spend)
            && let Err(failure) = &mut outcome.result
            && failure.kind == FailureKind::Stopped
        {
            let cause = "it reached the cost budget";
            *failure = Failure::reported(FailureKind::Budget, member.name(), cause, "");
        }
        let halt = recorder.halt;
        // Without spend, going on might never end.
        let has_budget_left = max_cost_usd < remaining && outcome.spend.usage.cost_usd > Some(0.0);
        let terms = self.terms(member, &request);
        self.conclude(member, attempt, outcome, terms, halt, has_budget_left)
    }

    fn terms(&self, member: &Member, request: &Request) -> Terms {
        let first_wait = self.agents.first_backoff();
        // A dry run gets through an outage without sitting through it.
        let longest_wait = if member.is_scripted { first_wait } else { MAX_BACKOFF };
        let retry = RetryPolicy {
            retries: member.configured.retries,
            first_wait,
            longest_wait,
            jitter: fastrand::f64(),
        };
        let prompt_check = member.configured.vendor.check(request);
        Terms {
            retry,
            repairs: member.configured.repairs,
            prompt_fits: !prompt_check.is_err_and(|it| it.kind == FailureKind::PromptTooLong),
            now: now(),
        }
    }

    /// Nothing here awaits, so the outcome, its spend and all that follows from it commit together.
    fn conclude(
        &mut self,
        member: &Member,
        attempt: Attempt,
        outcome: Outcome,
        terms: Terms,
        halt: Option<Halt>,
        has_budget_left: bool,
    ) -> Result<(), Halt> {
        let step = self.step;
        member.note_outcome(step, &outcome)?;
        let mut failure = outcome.result.as_ref().err().cloned();
        let denied = outcome.result.iter().flat_map(|reply| &reply.denied);
        for (tool, remedy) in denied.map(|it| (&it.tool, &it.remedy)).collect::<BTreeMap<_, _>>() {
            step.lasting_notice(format!(
                "{} was denied the use of {tool}. {remedy}",
                member.name()
            ));
        }
        let halt = match self.logbook.change(|course| course.on_outcome(outcome, terms))? {
            Consequence::None => halt,
            Consequence::Interrupted => halt.or_else(|| {
                let is_ours = supervision(step).stop.is_requested();
                if is_ours { Some(Halt::Interrupted) } else { failure.as_ref().map(failed) }
            }),
            Consequence::Exhausted(_) if has_budget_left => {
                self.needs_more = true;
                let message =
                    "it used up its share of the cost budget, and goes on if more is free";
                failure = Some(Failure::new(FailureKind::Budget, message));
                halt
            }
            Consequence::Exhausted(reason) => Some(step.exhaust(reason)),
            Consequence::Outdated => {
                let message = "it answered a prompt that has since changed, so it is asked again";
                failure = Some(Failure::new(FailureKind::Other, message));
                halt
            }
            Consequence::LimitedUntil(until) => member.note_limit(step, until).err().or(halt),
            Consequence::StartingAfresh(kind) => {
                let why = match kind {
                    FailureKind::Refused => "refused the conversation",
                    FailureKind::PromptTooLong => "found the conversation too long",
                    _ => "no longer has the conversation",
                };
                step.lasting_notice(format!("{} {why}, so it starts a new one", member.name()));
                halt
            }
        };
        match (halt, failure) {
            (Some(halt), _) => return attempt.end(Err(halt)),
            (None, Some(failure)) => attempt.fail(failure.message),
            (None, None) => self.replied = Some(attempt),
        }
        Ok(())
    }
}
