//! The only component that repeats.

mod handle;
mod reasons;
mod stall;

use std::any::TypeId;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use serde_json::Value;
use smithers_db::engine::{Label, LabelKind, NodeKind};
use smithers_db::json::some;
use smithers_macros::component;

pub use self::handle::{RalphHandle, use_ralph};
use self::reasons::{iterations, with_values};
use crate::event::Event;
use crate::expansion::ValueSlot;
use crate::failure::{Failure, FailureKind, Halt};
use crate::journal::{IterationRecord, LoopEnd, Record, Stall, facts, summary};
use crate::reactive::{Reads, Transaction, track};
use crate::remedy::Remedy;
use crate::schedule::{
    Action, Body, BodyTraits, Callback, Children, Condition, Flow, List, ListMode, Node, NodeInit,
    RegionProbe, Workflow, claim_breaks, read,
};
use crate::step::Step;

/// Repeats its children, a bounded number of times. Each iteration mounts them afresh.
///
/// It ends normally when `until` holds, on `<Break />`, or when a body made only of regions has
/// nothing to run. Any other body that has no `<Break />` also ends after an iteration that started
/// no step, changed no state, caught no failure and reached no `<Continue />`.
///
/// If it hits its limit instead, the execution ends `exhausted`, unless it has `allow_limit` or
/// `on_max_iterations` changes a signal that `until` or an enclosing region read.
///
/// Its value is `Some` of what `<Break value={…} />` gave.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # fn _f() -> Workflow {
/// let done = create_persisted("done", false);
/// workflow! {
///     <Ralph max_iterations=5 until={done}>
///         <Task run={async || Ok(true)} on_finished={|passed| done.set(passed)} />
///     </Ralph>
/// }
/// # }
/// # fn main() {}
/// ```
#[component(built_in)]
pub fn Ralph<V: 'static>(
    /// The most iterations that may begin. The default is 10, and 0 is an error.
    #[prop(default = 10)]
    max_iterations: u32,
    /// The goal: no iteration begins while it holds.
    until: Option<Condition>,
    /// Lets the workflow go on when the limit is hit.
    allow_limit: bool,
    /// Hits the limit early, after this many iterations in a row changed no state and no file.
    stall_after: Option<u32>,
    /// Called with the number of each iteration, from 1, before its children are read.
    on_iteration: Option<Callback<u32>>,
    /// Called when the loop ends normally.
    on_complete: Option<Action>,
    /// Called instead of `on_complete` when the limit is hit.
    on_max_iterations: Option<Action>,
    #[doc(hidden)] breaks_with: &ValueSlot<V>,
    #[prop(default = crate::expansion::no_children())] children: Children,
) -> Workflow<Option<V>> {
    _ = breaks_with;
    let plain_break =
        if TypeId::of::<V>() == TypeId::of::<()>() { some(Value::Null) } else { Value::Null };
    let ralph = Loop {
        step: Step { node: Node::current() },
        body: children.body,
        max_iterations,
        until,
        allow_limit,
        stall_after,
        on_iteration,
        on_complete,
        on_max_iterations,
        plain_break,
        last: IterationRecord::default(),
        restarts_stall_count: false,
        next_stall: None,
        regions_read: Reads::default(),
    };
    Flow::from_future(Box::pin(ralph.run()))
}

/// Each `why` completes "the loop …".
enum End {
    Normal { value: Value, why: String },
    Limit { why: String },
}

struct Loop<'a> {
    step: Step,
    body: Body<'a>,
    max_iterations: u32,
    until: Option<Condition<'a>>,
    allow_limit: bool,
    stall_after: Option<u32>,
    on_iteration: Option<Callback<'a, u32>>,
    on_complete: Option<Action<'a>>,
    on_max_iterations: Option<Action<'a>>,
    /// The loop's value after a `<Break />` with none.
    plain_break: Value,
    /// The newest iteration.
    last: IterationRecord,
    /// Whether this resume has granted iterations, of which none has begun yet.
    restarts_stall_count: bool,
    /// For the iteration that is about to open.
    next_stall: Option<Stall>,
    /// What a state machine's regions read when it last looked for work.
    regions_read: Reads,
}

