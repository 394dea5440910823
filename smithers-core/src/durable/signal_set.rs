//! Matching the signals that a body creates to those that it created before the resume.
//!
//! A signal is known by the `let` that creates it, and by its order among that `let`'s signals.
//! Only `#[component]` and `#[smithers::main]` can see a `let`, so all the signals of a plain
//! function count as one group, in which order is all there is to go by.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Fact;
use super::signal::RecordedSignal;
use crate::reactive::Shared;
use crate::schedule::Node;
use crate::{Halt, facts};

/// Tells this build of the program from another. Empty if that cannot be known.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    let stamp = || {
        let program = std::env::current_exe().and_then(std::fs::metadata).ok()?;
        let modified = program.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(format!("{} {}", program.len(), modified.as_nanos()))
    };
    stamp().unwrap_or_default()
});

/// The signals of one mount, as the journal keeps them.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct StoredSignals {
    build: String,
    /// By the variables of their `let`, in order of creation.
    groups: BTreeMap<String, Vec<StoredSignal>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredSignal {
    key: String,
    created: String,
    type_name: String,
    /// `None` if it cannot be stored.
    initial: Option<Value>,
    /// Whether an edit has taken it out. It is kept, since that edit may be undone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_gone: bool,
}

impl StoredSignals {
    pub fn keys(&self) -> impl Iterator<Item = String> {
        self.groups.values().flatten().map(|signal| signal.key.clone())
    }
}

impl StoredSignal {
    /// All that tells two signals of one group apart, other than their order.
    fn appearance(&self) -> (&str, Option<String>) {
        (&self.type_name, self.initial.as_ref().map(Value::to_string))
    }
}

/// What a node knows about the signals that its bodies create.
#[derive(Default)]
pub(crate) struct NodeSignals {
    /// Those of the `let` that the body is running.
    pub variables: &'static str,
    /// How many bodies have been mounted. `<Try>{helper()}</Try>` mounts two on one node.
    mounts: u32,
    /// Those of the body that is running.
    set: Option<Box<SignalSet>>,
    /// Those that wait for a `<SmithersProvider>` below to name a journal.
    unrecorded: Vec<Arc<RecordedSignal>>,
}

struct SignalSet {
    fact: Fact<StoredSignals>,
    before: StoredSignals,
    now: StoredSignals,
    /// The variables of the `let`s that have created a persisted or a transient signal.
    other_kinds: HashSet<&'static str>,
    /// New signals in a body that had already run. That body's writes to stored signals are
    /// dropped as repeats, so these are attached only after it, each with its key and first value.
    late: Vec<(Arc<RecordedSignal>, String, Shared)>,
}

/// Notes that the running `let` creates a persisted or a transient signal. If it created a recorded
/// one before the resume, that one's value would be lost.
pub(super) fn note_other_kind() {
    let Some(node) = Node::mounting().filter(|node| node.remounted) else { return };
    let variables = node.state().signals.variables;
    // A fact that cannot be read has stopped the run already.
    _ = node.with_signal_set(|set| {
        set.other_kinds.insert(variables);
        Ok(())
    });
}

impl Node {
    pub(super) fn add_signal(self: &Arc<Self>, signal: Arc<RecordedSignal>) -> Result<(), Halt> {
        if !self.session.is_resumable {
            self.state().signals.unrecorded.push(signal);
            return Ok(());
        }
        self.with_signal_set(|set| set.add(self, signal))
    }

    fn with_signal_set(
        self: &Arc<Self>,
        change: impl FnOnce(&mut SignalSet) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let begun = self.state().signals.set.take();
        let mut set = match begun {
            Some(set) => set,
            None => {
                let mount = self.state().signals.mounts;
                Box::new(SignalSet::open(self, facts::signals(mount))?)
            }
        };
        let changed = change(&mut set);
        self.state().signals.set = Some(set);
        changed
    }

