//! Taking an execution over, and reading back what it had open.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use smithers_db::engine::{
    Attached, Ending, Journal, Ledger, MemoryScope, NodeKind, NodeRow, Past, TOP,
};
use smithers_db::{Db, Launch, Seq, Spend, Status};

use super::fact::Facts;
use super::facts;
use super::record::Record;
use super::session::Execution;
use super::stored::IterationRecord;
use super::tasks::Totals;

/// What a [`Session`](super::Session) starts from.
pub(crate) struct Loaded {
    pub(super) execution: Arc<Execution>,
    pub(super) journal: Journal,
    /// The last moment that the execution has used.
    pub(super) moment: Seq,
    pub(super) keys: Ledger,
    pub(super) signals: Ledger,
    pub(super) facts: Facts,
    pub(super) totals: Totals,
    /// The rows of failed nodes, open again.
    pub(super) reopened: Vec<NodeRow>,
}

/// Where the workflow starts from.
pub(crate) struct Start {
    /// How the execution's last run ended, if it had one.
    pub previous: Option<Status>,
    pub work: EarlierWork,
}

pub(crate) enum EarlierWork {
    /// The execution is new, or had finished.
    None,
    /// The workflow goes on where it was.
    Open { root: Box<Record>, waits: Vec<Seq> },
    /// The workflow can only start again, without its finished steps.
    Unresumable(Restart),
}

/// Why a start from the top is needed, and what it would repeat.
pub(crate) struct Restart {
    pub why: String,
    /// Whether the user brought it about, by moving the execution's keys back.
    pub is_requested: bool,
    pub steps: u64,
    pub spend: Spend,
    /// The paths of the `once` steps that have started.
    pub once_steps: BTreeSet<String>,
}

/// What a run takes over from earlier executions, in its remembered keys.
#[derive(Clone, Copy, Default)]
pub(crate) struct MemoryOptions {
    pub is_scripted: bool,
    pub forgets: bool,
}

/// Becomes the owner of `db`'s execution, or with `None` of a new one in memory.
pub(crate) async fn load(
    db: Option<Db>,
    launch: Option<&Launch>,
    memory: MemoryOptions,
) -> Result<(Loaded, Start)> {
    let is_resumable = db.is_some();
    let db = match db {
        Some(db) => db,
        None => Db::in_memory().await?,
    };
    let scope = MemoryScope::new(&db, launch, memory.is_scripted);
    if memory.forgets {
        db.forget(&scope).await?;
    }
    let mut attached = db.attach_in(launch, scope).await?;
    let journal = &attached.journal;
    let mut execution = Execution {
        db,
        is_resumable,
        since: attached.moment + 1,
        last_active: attached.last_active,
        past_keys: Past::default(),
        past_signals: Past::default(),
        memory: std::mem::take(&mut attached.memory),
    };
    let mut totals = Totals::default();
    let mut signals = Ledger::default();
    let mut reopened = Vec::new();
    let mut work = EarlierWork::None;

    let (facts, unfinished_root) = load_top(&attached).await?;
    if let Some(root) = unfinished_root {
        let since = root.detail.as_deref().unwrap_or_default();
        let damaged = || format!("the root's stored start, {since:?}, is damaged");
        execution.since = since.parse().with_context(damaged)?;
        totals.spend = journal.spend(execution.since).await?;
        totals.steps = journal.count_done(execution.since).await?;
        totals.caught = journal.count_caught(execution.since).await?;

        let mut tree = OpenTree::default();
        let root = tree.load(journal, root).await?;
        let is_requested = attached.restored_at.is_some_and(|at| at > root.row.id);
        if is_requested {
            tree.unresumable = Some("its keys were moved by `restore` or `replay_to`".into());
        }
        if let Some(why) = tree.unresumable {
            work = EarlierWork::Unresumable(Restart {
                why,
                is_requested,
                steps: journal.count_done(root.row.id).await?,
                spend: journal.spend(root.row.id).await?,
                once_steps: started_once_steps(&facts, execution.since)?,
            });
        } else {
            execution.past_keys = journal.past(&tree.cursors).await?;
            if !tree.signal_keys.is_empty() {
                (signals, execution.past_signals) =
                    journal.signals(tree.signal_keys, &tree.cursors).await?;
            }
            totals.iterations = tree.iterations;
            totals.latest_iteration = attached.iteration;
            reopened = tree.reopened;
            work = EarlierWork::Open { root: Box::new(root), waits: tree.waits };
        }
    }

    let Attached { journal, ledger: keys, moment, previous, .. } = attached;
    let execution = Arc::new(execution);
    let loaded = Loaded { execution, journal, moment, keys, signals, facts, totals, reopened };
    Ok((loaded, Start { previous, work }))
}

