//! What a node knows across a resume: its facts, and the children that an earlier process started.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use smithers_db::engine::{NodeKind, NodeRow};

use super::Node;
use crate::failure::Halt;
use crate::journal::{Fact, Facts, Record, facts};
use crate::schedule::list_edit::{match_records, save_list_outline};
use crate::schedule::shape::Shape;

#[derive(Default)]
pub(super) struct Memory {
    facts: Facts,
    children: Vec<Record>,
    /// The children of its list, once they have been matched to their positions in it.
    by_position: HashMap<u32, Record>,
}

impl Memory {
    /// Splits a record into its own row and what lies below that.
    pub fn restore(record: Record) -> (NodeRow, Box<Self>) {
        let facts = record.facts();
        let mut children = record.children;
        children.retain(|child| child.row.kind != NodeKind::Fact);
        (record.row, Box::new(Self { facts, children, by_position: HashMap::new() }))
    }
}

impl Node {
    /// Records a fact, in the same commit as whatever else is happening now.
    pub fn remember<T: Serialize>(&self, fact: Fact<T>, value: &T) {
        if let Some(json) = self.session().encode_fact(&fact, value) {
            self.remember_json(&fact, json);
        }
    }

    pub fn remember_json<T>(&self, fact: &Fact<T>, json: String) {
        let new_row = self.session().queue.tick();
        let mut state = self.state.lock();
        let write = state.memory.get_or_insert_default().facts.set(fact, json, new_row);
        let worked = state.activity.worked;
        drop(state);
        if let Some(write) = write
            && self.is_recorded()
        {
            self.session().save_fact(self.id, write, worked);
        }
    }

    /// A fact that cannot be read refuses the resume: taking it for absent could repeat paid work.
    pub fn recall<T: DeserializeOwned>(self: &Arc<Self>, fact: Fact<T>) -> Result<Option<T>, Halt> {
        let recalled = match &self.state.lock().memory {
            Some(memory) => memory.facts.get(&fact),
            None => Ok(None),
        };
        recalled.map_err(|error| self.refuse_unreadable(&error))
    }

    pub fn has_fact<T>(&self, fact: Fact<T>) -> bool {
        self.state.lock().memory.as_ref().is_some_and(|memory| memory.facts.contains(&fact))
    }

    /// Forgets a fact in this process only.
    pub fn forget<T>(&self, fact: Fact<T>) {
        if let Some(memory) = &mut self.state.lock().memory {
            memory.facts.remove(&fact);
        }
    }

    /// Records that a resume which finds this node open has to start from the top.
    pub(super) fn mark_unresumable(self: &Arc<Self>, why: impl FnOnce() -> String) {
        // What lives above a provider lives as long as the provider's root.
        let node = if self.is_recorded() { Some(Arc::clone(self)) } else { self.run.root() };
        if let Some(node) = node
            && !node.has_fact(facts::UNRESUMABLE)
        {
            node.remember(facts::UNRESUMABLE, &why());
        }
    }

    /// Takes the records of the earlier children that `pick` accepts.
    pub fn take_records(&self, mut pick: impl FnMut(&NodeRow) -> bool) -> Vec<Record> {
        match &mut self.state.lock().memory {
            Some(memory) => memory.children.extract_if(.., |child| pick(&child.row)).collect(),
            None => Vec::new(),
        }
    }

    /// Matches the earlier children to the list that is about to run here.
    pub(in crate::schedule) fn open_list(
        self: &Arc<Self>,
        shape: &'static Shape,
        is_ordered: bool,
    ) -> Result<(), Halt> {
        save_list_outline(self.session(), shape);
        // The children of a list have its hash as their shape. A wait has none.
        let records = self.take_records(|row| row.shape != 0);
        if !records.is_empty() {
            let by_position = match_records(self, records, shape, is_ordered)?;
            self.state.lock().memory.get_or_insert_default().by_position = by_position;
        }
        Ok(())
    }

    pub(in crate::schedule) fn take_record(self: &Arc<Self>, position: u32) -> Option<Record> {
        self.nearest_with_row().state.lock().memory.as_mut()?.by_position.remove(&position)
    }

    pub(in crate::schedule) fn has_record(self: &Arc<Self>, mut positions: Range<u32>) -> bool {
        let state = self.nearest_with_row().state.lock();
        let Some(memory) = &state.memory else { return false };
        positions.any(|position| memory.by_position.contains_key(&position))
    }

    /// How an earlier child ended, as if it had just now. `None` if it is open.
    pub fn replay(
        self: &Arc<Self>,
        child: &Record,
        needs_value: bool,
    ) -> Option<Result<Value, Halt>> {
        if child.is_open() {
            return None;
        }
        if child.worked() {
            self.mark_worked();
        }
        Some(child.result(needs_value).unwrap_or_else(|| {
            let path = self.path_to(&child.row.label);
            let problem = format!("`{path}` ended with no recorded value, but one is needed");
            Err(self.refuse_edit(&problem, &path))
        }))
    }
}