    /// Ends a body. `commit` commits its writes, unless its signals cannot be matched.
    pub fn finish_signals(
        self: &Arc<Self>,
        commit: impl FnOnce() -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let mut state = self.state();
        state.signals.variables = "";
        state.signals.mounts += 1;
        let set = state.signals.set.take();
        drop(state);
        let Some(set) = set else { return commit() };
        set.check(self)?;
        commit()?;
        set.record(self);
        Ok(())
    }

    /// Records the signals of the components above a `<SmithersProvider>` in its root, this node.
    pub(super) fn adopt_signals_above(self: &Arc<Self>, provider: &Arc<Node>) -> Result<(), Halt> {
        let mut set = SignalSet::open(self, facts::SIGNALS_ABOVE)?;
        let lineage: Vec<_> = provider.lineage().collect();
        for node in lineage.into_iter().rev() {
            let signals = std::mem::take(&mut node.state().signals.unrecorded);
            for signal in signals {
                set.add(self, signal)?;
            }
        }
        if !set.now.groups.is_empty() {
            set.check(self)?;
            set.record(self);
        }
        Ok(())
    }
}

impl SignalSet {
    fn open(node: &Arc<Node>, fact: Fact<StoredSignals>) -> Result<Self, Halt> {
        let before = node.recall(fact.clone())?.unwrap_or_default();
        let now = StoredSignals { build: BUILD.clone(), groups: BTreeMap::new() };
        Ok(Self { fact, before, now, other_kinds: HashSet::new(), late: Vec::new() })
    }

    /// Gives `signal` the value of the one that was created in its place before, if one was.
    fn add(&mut self, node: &Arc<Node>, signal: Arc<RecordedSignal>) -> Result<(), Halt> {
        let Some(given) = signal.value() else { return Ok(()) };
        let group = self.now.groups.entry(signal.variables.to_owned()).or_default();
        let before = self.before.groups.get(signal.variables).and_then(|old| old.get(group.len()));
        let key = before.map_or_else(|| node.session.tick().to_string(), |old| old.key.clone());
        group.push(StoredSignal {
            key: key.clone(),
            created: signal.created.to_string(),
            type_name: signal.type_name().to_owned(),
            initial: signal.encode(node, &given).ok(),
            is_gone: false,
        });

        let Some(before) = before else {
            if node.has_mounted_before()? {
                notice_if_it_was_persisted(node, signal.variables)?;
                self.late.push((signal, key, given));
            } else {
                signal.attach(node, key, given);
            }
            return Ok(());
        };
        let decode = |json: Option<Value>, otherwise: &Shared| match json {
            None => Ok(Arc::clone(otherwise)),
            Some(json) => {
                signal.decode(json).map_err(|cause| signal.refuse_misfit(&node.session, &cause))
            }
        };
        let stored = node.session.books().signals.get(&key).cloned();
        // A signal that has never changed takes on an initial value that was edited.
        let is_edited =
            self.before.build != self.now.build || before.created != signal.created.to_string();
        let initial = match (&stored, is_edited) {
            (None, true) => given,
            _ => decode(before.initial.clone(), &given)?,
        };
        let value = decode(stored, &initial)?;
        signal.attach(node, key, initial);
        Ok(signal.restore(value)?)
    }

    /// Refuses the resume if a value may have gone to another signal, or been lost to a renaming.
    fn check(&self, node: &Arc<Node>) -> Result<(), Halt> {
        if node.session.run.settings.accept_changes {
            return Ok(());
        }
        let has_changed = |old: &StoredSignal| node.session.books().signals.get(&old.key).is_some();
        let is_same_build = self.before.build == self.now.build;
        let is_new = |variables: &&String| !self.before.groups.contains_key(*variables);
        let added = self.now.groups.keys().find(is_new);
        for (variables, before) in &self.before.groups {
            let now = self.now.groups.get(variables).map_or(&[][..], Vec::as_slice);
            let alive = before.iter().filter(|old| !old.is_gone).count();
            let before = &before[..alive.max(now.len()).min(before.len())];
            let problem = if !now.is_empty() {
                if order_is_sure(variables, before, now, is_same_build, has_changed) {
                    continue;
                }
                format!(
                    "the signals created at {} are known only by their order, which may have \
                     changed (a `let` for each in a `#[component]`, or one store with a map, would \
                     tell). If it has not, pass `--accept-changes`",
                    places(now)
                )
            } else if !before.iter().any(has_changed) {
                continue;
            } else if self.other_kinds.contains(variables.as_str()) {
                format!(
                    "the signal {} has become a persisted or a transient one, and would lose its \
                     value. Undo the edit, let it start anew with `--accept-changes`",
                    describe(variables, before)
                )
            } else if let Some(added) = added {
                format!(
                    "the signal {} is gone and {} is new, so it may have been renamed. Undo the \
                     edit, let the new one start from its initial value with `--accept-changes`",
                    describe(variables, before),
                    describe(added, &self.now.groups[added])
                )
            } else {
                continue;
            };
            return Err(node.session.refuse(&problem));
        }
        Ok(())
    }

