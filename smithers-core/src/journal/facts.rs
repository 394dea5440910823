//! Every fact that the engine stores. Their names and the JSON of their types are part of the
//! database's format.

use serde_json::Value;
use smithers_db::engine::CAUGHT_FAILURES;
use smithers_db::inspect::{UNSTARTED_ITEMS, UnstartedItems};
use smithers_db::{Seq, Severity};

use super::fact::Fact;
use super::stored::{
    ChoiceOutline, LoopEnd, Note, OnceStarts, Outline, Repeats, RunningTime, Stall, StoredSignals,
};
use crate::failure::Failure;

// Facts of the execution, which outlive a root.

/// The last root to have ended for good. The execution's status cannot say this, since a new
/// process replaces the status before its root is on disk.
pub const CLOSED: Fact<Seq> = Fact::new("closed");

/// A fact that steps share, in the work that began at `since`. A new pass starts with none.
pub fn shared<T>(since: Seq, fact: Fact<T>) -> Fact<T> {
    fact.with_prefix(&format!("{since}:"))
}

/// The children of the list with this hash, so that a resume can match them after an edit.
pub fn shape(hash: i64) -> Fact<Vec<Outline>> {
    Fact::named(format!("shape {hash}"))
}

/// The arms of the `if` or `match` whose source has this hash, for the same purpose.
pub fn choice(source: u64) -> Fact<ChoiceOutline> {
    Fact::named(format!("choice {source}"))
}

/// What the summary says about `topic`, for the work that began at `since`.
pub fn standing_notice(since: Seq, topic: &str) -> Fact<Option<String>> {
    Fact::named(format!("notice {since}:{topic}"))
}

/// What a remembered key held when the execution took it over from an earlier one.
pub fn remembered_start(key: &str) -> Fact<Value> {
    Fact::named(format!("start of remembered {key}"))
}

/// What the names of all facts of `once_starts` begin with.
pub const ANY_ONCE_STARTS: Fact<OnceStarts> = Fact::new("once starts ");

/// How often the `once` step at this path, in any iteration, has started with these inputs.
pub fn once_starts(path: &str, inputs: Option<u64>) -> Fact<OnceStarts> {
    let inputs = inputs.map_or_else(|| "unknown".to_owned(), |hash| hash.to_string());
    Fact::named(format!("once starts {inputs} {path}"))
}

/// The root under which the `once` step at this path last started. Only format 1 wrote it.
pub fn once_started_under(path: &str) -> Fact<Option<Seq>> {
    Fact::named(format!("once {path}"))
}

/// Why the outermost loop with this id ended, in the work that began at `since`. With no id, it is
/// the start of all their names.
pub fn loop_end(since: Seq, node: Option<Seq>) -> Fact<Option<LoopEnd>> {
    let node = node.map(|id| id.to_string()).unwrap_or_default();
    Fact::named(format!("loop end {since}:{node}"))
}

/// The notes that every later step is told. It is a shared fact.
pub const KEPT_NOTES: Fact<Vec<Note>> = Fact::new("kept steering notes");

// Facts of the root.

/// The component whose persisted signals have bare keys.
pub const OUTERMOST: Fact<Seq> = Fact::new("outermost");

/// How many iterations had begun when the last outermost loop ended.
pub const ITERATIONS: Fact<u64> = Fact::new("iterations");

/// The extra iterations that this resume was given. A crash may come before the loop is reached.
pub fn granted_iterations(generation: u32) -> Fact<u32> {
    Fact::named(format!("granted {generation}"))
}

/// The signals of the components above a `<SmithersProvider>`.
pub const SIGNALS_ABOVE: Fact<StoredSignals> = Fact::new("signals above");

// Facts of a component.

/// What the names of all facts of signals begin with.
pub const ANY_SIGNALS: Fact<StoredSignals> = Fact::new("signals ");

/// The signals that the node's `mount`th body created, counting from 0.
pub fn signals(mount: u32) -> Fact<StoredSignals> {
    Fact::named(format!("signals {mount}"))
}