/// The execution's own facts, and its newest root unless that has ended for good.
async fn load_top(attached: &Attached) -> Result<(Facts, Option<NodeRow>)> {
    let mut facts = Facts::default();
    let Some(previous) = attached.previous else { return Ok((facts, None)) };
    let mut newest_root = None;
    for row in attached.journal.children(&[TOP]).await? {
        match row.kind {
            NodeKind::Root => newest_root = Some(row),
            _ => facts.load(&row),
        }
    }
    let closed = facts.get(&facts::CLOSED)?;
    let unfinished = newest_root.filter(|root| !previous.is_final() && Some(root.id) != closed);
    Ok((facts, unfinished))
}

fn started_once_steps(facts: &Facts, since: Seq) -> Result<BTreeSet<String>> {
    let mut paths = BTreeSet::new();
    for fact in facts.family(&facts::shared(since, facts::ANY_ONCE_STARTS)) {
        if let Some(starts) = facts.get(&fact)? {
            paths.insert(starts.path);
        }
    }
    Ok(paths)
}

/// What is learnt while the open part of the tree is loaded.
#[derive(Default)]
struct OpenTree {
    /// The moments whose state may be read again.
    cursors: Vec<Seq>,
    reopened: Vec<NodeRow>,
    waits: Vec<Seq>,
    signal_keys: Vec<String>,
    iterations: u64,
    /// Why the tree cannot be taken up again.
    unresumable: Option<String>,
}

impl OpenTree {
    /// Loads the children of open nodes, a level at a time. What lies below a node that has ended
    /// is not read, however much that is.
    async fn load(&mut self, journal: &Journal, root: NodeRow) -> Result<Record> {
        let has_failed =
            |row: &NodeRow| row.end.as_ref().is_some_and(|end| end.ending == Ending::Failed);
        let clears_failures = has_failed(&root);
        let mut by_parent = HashMap::<Seq, Vec<NodeRow>>::new();
        let mut level = vec![root];
        while !level.is_empty() {
            let mut open = Vec::new();
            for mut row in level {
                // Resume rule `failures and breaks`: a failed execution gets another chance. A
                // failure that was caught lies below a finished `<Try>`, and is never reached.
                if clears_failures && has_failed(&row) {
                    row.end = None;
                    row.reopened += 1;
                    self.reopened.push(row.clone());
                }
                if row.end.is_none() {
                    open.push(row.id);
                }
                self.note_row(&row);
                by_parent.entry(row.parent).or_default().push(row);
            }
            level = if open.is_empty() { Vec::new() } else { journal.children(&open).await? };
        }
        self.cursors.sort_unstable();
        self.cursors.dedup();

        let root = assemble(TOP, &mut by_parent).pop().context("the root is damaged")?;
        self.note_facts(&root)?;
        Ok(root)
    }

    fn note_row(&mut self, row: &NodeRow) {
        // A region that has ended is read again if its condition has been edited.
        if row.end.is_none() || matches!(row.kind, NodeKind::Region | NodeKind::Skipped) {
            self.cursors.push(row.cursor);
        }
        if row.kind == NodeKind::Wait && row.end.is_none() {
            self.waits.push(row.id);
        }
        // The loop refuses a damaged iteration by name, when the resume reaches it.
        if row.kind == NodeKind::Iteration
            && let Ok(iteration) = IterationRecord::of(row)
        {
            self.iterations = self.iterations.max(iteration.total);
        }
    }

    /// Takes in the facts of `node`, and of the open nodes below it, that bear on the whole resume.
    fn note_facts(&mut self, node: &Record) -> Result<()> {
        let own = node.facts();
        if let Some(why) = own.get(&facts::UNRESUMABLE)? {
            self.unresumable = Some(why);
        }
        for signal in own.family(&facts::unrecorded_signal("")) {
            if let Some(Some(why)) = own.get(&signal)? {
                self.unresumable = Some(why);
            }
        }
        for fact in own.family(&facts::ANY_SIGNALS) {
            // One that cannot be read is refused by name when its node recalls it.
            if let Ok(Some(signals)) = own.get(&fact) {
                let signals = signals.groups.into_values().flatten();
                self.signal_keys.extend(signals.map(|signal| signal.key));
            }
        }
        if let Some(count) = own.get(&facts::ITERATIONS)? {
            self.iterations = self.iterations.max(count);
        }
        for child in node.children.iter().filter(|child| child.is_open()) {
            self.note_facts(child)?;
        }
        Ok(())
    }
}

fn assemble(parent: Seq, by_parent: &mut HashMap<Seq, Vec<NodeRow>>) -> Vec<Record> {
    let mut records = Vec::new();
    for row in by_parent.remove(&parent).unwrap_or_default() {
        records.push(Record { children: assemble(row.id, by_parent), row, edited_from: None });
    }
    records
}