impl Loop<'_> {
    async fn run(mut self) -> Result<Value, Halt> {
        if self.max_iterations == 0 || self.stall_after == Some(0) {
            return Err(Halt::fail(
                "a limit of 0 iterations would let nothing run; make it 1 or more",
            ));
        }
        let node = Arc::clone(&self.step.node);
        if let Some(value) = node.recall(facts::COMPLETED)? {
            return self.complete(value).await;
        }
        if node.recall(facts::LIMITED)? == Some(true) {
            return Ok(Value::Null);
        }
        let BodyTraits { is_state_machine, has_break } = self.body.traits;
        claim_breaks(&node, !is_state_machine && !has_break);

        let end = self.repeat().await;
        let is_outermost = !node.lineage().any(|above| above.kind() == NodeKind::Iteration);
        if is_outermost {
            node.root().remember(facts::ITERATIONS, &node.session().totals().iterations);
        }
        let end = end?;
        if is_outermost && node.is_recorded() {
            let (End::Normal { why, .. } | End::Limit { why }) = &end;
            let end = LoopEnd { path: node.path(), reason: why.clone() };
            summary::set_loop_end(node.session(), node.id, Some(end));
        }
        match end {
            End::Normal { value, .. } => {
                node.remember_json(&facts::COMPLETED, value.to_string());
                self.complete(value).await
            }
            End::Limit { why } => self.hit_limit(why).await,
        }
    }

    async fn complete(&self, value: Value) -> Result<Value, Halt> {
        self.step.act_once(facts::ON_COMPLETE, self.on_complete.as_ref()).await?;
        Ok(value)
    }

    async fn repeat(&mut self) -> Result<End, Halt> {
        let node = Arc::clone(&self.step.node);
        let mut record = node.take_records(|row| row.kind == NodeKind::Iteration).pop();
        let was_limited = node.has_fact(facts::LIMITED);
        let exhausted_the_run =
            was_limited && node.recall(facts::LIMITED_IN)? < Some(node.generation);
        let mut granted = if exhausted_the_run { self.granted_iterations()? } else { 0 };
        if let Some(record) = &record {
            // Going on without it would lose the iterations that were granted.
            self.last = IterationRecord::of(&record.row).map_err(|cause| {
                node.refuse_unreadable(&format!(
                    "the record of its newest iteration cannot be read: {cause}"
                ))
            })?;
            self.restarts_stall_count = granted > 0;
            self.last.extra = self.last.extra.saturating_add(granted);
        }
        loop {
            if record.is_none() {
                if let Some(end) = self.decide().await? {
                    return Ok(end);
                }
                granted = 0;
            }
            let (result, worked) = self.iterate(record.take()).await;
            match result {
                Err(Halt::Break(value)) => {
                    let value = value.map_or_else(|| self.plain_break.clone(), some);
                    let why = format!("reached `<Break>` in iteration {}", self.last.number);
                    return Ok(End::Normal { value, why });
                }
                Ok(_) if !worked && granted == 0 && !self.waits_for_break() => {
                    return self.out_of_work();
                }
                Ok(_) | Err(Halt::Continue) => {}
                Err(halt) => return Err(halt),
            }
        }
    }

    /// The iterations that this resume was given, beyond the limit.
    fn granted_iterations(&self) -> Result<u32, Halt> {
        let root = self.step.node.root();
        Ok(root.recall(facts::granted_iterations(root.generation))?.unwrap_or(0))
    }

    /// Whether the body is plain and has a `<Break>`, which makes that its goal.
    fn waits_for_break(&self) -> bool {
        let BodyTraits { is_state_machine, has_break } = self.body.traits;
        !is_state_machine && (has_break || self.has_mounted_break())
    }

    fn has_mounted_break(&self) -> bool {
        self.last.has_break || self.step.node.has_fact(facts::HAS_BREAK)
    }

    fn limit(&self) -> u32 {
        self.max_iterations.saturating_add(self.last.extra)
    }

    fn goal(&self) -> (Result<Option<bool>, Halt>, Reads) {
        read(None, || Ok(self.until.as_ref().map(Condition::holds)))
    }

    fn out_of_work(&self) -> Result<End, Halt> {
        let values = with_values(&self.regions_read, self.step.node.secrets());
        Ok(match self.goal().0? {
            Some(true) => self.reached_goal(),
            Some(false) => {
                End::Limit { why: format!("ran out of work while `until` was false{values}") }
            }
            None => {
                let why = format!("ran out of work after {}{values}", iterations(self.last.number));
                End::Normal { value: Value::Null, why }
            }
        })
    }

    fn reached_goal(&self) -> End {
        let why = format!("met its `until` after {}", iterations(self.last.number));
        End::Normal { value: Value::Null, why }
    }

    /// Ends the loop, or gets the next iteration ready.
    async fn decide(&mut self) -> Result<Option<End>, Halt> {
        let node = Arc::clone(&self.step.node);
        node.session().queue.wait_if_behind().await?;
        if self.goal().0? == Some(true) {
            return Ok(Some(self.reached_goal()));
        }
        if self.body.traits.is_state_machine && !self.regions_have_work()? {
            return self.out_of_work().map(Some);
        }
        if self.last.number >= self.limit() {
            let why = format!("hit its limit of {}", iterations(self.limit()));
            return Ok(Some(End::Limit { why }));
        }
        node.interrupter().check()?;
        if let Some(limit) = self.stall_after {
            let restarts = std::mem::take(&mut self.restarts_stall_count);
            let next = Box::pin(stall::judge(&self.step, restarts)).await?;
            if next.count >= limit {
                let why = format!("changed nothing in {}", iterations(next.count));
                return Ok(Some(End::Limit { why }));
            }
            self.next_stall = Some(next);
        }
        self.last.number += 1;
        if let Some(on_iteration) = &self.on_iteration {
            // The iteration opens before the next `await`, and so marks that this ran.
            self.step.call(on_iteration, self.last.number).await?;
        }
        if node.has_fact(facts::LIMITED) {
            node.forget(facts::LIMITED);
            summary::set_loop_end(node.session(), node.id, None);
        }
        self.last.total = node.session().update_totals(|totals| {
            totals.iterations += u64::from(node.is_recorded());
            totals.iterations
        });
        Ok(None)
    }

    fn regions_have_work(&mut self) -> Result<bool, Halt> {
        let (has_work, reads) = track(|| self.probe_regions());
        self.regions_read = reads;
        has_work
    }

    fn probe_regions(&self) -> Result<bool, Halt> {
        let probe = RegionProbe::default();
        let mut body =
            self.body.mount(List::probed(ListMode::Snapshot { past: None }, probe.clone()));
        match body.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result.map(|_| false),
            Poll::Pending => Ok(probe.state().found.is_some()),
        }
    }

    /// Runs an iteration or takes one up again, and says whether it did anything.
    async fn iterate(&mut self, record: Option<Record>) -> (Result<Value, Halt>, bool) {
        let node = &self.step.node;
        if let Some(record) = &record
            && let Some(result) = node.replay(record, false)
        {
            return (result, record.worked());
        }
        let number = self.last.number;
        self.last.limit = self.limit();
        self.last.has_break = self.has_mounted_break();
        let label = Label::new(LabelKind::Iteration(number.into())).to_string();
        let mut init = NodeInit::new(NodeKind::Iteration, label, record);
        init.iteration = Some(number);
        init.detail = serde_json::to_string(&self.last).ok().map(Into::into);
        let iteration = node.open_child(init);
        if let Some(stall) = self.next_stall.take() {
            stall::begin_iteration(&self.step, &stall);
        }
        node.session().update_totals(|totals| totals.latest_iteration = number);
        node.run.emit(|| Event::Iteration {
            path: node.path(),
            iteration: number,
            limit: self.limit(),
        });

        let mut mode = ListMode::Live;
        if self.body.traits.is_state_machine {
            // Resume rule `start state`: the regions are read as the iteration found the state.
            mode = ListMode::Snapshot { past: iteration.is_resumed.then_some(iteration.cursor) };
        }
        let result = Arc::clone(&iteration).drive(self.body.mount(List::new(mode))).await;
        (result, iteration.activity().worked)
    }

    async fn hit_limit(&self, why: String) -> Result<Value, Halt> {
        let node = &self.step.node;
        let mut handled = false;
        if !node.has_fact(facts::LIMITED) {
            if let Some(handler) = &self.on_max_iterations {
                let call = async { Ok(handler.call_directly().await?) };
                let call = node.callback_with_commit(call, |writes| self.commit_handler(writes));
                let ((), changed_a_read_signal) = node.interrupter().or(call).await??;
                handled = changed_a_read_signal;
            }
            node.remember(facts::LIMITED, &handled);
            node.remember(facts::LIMITED_IN, &node.generation);
        }
        if handled || self.allow_limit {
            return Ok(Value::Null);
        }
        let more_iterations = self.step.advise(Remedy::MoreIterations);
        let message = format!(
            "the loop {why}; go on with {more_iterations}, or let the workflow continue with \
             `allow_limit`"
        );
        Err(Halt::Failed(Failure::of_kind(
            FailureKind::Limit { iterations: self.last.number },
            message,
        )))
    }

    /// Commits the handler's writes, and says whether they change what led into this loop.
    fn commit_handler(&self, writes: &Transaction) -> anyhow::Result<bool> {
        let (_, mut reads) = self.goal();
        for above in self.step.node.lineage() {
            reads.extend(&above.region_reads());
        }
        reads.catch_up();
        writes.commit()?;
        Ok(reads.changed())
    }
}
