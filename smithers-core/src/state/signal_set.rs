//! Matching the signals that a body creates to those that it created before the resume.
//!
//! A signal is known by the `let` that creates it, and by its order among that `let`'s signals.
//! Only `#[component]` and `#[smithers::main]` can see a `let`, so all the signals of a plain
//! function count as one group, in which order is all there is to go by.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::UNIX_EPOCH;

use parking_lot::Mutex;
use serde_json::Value;

use super::signal::RecordedSignal;
use crate::failure::Halt;
use crate::journal::{Fact, Session, StoredSignal, StoredSignals, facts};
use crate::reactive::Shared;
use crate::remedy::Remedy;
use crate::schedule::{MountListener, Node};

/// Tells this build of the program from another. Empty if that cannot be known.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    let stamp = || {
        let program = std::env::current_exe().and_then(std::fs::metadata).ok()?;
        let modified = program.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some(format!("{} {}", program.len(), modified.as_nanos()))
    };
    stamp().unwrap_or_default()
});

/// Reads the program's stamp now, before a rebuild can replace its file.
pub(crate) fn note_build() {
    LazyLock::force(&BUILD);
}

/// The signals that one body creates.
struct SignalSet(Mutex<Matching>);

struct Matching {
    fact: Fact<StoredSignals>,
    before: StoredSignals,
    now: StoredSignals,
    /// The variables of the `let`s that have created a persisted or a transient signal.
    other_kinds: HashSet<&'static str>,
    /// New signals in a body that had already run. That body's writes to stored signals are
    /// dropped as repeats, so these are attached only after it, each with its key and first value.
    late: Vec<(Arc<RecordedSignal>, String, Shared)>,
}

/// A node's signals that wait for a `<SmithersProvider>` below it to name a journal.
#[derive(Default)]
struct UnrecordedSignals(Mutex<Vec<Arc<RecordedSignal>>>);

/// Adds a signal that `node`'s body has created.
pub(super) fn add_signal(node: &Arc<Node>, signal: Arc<RecordedSignal>) -> Result<(), Halt> {
    if node.is_resumable() {
        return SignalSet::of_body(node)?.add(node, signal);
    }
    match node.scope.context::<UnrecordedSignals>() {
        Some(unrecorded) => unrecorded.0.lock().push(signal),
        None => node.scope.provide(Arc::new(UnrecordedSignals(Mutex::new(vec![signal])))),
    }
    Ok(())
}

/// Notes that the running `let` creates a persisted or a transient signal. If it created a recorded
/// one before the resume, that one's value would be lost.
pub(super) fn note_other_kind() {
    let Some(node) = Node::mounting().filter(|node| node.is_resumed) else { return };
    // A fact that cannot be read has stopped the run already.
    if let Ok(set) = SignalSet::of_body(&node) {
        set.0.lock().other_kinds.insert(node.current_let());
    }
}

/// Records the signals of the components above a `<SmithersProvider>` with the provider's `root`.
pub(crate) fn adopt_signals_above(root: &Arc<Node>, provider: &Arc<Node>) -> Result<(), Halt> {
    let set = SignalSet::open(root, facts::SIGNALS_ABOVE)?;
    let lineage: Vec<_> = provider.lineage().collect();
    for node in lineage.into_iter().rev() {
        let Some(unrecorded) = node.scope.context::<UnrecordedSignals>() else { continue };
        let signals = std::mem::take(&mut *unrecorded.0.lock());
        for signal in signals {
            set.add(root, signal)?;
        }
    }
    set.before_commit(root)?;
    set.after_commit(root);
    Ok(())
}

impl SignalSet {
    fn of_body(node: &Arc<Node>) -> Result<Arc<Self>, Halt> {
        node.mount_listener(|| Self::open(node, facts::signals(node.body_number())))
    }

    fn open(node: &Arc<Node>, fact: Fact<StoredSignals>) -> Result<Self, Halt> {
        Ok(Self(Mutex::new(Matching {
            before: node.recall(fact.clone())?.unwrap_or_default(),
            now: StoredSignals { build: BUILD.clone(), groups: BTreeMap::new() },
            fact,
            other_kinds: HashSet::new(),
            late: Vec::new(),
        })))
    }

    /// Gives `signal` the value of the one that was created in its place before, if one was.
    fn add(&self, node: &Arc<Node>, signal: Arc<RecordedSignal>) -> Result<(), Halt> {
        let Some(given) = signal.value() else { return Ok(()) };
        let run = &node.run;
        let before = self.0.lock().next_before(signal.variables);
        let key = match &before {
            Some(before) => before.key.clone(),
            None => run.session.queue.tick().to_string(),
        };
        let now = StoredSignal {
            key: key.clone(),
            created: signal.created.to_string(),
            type_name: signal.type_name().to_owned(),
            initial: signal.encode(run, &given).ok(),
            is_gone: false,
        };
        self.0.lock().now.groups.entry(signal.variables.to_owned()).or_default().push(now.clone());

        let Some(before) = before else {
            if node.has_mounted_before()? {
                notice_if_it_was_persisted(node, signal.variables)?;
                self.0.lock().late.push((signal, key, given));
            } else {
                signal.attach(node, key, given);
            }
            return Ok(());
        };
        let keeps_initial = self.0.lock().keeps_initial(node, &before, &now);
        let initial = match before.initial {
            Some(json) if keeps_initial => signal.decode(run, json)?,
            _ => given,
        };
        let value = match run.session.signals.get(&key) {
            Some(json) => signal.decode(run, json)?,
            None => Arc::clone(&initial),
        };
        signal.attach(node, key, initial);
        Ok(signal.restore(value)?)
    }
}