/// Why the latest value of the signal with this key is not stored, or `None` once it is again.
/// With no key, it is the start of all their names.
pub fn unrecorded_signal(key: &str) -> Fact<Option<String>> {
    Fact::named(format!("unrecorded signal {key}"))
}

/// Why the node's state cannot be restored.
pub const UNRESUMABLE: Fact<String> = Fact::new("distrusted");

/// Whether the body's writes are yet to be committed. A body that ends within the poll that
/// opened its node needs none, as the two share a commit.
pub const UNMOUNTED: Fact<bool> = Fact::new("unmounted");

// Facts of a step.

/// The result, kept until `on_finished` has had it.
pub const RESULT: Fact<Value> = Fact::new("result");

/// That `on_finished` has run. It reaches the disk only if the node does not end in the same commit.
pub const ON_FINISHED: Fact<bool> = Fact::new("on_finished");

/// The failure, kept until `on_error` has had it.
pub fn failure(generation: u32) -> Fact<Failure> {
    Fact::named(format!("failure {generation}"))
}

/// That a `once` step has started.
pub fn once_started(generation: u32) -> Fact<bool> {
    Fact::named(format!("started {generation}"))
}

/// Whether a `once` step may have had its effect, even if it ends as failed.
pub const OUTCOME_UNKNOWN: Fact<bool> = Fact::new("outcome unknown");

/// The notes that it has been sent.
pub const NOTES: Fact<Vec<Note>> = Fact::new("steering notes");

/// Whether the engine itself stores a fact with this name for a step or a container.
pub fn is_reserved(name: &str) -> bool {
    let is_fixed = [
        RESULT.name(),
        ON_FINISHED.name(),
        OUTCOME_UNKNOWN.name(),
        NOTES.name(),
        UNMOUNTED.name(),
        UNRESUMABLE.name(),
        ITERATIONS.name(),
        CAUGHT_FAILURES,
    ]
    .contains(&name);
    let is_numbered = name.split_once(' ').is_some_and(|(word, number)| {
        matches!(word, "failure" | "started" | "signals") && number.parse::<u32>().is_ok()
    });
    is_fixed || is_numbered || name.starts_with(unrecorded_signal("").name())
}

// Facts of a `for`.

/// The keys that its iterable has had more than once.
pub const REPEATS: Fact<Repeats> = Fact::new("repeats");

/// The items that it had left when it failed or was stopped. Only operators read it.
pub const UNSTARTED: Fact<UnstartedItems> = Fact::new(UNSTARTED_ITEMS);

// Facts of a loop.

/// The value with which the loop ended normally.
pub const COMPLETED: Fact<Value> = Fact::new("completed");

/// That a component below the loop has turned out to hold a `<Break>`.
pub const HAS_BREAK: Fact<bool> = Fact::new("has break");

/// That the loop hit its limit, and whether `on_max_iterations` dealt with that.
pub const LIMITED: Fact<bool> = Fact::new("limited");

/// The loop's generation when it hit its limit.
pub const LIMITED_IN: Fact<u32> = Fact::new("limited in");

/// How near a loop with `stall_after` is to that limit.
pub const STALL: Fact<Stall> = Fact::new("stall").in_place();

/// That the newest iteration of such a loop has changed state.
pub const CHANGED_STATE: Fact<bool> = Fact::new("changed state");

/// That `on_complete` has run. An `<Orchestration>` has one too.
pub const ON_COMPLETE: Fact<bool> = Fact::new("on_complete");

// A `<Try>` has `CAUGHT_FAILURES`, which is named there because the database counts it.

// Facts of a budget.

/// The running time.
pub const RUNNING_TIME: Fact<RunningTime> = Fact::new("clock");

/// The severity of the worst report.
pub const SEVERITY: Fact<Severity> = Fact::new("severity");

/// The limit that `on_error` has seen: its message, and the steps and agent calls by then.
pub const OBSERVED_LIMIT: Fact<(String, u64, u64)> = Fact::new("observed");
