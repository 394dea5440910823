//! A started piece of the tree, and what the journal knows about it.

use std::any::Any;
use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smithers_db::{Millis, NodeEnd, NodeKind, NodeRow, Seq, TOP, now};
use tracing::Span;

use super::Shape;
use super::lifecycle::Holds;
use super::shape::Place;
use crate::durable::{Fact, Facts, NodeSignals, Record, Session};
use crate::reactive::{self, Reads, Scope};
use crate::secrets::RunSecrets;
use crate::{Event, Halt, Interrupter};

pub(crate) struct Node {
    pub session: Arc<Session>,
    pub parent: Option<Arc<Node>>,
    /// A transparent node has its parent's.
    pub id: Seq,
    /// The moment whose state this node read.
    pub cursor: Seq,
    /// The innermost loop's iteration, or 0.
    pub iteration: u32,
    /// Whether anything uses the node's value.
    pub wanted: bool,
    /// Whether an earlier process opened it.
    pub remounted: bool,
    /// How often a resume has cleared its failure.
    pub reopened: u32,
    pub scope: Scope,
    pub(super) depth: usize,
    /// A `<Phase>`, `<Sequence>` or fragment: no part of the journal, or of anything's identity.
    pub(super) transparent: bool,
    pub(super) place: Option<Place>,
    /// Of an item's value, or 0.
    fingerprint: i64,
    pub(super) span: Span,
    started_at: Millis,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub kind: NodeKind,
    pub label: Arc<str>,
    pub name: Option<Arc<str>>,
    pub detail: Option<Arc<str>>,
    /// Whether it is a component whose name is part of the keys below it.
    pub scopes_keys: bool,
    /// Whether its body is running.
    pub mounting: bool,
    /// Whether anything below has started a step or changed state.
    pub worked: bool,
    /// Whether anything below has changed state in this process.
    pub changed: bool,
    /// Whether its end must be on disk before anything else happens.
    pub syncs_end: bool,
    /// Whether a child has failed or left, so that it only waits for the others.
    pub winding_down: bool,
    /// What a region's condition read.
    pub watched: Reads,
    pub signals: NodeSignals,
    pub(super) holds: Holds,
    pub(super) end: Option<NodeEnd>,
    /// Whether the next commit already includes it.
    queued: bool,
    recalled: Option<Box<Recalled>>,
}

/// A node's facts, and the children that an earlier process started.
#[derive(Default)]
struct Recalled {
    facts: Facts,
    children: Vec<Record>,
    /// The same, once a list has matched them to its own positions.
    placed: HashMap<u32, Record>,
}

/// What a node starts with.
pub(crate) struct Opening {
    pub kind: NodeKind,
    pub label: Arc<str>,
    pub detail: Option<Arc<str>>,
    pub wanted: bool,
    /// If it read its state before it opened.
    pub cursor: Option<Seq>,
    pub iteration: Option<u32>,
    pub record: Option<Record>,
    pub(super) place: Option<Place>,
    pub(super) transparent: bool,
    pub(super) fingerprint: i64,
}

impl Opening {
    pub fn new(kind: NodeKind, label: impl Into<Arc<str>>, record: Option<Record>) -> Self {
        let (detail, cursor, iteration, place) = Default::default();
        let (label, wanted, transparent) = (label.into(), false, false);
        Self {
            kind,
            label,
            detail,
            wanted,
            cursor,
            iteration,
            record,
            place,
            transparent,
            fingerprint: 0,
        }
    }

    pub(super) fn at(place: Place, kind: NodeKind, record: Option<Record>) -> Self {
        Self { place: Some(place), ..Self::new(kind, place.label(None), record) }
    }
}

impl Node {
    pub fn try_current() -> Option<Arc<Node>> {
        let mut owners = std::iter::successors(reactive::owner(), |owner| owner.parent());
        owners.find_map(|owner| (owner as Arc<dyn Any + Send + Sync>).downcast().ok())
    }

    /// The node whose body is running, unless an effect in it is.
    pub fn mounting() -> Option<Arc<Node>> {
        let owner: Arc<dyn Any + Send + Sync> = reactive::owner()?;
        let node: Arc<Node> = owner.downcast().ok()?;
        let is_mounting = node.state().mounting;
        is_mounting.then_some(node)
    }

    /// For the scheduler's own futures, which only a node ever polls.
    pub fn current() -> Arc<Node> {
        Self::try_current().expect("a workflow is only polled by a run")
    }