impl MountListener for SignalSet {
    fn before_commit(&self, node: &Arc<Node>) -> Result<(), Halt> {
        if node.run.settings.accept_changes {
            return Ok(());
        }
        match self.0.lock().problem(node.session()) {
            Some(problem) => Err(node.session().refuse(&problem)),
            None => Ok(()),
        }
    }

    fn after_commit(&self, node: &Arc<Node>) {
        let late = std::mem::take(&mut self.0.lock().late);
        for (signal, key, initial) in late {
            let has_changed = signal.value().is_some_and(|value| !value.same(&*initial));
            signal.attach(node, key, initial);
            if has_changed && let Some(change) = signal.whole_change() {
                signal.record(change);
            }
        }
        self.0.lock().record(node);
    }
}

impl Matching {
    /// What was created, before the resume, in the place of the next signal of this `let`.
    fn next_before(&self, variables: &str) -> Option<StoredSignal> {
        let index = self.now.groups.get(variables).map_or(0, Vec::len);
        self.before.groups.get(variables)?.get(index).cloned()
    }

    /// Whether a signal keeps the initial value that it really started from. Only one that has
    /// never changed takes on another, and only from an edit.
    fn keeps_initial(&self, node: &Node, before: &StoredSignal, now: &StoredSignal) -> bool {
        let is_edited = self.before.build != self.now.build || before.created != now.created;
        !is_edited || node.session().signals.contains(&before.key)
    }

    /// Says if a value may have gone to another signal, or been lost to an edit.
    fn problem(&self, session: &Session) -> Option<String> {
        let has_changed = |old: &StoredSignal| session.signals.contains(&old.key);
        let is_same_build = self.before.build == self.now.build;
        let added =
            self.now.groups.keys().find(|variables| !self.before.groups.contains_key(*variables));
        let accept = || session.advise(Remedy::AcceptChanges);
        for (variables, before) in &self.before.groups {
            let now = self.now.groups.get(variables).map_or(&[][..], Vec::as_slice);
            // Those that an earlier edit took out count only if they are back.
            let alive = before.iter().filter(|old| !old.is_gone).count();
            let before = &before[..alive.max(now.len()).min(before.len())];
            if !now.is_empty() && !order_is_sure(variables, before, now, is_same_build, has_changed)
            {
                return Some(format!(
                    "the signals created at {} are known only by their order, which may have \
                     changed (a `let` for each in a `#[component]`, or one store with a map, would \
                     tell). If it has not, go on with {}",
                    places(now),
                    accept()
                ));
            }
            if !now.is_empty() || !before.iter().any(has_changed) {
                continue;
            }
            if self.other_kinds.contains(variables.as_str()) {
                return Some(format!(
                    "the signal {} has become a persisted or a transient one, and would lose its \
                     value. Undo the edit, let it start anew with {}",
                    describe(variables, before),
                    accept()
                ));
            }
            if let Some(added) = added {
                return Some(format!(
                    "the signal {} is gone and {} is new, so it may have been renamed. Undo the \
                     edit, let the new one start from its initial value with {}",
                    describe(variables, before),
                    describe(added, &self.now.groups[added]),
                    accept()
                ));
            }
        }
        None
    }

    fn record(&mut self, node: &Node) {
        let mut groups = std::mem::take(&mut self.now.groups);
        for (variables, before) in &self.before.groups {
            let now = groups.entry(variables.clone()).or_default();
            for (index, old) in before.iter().enumerate() {
                match now.get_mut(index) {
                    Some(new) if self.keeps_initial(node, old, new) => {
                        new.initial = old.initial.clone()
                    }
                    Some(_) => {}
                    None => now.push(StoredSignal { is_gone: true, ..old.clone() }),
                }
            }
        }
        if !groups.is_empty() {
            node.remember(self.fact.clone(), &StoredSignals { build: BUILD.clone(), groups });
        }
    }
}

/// A signal that is new in a body that has run may be a persisted one that has lost its name.
fn notice_if_it_was_persisted(node: &Arc<Node>, variable: &str) -> Result<(), Halt> {
    let key = node.key_prefix()? + variable;
    if node.session().keys.contains(&key) {
        let text = format!(
            "the signal `{variable}` is new and starts from its initial value, not from the \
             state key `{key}`"
        );
        node.notice(text, true);
    }
    Ok(())
}

/// All that tells two signals of one group apart, other than their order.
fn appearance(signal: &StoredSignal) -> (&str, Option<String>) {
    (&signal.type_name, signal.initial.as_ref().map(Value::to_string))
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
    let look_the_same = pairs().all(|(old, new)| appearance(old) == appearance(new));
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
        *counts.entry(appearance(signal)).or_default() += 1;
    }
    look_the_same
        && before.iter().all(|old| counts.get(&appearance(old)) == Some(&1) || !has_changed(old))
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