    fn record(mut self, node: &Arc<Node>) {
        for (signal, key, initial) in self.late {
            let has_changed = signal.value().is_some_and(|value| !value.same(&*initial));
            signal.attach(node, key, initial);
            if has_changed {
                signal.record(None);
            }
        }
        let is_same_build = self.before.build == self.now.build;
        for (variables, before) in self.before.groups {
            let now = self.now.groups.entry(variables).or_default();
            for (index, old) in before.into_iter().enumerate() {
                let has_changed = node.session.books().signals.get(&old.key).is_some();
                match now.get_mut(index) {
                    // It keeps the initial value that it really started from.
                    Some(new) if has_changed || (is_same_build && old.created == new.created) => {
                        new.initial = old.initial;
                    }
                    Some(_) => {}
                    None => now.push(StoredSignal { is_gone: true, ..old }),
                }
            }
        }
        if !self.now.groups.is_empty() {
            node.remember(self.fact, &self.now);
        }
    }
}

/// A signal that is new in a body that has run may be a persisted one that has lost its name.
fn notice_if_it_was_persisted(node: &Arc<Node>, variable: &str) -> Result<(), Halt> {
    let key = node.key_prefix()? + variable;
    if node.session.books().ledger.get(&key).is_some() {
        let text = format!(
            "the signal `{variable}` is new and starts from its initial value, not from the \
             state key `{key}`"
        );
        node.notice(text, true);
    }
    Ok(())
}

/// Whether each signal of a group is surely the one that was created in its place before.
fn order_is_sure(
    variables: &str,
    before: &[StoredSignal],
    now: &[StoredSignal],
    is_same_build: bool,
    has_changed: impl Fn(&StoredSignal) -> bool,
) -> bool {
    if before.len() == 1 && now.len() == 1 && !variables.is_empty() {
        return true;
    }
    let pairs = || before.iter().zip(now);
    let look_the_same = pairs().all(|(old, new)| old.appearance() == new.appearance());
    if is_same_build
        && before.len() == now.len()
        && pairs().all(|(old, new)| old.created == new.created)
    {
        // One call that makes several may go through its collection in another order this time.
        let calls: HashSet<_> = now.iter().map(|signal| &signal.created).collect();
        return look_the_same || calls.len() == now.len();
    }
    // Signals that look alike could have changed places unseen, which matters once one has changed.
    let mut counts = HashMap::<_, usize>::new();
    for signal in if now.len() > before.len() { now } else { before } {
        *counts.entry(signal.appearance()).or_default() += 1;
    }
    look_the_same
        && before.iter().all(|old| counts.get(&old.appearance()) == Some(&1) || !has_changed(old))
}

fn describe(variables: &str, signals: &[StoredSignal]) -> String {
    match variables {
        "" => format!("created at {}", places(signals)),
        _ => format!("`{}` at {}", variables.replace(' ', ", "), places(signals)),
    }
}

fn places(signals: &[StoredSignal]) -> String {
    let mut places: Vec<&str> = signals.iter().map(|signal| signal.created.as_str()).collect();
    places.dedup();
    places.join(" and ")
}
