//! Reading back what an execution had open, and deciding whether that can be trusted.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Context;
use smithers_db::{Attached, Ending, Journal, Ledger, NodeKind, NodeRow, Past, Seq, Spend, TOP};

use super::{Facts, Record};
use crate::facts;
use crate::run::{Provided, Settings};
use crate::schedule::{Node, names_step};

/// Records that a resume which finds `node` open has to start from the top.
pub(crate) fn distrust(node: &Arc<Node>, why: impl FnOnce() -> String) {
    // What lives above a provider lives as long as the provider's root.
    let provided = match &*node.session.run.provided.lock() {
        Some(Provided::Running(session)) => session.upgrade(),
        _ => None,
    };
    let root =
        provided.filter(|session| !Arc::ptr_eq(session, &node.session)).and_then(|s| s.root());
    let node = root.as_ref().unwrap_or(node);
    if !node.has_fact(facts::UNRESUMABLE) {
        node.remember(facts::UNRESUMABLE, &why());
    }
}

/// What a session starts from.
#[derive(Default)]
pub(super) struct Start {
    pub facts: Facts,
    /// Where the unfinished work began, if there is any.
    pub since: Option<Seq>,
    /// The tree to take up again.
    pub root: Option<Record>,
    /// Why the unfinished work cannot be taken up again.
    unresumable: Option<String>,
    pub restart: Option<Restart>,
    /// Failed nodes, open again.
    pub reopened: Vec<NodeRow>,
    pub open_waits: Vec<Seq>,
    pub past: Past,
    pub signals: Ledger,
    pub past_signals: Past,
    signal_keys: Vec<String>,
    pub spend: Spend,
    pub steps: u64,
    pub iterations: u64,
}

/// Unfinished work that can only be started from the top.
pub(super) struct Restart {
    why: String,
    /// Moving the keys was the user's own doing, so it needs no further word.
    is_requested: bool,
    steps: u64,
    spend: Spend,
    /// The paths of the `once` steps that have started.
    once_steps: BTreeSet<String>,
}

impl Restart {
    fn price(&self) -> String {
        let steps = if self.steps == 1 { "step" } else { "steps" };
        let calls = if self.spend.calls == 1 { "call" } else { "calls" };
        format!(
            "up to {} finished {steps}, with {} agent {calls} that cost ${:.2}",
            self.steps, self.spend.calls, self.spend.cost_usd
        )
    }

    /// What the user has yet to agree to, if anything. A question about a `once` step is put now,
    /// since a refusal half-way would need another restart, and that would be paid for again.
    pub fn refusal(&self, settings: &Settings) -> Option<String> {
        let is_decided = |path: &str| {
            settings.retry.iter().chain(&settings.skip).any(|step| names_step(step, path))
        };
        let undecided: Vec<_> = self.once_steps.iter().filter(|path| !is_decided(path)).collect();
        if self.is_requested || (settings.restart && undecided.is_empty()) {
            return None;
        }
        let mut text = format!(
            "cannot resume: {}. `--restart` starts from the top with the stored keys and spend, \
             which repeats {}. A signal that `create_signal` makes in a component resumes exactly",
            self.why,
            self.price()
        );
        if !undecided.is_empty() {
            text += ". These `once` steps have started, so a restart needs a decision on each:";
            for path in undecided {
                text += &format!("\n`--retry '{path}'` or `--skip '{path}'`");
            }
        }
        Some(text)
    }

    pub fn notice(&self) -> String {
        format!(
            "starting from the top with the stored keys and spend, because {}; this repeats {}",
            self.why,
            self.price()
        )
    }
}