    #[track_caller]
    pub fn required(function: &str) -> Arc<Node> {
        match Self::try_current() {
            Some(node) => node,
            None => reactive::raise(anyhow::anyhow!(
                "`{function}` was called outside a run; call it in a `#[component]` function"
            )),
        }
    }

    pub fn open_child(self: &Arc<Self>, opening: Opening) -> Arc<Node> {
        Self::open(&self.session, Some(self), opening)
    }

    pub fn open(session: &Arc<Session>, parent: Option<&Arc<Node>>, opening: Opening) -> Arc<Node> {
        let Opening { kind, label, transparent, place, .. } = opening;
        let is_edited = opening.record.as_ref().is_some_and(|record| record.edited_from.is_some());
        let (row, recalled) = opening.record.map(Recalled::split).unzip();
        let id = match (&row, parent) {
            (Some(row), _) => row.id,
            (None, Some(parent)) if transparent => parent.id,
            (None, _) => session.tick(),
        };
        let stored_label = row.as_ref().filter(|_| !is_edited).map(|row| Arc::clone(&row.label));
        let parent_span = parent.map_or_else(Span::current, |parent| parent.span.clone());
        let node = Arc::new(Node {
            session: Arc::clone(session),
            parent: parent.cloned(),
            id,
            cursor: row.as_ref().map(|row| row.cursor).or(opening.cursor).unwrap_or(id),
            iteration: opening.iteration.or(parent.map(|parent| parent.iteration)).unwrap_or(0),
            wanted: opening.wanted,
            remounted: row.is_some(),
            reopened: row.as_ref().map_or(0, |row| row.reopened),
            scope: Scope::default(),
            depth: parent.map_or(0, |parent| parent.depth + 1),
            transparent,
            place,
            fingerprint: opening.fingerprint,
            span: tracing::info_span!(parent: parent_span, "node", id, ?kind, label = &*label),
            started_at: row.as_ref().map_or_else(now, |row| row.started_at),
            state: Mutex::new(State {
                kind,
                label,
                name: None,
                detail: opening.detail.or(row.and_then(|row| row.detail)),
                scopes_keys: false,
                mounting: false,
                worked: recalled.as_ref().is_some_and(|(_, worked)| *worked),
                changed: false,
                syncs_end: false,
                winding_down: false,
                watched: Reads::default(),
                signals: NodeSignals::default(),
                holds: Holds::default(),
                end: None,
                queued: false,
                recalled: recalled.map(|(recalled, _)| recalled),
            }),
        });
        if node.state().worked {
            node.mark_worked();
        }
        // The row follows an edit: flags are checked against its path, and later edits against its source.
        if stored_label.is_none_or(|stored| stored != node.label_with_phases()) {
            node.save();
        }
        node
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn kind(&self) -> NodeKind {
        self.state().kind
    }

    /// This node and those above it, up to its session's root.
    pub fn lineage(self: &Arc<Self>) -> impl Iterator<Item = &Arc<Node>> {
        let same_session = |node: &&Arc<Node>| Arc::ptr_eq(&node.session, &self.session);
        std::iter::successors(Some(self), move |node| node.parent.as_ref().filter(same_session))
    }

    /// The node that the journal knows this one's children by.
    pub fn recorded(self: &Arc<Self>) -> &Arc<Node> {
        self.lineage().find(|node| !node.transparent).unwrap_or(self)
    }

    pub fn interrupter(&self) -> &Interrupter {
        &self.session.run.settings.interrupter
    }

    pub fn secrets(&self) -> &RunSecrets {
        &self.session.run.settings.secrets
    }

    pub fn mark_worked(&self) {
        for node in std::iter::successors(Some(self), |node| node.parent.as_deref()) {
            node.state().worked = true;
        }
    }

    /// Has the next commit write the node as it is by then.
    pub(super) fn save(self: &Arc<Self>) {
        if !self.transparent && !std::mem::replace(&mut self.state().queued, true) {
            self.session.save(Arc::clone(self));
        }
    }

    pub fn take_row(self: &Arc<Self>) -> NodeRow {
        let label = self.label_with_phases();
        let mut state = self.state();
        state.queued = false;
        let position = self.place.map(|place| place.position);
        NodeRow {
            id: self.id,
            parent: self.lineage().nth(1).map_or(TOP, |parent| parent.id),
            kind: state.kind,
            label,
            shape: self.place.map_or(self.fingerprint, |place| place.shape.hash),
            position: position.unwrap_or(self.iteration),
            cursor: self.cursor,
            detail: state.detail.clone(),
            variables: self.place.and_then(Place::variables),
            reopened: self.reopened,
            started_at: self.started_at,
            end: state.end.take(),
        }
    }

    /// Records a fact, in the same commit as whatever else is happening now.
    pub fn remember<T: Serialize>(&self, fact: Fact<T>, value: &T) {
        if let Some(json) = self.session.encode_fact(&fact, value) {
            self.remember_json(&fact, json);
        }
    }

    pub fn remember_json<T>(&self, fact: &Fact<T>, json: String) {
        let new_row = self.session.tick();
        let mut state = self.state();
        let write = state.recalled.get_or_insert_default().facts.set(fact, json, new_row);
        let worked = state.worked;
        drop(state);
        if let Some(write) = write {
            self.session.save_fact(self.id, write, worked);
        }
    }

    /// A fact that cannot be read refuses the resume: taking it for absent could repeat paid work.
    pub fn recall<T: DeserializeOwned>(self: &Arc<Self>, fact: Fact<T>) -> Result<Option<T>, Halt> {
        let recalled = match &self.state().recalled {
            Some(recalled) => recalled.facts.get(&fact),
            None => Ok(None),
        };
        recalled.map_err(|error| {
            let path = self.path();
            self.session.refuse(&match path.as_str() {
                "" => format!("{error}. Resume with the build that stored it"),
                _ => format!(
                    "in `{path}`, {error}. Resume with the build that stored it, go on from before \
                     it with `--from '{path}'`"
                ),
            })
        })
    }

    pub fn has_fact<T>(&self, fact: Fact<T>) -> bool {
        self.state().recalled.as_ref().is_some_and(|recalled| recalled.facts.contains(&fact))
    }

    pub fn forget<T>(&self, fact: Fact<T>) {
        if let Some(recalled) = &mut self.state().recalled {
            recalled.facts.remove(&fact);
        }
    }

    /// Takes the recorded children that `pick` accepts.
    pub fn take_records(&self, mut pick: impl FnMut(&NodeRow) -> bool) -> Vec<Record> {
        match &mut self.state().recalled {
            Some(recalled) => recalled.children.extract_if(.., |r| pick(&r.row)).collect(),
            None => Vec::new(),
        }
    }

    /// Matches the recorded children to the list that is about to run here.
    pub(super) fn open_list(
        self: &Arc<Self>,
        shape: &'static Shape,
        is_ordered: bool,
    ) -> Result<(), Halt> {
        self.session.save_shape(shape);
        let records = self.take_records(|row| row.shape != 0);
        if !records.is_empty() {
            let placed = self.session.place(self, records, shape, is_ordered)?;
            self.state().recalled.get_or_insert_default().placed = placed;
        }
        Ok(())
    }

    pub(super) fn take_record(self: &Arc<Self>, position: u32) -> Option<Record> {
        self.recorded().state().recalled.as_mut()?.placed.remove(&position)
    }

    pub(super) fn has_record(self: &Arc<Self>, mut positions: std::ops::Range<u32>) -> bool {
        let state = self.recorded().state();
        state.recalled.as_ref().is_some_and(|r| positions.any(|p| r.placed.contains_key(&p)))
    }

    pub fn notice(self: &Arc<Self>, text: String, lasting: bool) {
        let text = self.secrets().redacted(text);
        self.session.run.emit(|| Event::Notice { path: self.path(), text, lasting });
    }

    /// Stops the run because the journal does not fit the workflow.
    pub fn refuse(self: &Arc<Self>, problem: &str, step: &str) -> Halt {
        self.session.refuse(&format!(
            "{problem}. Undo the edit, go on from before it with `--from '{step}'`"
        ))
    }
}

impl Recalled {
    /// A record's own row, what lies below it, and whether any of that is known to have worked.
    fn split(record: Record) -> (NodeRow, (Box<Self>, bool)) {
        let worked = record.children.iter().any(Record::worked);
        let mut recalled = Box::<Self>::default();
        for child in record.children {
            match child.row.kind {
                NodeKind::Fact => recalled.facts.load(&child.row),
                _ => recalled.children.push(child),
            }
        }
        (record.row, (recalled, worked))
    }
}