pub(super) async fn load(attached: &Attached) -> anyhow::Result<Start> {
    let (journal, mut start) = (&attached.journal, Start::default());
    let Some(previous) = attached.previous else { return Ok(start) };
    let mut newest_root = None;
    for row in journal.children(&[TOP]).await? {
        match row.kind {
            NodeKind::Root => newest_root = Some(row),
            _ => start.facts.load(&row),
        }
    }

    let closed = start.facts.get(&facts::CLOSED)?;
    let unfinished = |root: &NodeRow| !previous.is_final() && Some(root.id) != closed;
    let Some(root) = newest_root.filter(unfinished) else { return Ok(start) };
    let since = root.detail.as_deref().unwrap_or_default();
    let since =
        since.parse().with_context(|| format!("the root's stored start, {since:?}, is damaged"))?;
    start.since = Some(since);
    (start.spend, start.steps) =
        (journal.spend("", since).await?, journal.count_done(since).await?);

    let moved = attached.moved_at.is_some_and(|moved_at| moved_at > root.id);
    let mut cursors = Vec::new();
    let root = start.descend(journal, root, &mut cursors).await?;
    start.note_facts(&root)?;
    let why = match moved {
        true => Some("its keys were moved by `restore` or `replay_to`".to_owned()),
        false => start.unresumable.take(),
    };
    if let Some(why) = why {
        let steps = journal.count_done(root.row.id).await?;
        let spend = journal.spend("", root.row.id).await?;
        let mut once_steps = BTreeSet::new();
        for starts in start.facts.family(&facts::ANY_ONCE_STARTS.with_prefix(&format!("{since}:")))
        {
            once_steps.extend(start.facts.get(&starts)?.map(|starts| starts.path));
        }
        start.restart = Some(Restart { why, is_requested: moved, steps, spend, once_steps });
        start.reopened.clear();
        start.open_waits.clear();
        start.iterations = 0;
        return Ok(start);
    }
    start.past = journal.past(&cursors).await?;
    if !start.signal_keys.is_empty() {
        let keys = std::mem::take(&mut start.signal_keys);
        (start.signals, start.past_signals) = journal.signals(keys, &cursors).await?;
    }
    start.root = Some(root);
    Ok(start)
}

fn has_failed(row: &NodeRow) -> bool {
    row.end.as_ref().is_some_and(|end| end.ending == Ending::Failed)
}

impl Start {
    /// Loads the children of open nodes, a level at a time. If the root has failed, failures are
    /// cleared on the way down; a caught one lies below a finished node and is never reached.
    async fn descend(
        &mut self,
        journal: &Journal,
        root: NodeRow,
        cursors: &mut Vec<Seq>,
    ) -> anyhow::Result<Record> {
        let (root_id, clears_failures) = (root.id, has_failed(&root));
        let mut children = HashMap::<Seq, Vec<NodeRow>>::new();
        let mut level = vec![root];
        while !level.is_empty() {
            let mut open = Vec::new();
            for mut row in level {
                if clears_failures && has_failed(&row) {
                    (row.end, row.reopened) = (None, row.reopened + 1);
                    self.reopened.push(row.clone());
                }
                if row.end.is_none() {
                    open.push(row.id);
                }
                // A region that has ended is read again if its condition has been edited.
                if row.end.is_none() || matches!(row.kind, NodeKind::Region | NodeKind::Skipped) {
                    cursors.push(row.cursor);
                }
                self.note(&row);
                children.entry(row.parent).or_default().push(row);
            }
            level = if open.is_empty() { Vec::new() } else { journal.children(&open).await? };
        }
        cursors.sort_unstable();
        cursors.dedup();
        let mut roots = assemble(TOP, &mut children);
        Ok(roots.pop().filter(|root| root.row.id == root_id).expect("the root was the first level"))
    }

    /// Takes in the facts of the open nodes that bear on the whole resume.
    fn note_facts(&mut self, node: &Record) -> anyhow::Result<()> {
        let own = node.facts();
        if let Some(why) = own.get(&facts::UNRESUMABLE)? {
            self.unresumable = Some(why);
        }
        for signal in own.family(&facts::unrecorded_signal("")) {
            if let Some(Some(why)) = own.get(&signal)? {
                self.unresumable = Some(why);
            }
        }
        // One that cannot be read is named when its node recalls it.
        for signals in own.family(&facts::ANY_SIGNALS) {
            if let Ok(Some(signals)) = own.get(&signals) {
                self.signal_keys.extend(signals.keys());
            }
        }
        if let Some(count) = own.get(&facts::ITERATIONS)? {
            self.iterations = self.iterations.max(count);
        }
        for child in node.children.iter().filter(|child| child.row.end.is_none()) {
            self.note_facts(child)?;
        }
        Ok(())
    }

    fn note(&mut self, row: &NodeRow) {
        match row.kind {
            NodeKind::Wait if row.end.is_none() => self.open_waits.push(row.id),
            NodeKind::Iteration => {
                self.iterations = self.iterations.max(crate::components::iterations_begun(row));
            }
            _ => {}
        }
    }
}

fn assemble(parent: Seq, rows: &mut HashMap<Seq, Vec<NodeRow>>) -> Vec<Record> {
    let own = rows.remove(&parent).unwrap_or_default();
    own.into_iter()
        .map(|row| Record { children: assemble(row.id, rows), row, edited_from: None })
        .collect()
}
