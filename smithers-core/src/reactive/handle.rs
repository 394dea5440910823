//! Reading and writing a place, whatever its type.

use std::collections::HashMap;
use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use anyhow::anyhow;
use serde_json::Value;
use smithers_db::json;

use super::ambient::{self, raise};
use super::graph::{Cell, Created, Kind, Node, NodeId, Place, Source, graph};
use super::lens::{Change, Data, Edit, Encode, JsonPlace, Lens, LensPath, Segment};
use super::owner::outermost;
use super::transaction::{Expectation, ReadBy};
use super::writer::{self, Access};
use super::{Shared, Transaction, atomically, owner};

/// Ties a signal to storage.
pub(crate) trait Persistence: Send + Sync {
    /// What to call the signal in a message.
    fn name(&self) -> String;
    /// Called before each use, so that a signal made outside a run can join the one that uses it.
    fn join(self: Arc<Self>) {}
    /// Whether its writes reach storage. Until they do, it is a signal in memory.
    fn is_stored(&self) -> bool;
    /// The value as it was at `cursor`, if storage knows.
    fn past(&self, cursor: i64) -> Option<Shared>;
    /// Stores a write when `transaction` commits.
    fn store(self: Arc<Self>, transaction: &Transaction, write: Written) -> anyhow::Result<()>;
}

/// A write, as storage is told of it.
pub(crate) enum Written<'w> {
    Whole,
    /// Gives the write in terms of the stored JSON, unless the part's place there is unknown.
    Part(Box<dyn FnOnce() -> anyhow::Result<Option<json::Edit>> + 'w>),
}

/// A signal without its type, so that the logic is compiled once.
#[derive(Clone, Copy)]
pub(crate) struct Handle {
    pub(super) id: NodeId,
    created: Created,
}

/// A value, and the way to the part of it that was asked for.
pub(super) struct Reading {
    pub root: Shared,
    pub path: Option<Arc<LensPath>>,
}

impl Reading {
    pub fn value(&self) -> Option<&dyn Data> {
        self.path.as_ref().map_or(Some(&*self.root), |path| path.follow(&*self.root))
    }
}

impl Handle {
    #[track_caller]
    pub(crate) fn new(value: Shared, stored: Option<(Arc<dyn Persistence>, Encode)>) -> Self {
        let created = Location::caller();
        let owner = owner();
        let (persistence, encode) = stored.unzip();
        let cell = Cell {
            value,
            access: Access::new(owner.clone()),
            persistence,
            owner: owner.as_ref().map(Arc::downgrade),
            created_in: ambient::transaction().map(|transaction| transaction.id()),
        };
        let id = graph().nodes.insert_with_key(|id| {
            let json_place = encode.map(|encode| JsonPlace { path: Vec::new(), encode });
            let path = Arc::new(LensPath { id, cell: id, created, parent: None, json_place });
            Node::new(Kind::Place(Place { path, parts: HashMap::new(), cell: Some(cell) }))
        });
        if let Some(owner) = owner {
            owner.scope().adopt(id);
        }
        Self { id, created }
    }

    #[track_caller]
    fn misuse(self, what: impl fmt::Display) -> ! {
        raise(anyhow!("the signal created at {} {what}", self.created))
    }

    #[track_caller]
    pub(super) fn expect(self, reading: &Reading) -> &dyn Data {
        match reading.value() {
            Some(value) => value,
            None => self.misuse("has no such item or entry; check with `try_get` first"),
        }
    }

    #[track_caller]
    fn disposed(self) -> ! {
        self.misuse("was used after its component ended; create it further up the tree")
    }

    #[track_caller]
    fn open(self) -> (Arc<LensPath>, Option<Arc<dyn Persistence>>) {
        let find = || {
            let mut graph = graph();
            let path = Arc::clone(&graph.place(self.id)?.path);
            let cell = graph.cell(path.cell)?;
            if cell.owner.as_ref().is_none_or(|owner| owner.strong_count() == 0) {
                cell.owner = owner().map(|owner| Arc::downgrade(&outermost(owner)));
            }
            Some((path, cell.persistence.clone()))
        };
        let Some((path, persistence)) = find() else { self.disposed() };
        if path.lineage().any(ambient::is_busy) {
            self.misuse("was used inside its own `update`; use the closure's argument instead");
        }
        if let Some(persistence) = &persistence {
            Arc::clone(persistence).join();
        }
        (path, persistence)
    }

    #[track_caller]
    pub(super) fn read(self) -> Reading {
        let (path, persistence) = self.open();
        self.read_opened(path, persistence.as_deref())
    }

    #[track_caller]
    fn read_opened(self, path: Arc<LensPath>, persistence: Option<&dyn Persistence>) -> Reading {
        let committed = || {
            let mut graph = graph();
            writer::take_turn(&mut graph, path.cell);
            graph.read_signal(&path)
        };
        let Some((mut root, version)) = committed() else { self.disposed() };
        ambient::note_read(Source { id: self.id, version });
        let Some(transaction) = ambient::transaction() else {
            return Reading { root, path: Some(path) };
        };
        if let (Some(cursor), Some(persistence)) = (transaction.past(), persistence) {
            root = persistence.past(cursor).unwrap_or(root);
        }
        transaction.view(path, root)
    }

    /// Keeps other threads from writing this signal, if this thread is a [`writer`].
    pub(crate) fn reserve(self) -> anyhow::Result<()> {
        writer::reserve(&mut graph(), self.id)
    }

    /// Reads the newest value, and has the commit check that it still is.
    #[track_caller]
    pub(super) fn read_for_update(self, transaction: &Transaction) -> Reading {
        let (path, persistence) = self.open();
        let mut graph = graph();
        let reserved = writer::reserve(&mut graph, self.id);
        let version = graph.version(self.id);
        drop(graph);
        if let Err(error) = reserved {
            raise(error);
        }
        if let Some(version) = version {
            let source = Source { id: self.id, version };
            let created = self.created;
            transaction.expect(Expectation { source, created, read_by: ReadBy::Update });
        }
        transaction.catch_up(path.cell);
        self.read_newest(path, persistence.as_deref())
    }

    /// Reads for the sake of a write: past this thread's snapshot, and without subscribing.
    #[track_caller]
    fn read_newest(self, path: Arc<LensPath>, persistence: Option<&dyn Persistence>) -> Reading {
        ambient::with_snapshot(None, || super::untrack(|| self.read_opened(path, persistence)))
    }

    #[track_caller]
    pub(super) fn set(self, value: Shared) {
        self.check_writable();
        let (path, persistence) = self.open();
        let is_alone = ambient::transaction().is_none();
        atomically(|transaction| {
            // The comparison must not be with a value that another thread may yet undo.
            if is_alone && let Err(error) = self.reserve() {
                raise(error);
            }
            if !self
                .expect(&self.read_newest(Arc::clone(&path), persistence.as_deref()))
                .same(&*value)
            {
                let edit = Edit { path, change: Change::Replace(Arc::clone(&value)) };
                self.write_opened(transaction, edit, persistence, |json_place| {
                    let op = json::Op::Set((json_place.encode)(&*value)?);
                    Ok(Some(json::Edit { path: json_place.path.clone(), op }))
                });
            }
        });
    }

    #[track_caller]
    fn check_writable(self) {
        if let Some(place) = ambient::read_only_place() {
            self.misuse(format_args!(
                "was written in {place}, which may only read; write it in a callback or a statement"
            ));
        }
    }

    /// Makes a change. `as_json` says the same in terms of JSON, if it can.
    #[track_caller]
    pub(super) fn write(
        self,
        change: Change,
        as_json: impl FnOnce(&JsonPlace) -> anyhow::Result<Option<json::Edit>>,
    ) {
        self.check_writable();
        let (path, persistence) = self.open();
        let edit = Edit { path, change };
        atomically(|transaction| self.write_opened(transaction, edit, persistence, as_json));
    }

    #[track_caller]
    fn write_opened(
        self,
        transaction: &Transaction,
        edit: Edit,
        persistence: Option<Arc<dyn Persistence>>,
        as_json: impl FnOnce(&JsonPlace) -> anyhow::Result<Option<json::Edit>>,
    ) {
        let path = Arc::clone(&edit.path);
        let persistence = persistence.filter(|persistence| persistence.is_stored());
        let is_whole = path.is_whole() && matches!(edit.change, Change::Replace(_));
        transaction.push(edit, persistence.is_some());
        let Some(persistence) = persistence else { return };
        let written = match &path.json_place {
            Some(json_place) if !is_whole => Written::Part(Box::new(|| as_json(json_place))),
            _ => Written::Whole,
        };
        if let Err(cause) = persistence.store(transaction, written) {
            self.misuse(format_args!("cannot store this value: {cause:#}"));
        }
    }

    /// The whole value as JSON, as the current transaction sees it.
    pub(crate) fn encode(self) -> anyhow::Result<Value> {
        ambient::catch(|| {
            let json_place =
                self.open().0.json_place.clone().expect("a stored signal has an encoder");
            (json_place.encode)(self.expect(&super::untrack(|| self.read())))
        })?
    }

    /// The whole value as it was last committed. `None` once the signal is disposed of.
    pub(crate) fn committed(self) -> Option<Shared> {
        Some(Arc::clone(&graph().cell(self.id)?.value))
    }

    /// Stores the committed value of the signal that `path` is a part of.
    pub(super) fn store_whole(path: &LensPath, transaction: &Transaction) -> anyhow::Result<()> {
        let persistence = graph().cell(path.cell).and_then(|cell| cell.persistence.clone());
        match persistence {
            Some(persistence) => persistence.store(transaction, Written::Whole),
            None => Ok(()),
        }
    }

    /// Takes on a value that storage already knows about.
    pub(crate) fn follow_storage(self, transaction: &Transaction, value: Shared) {
        let path = graph().place(self.id).map(|place| Arc::clone(&place.path));
        if let Some(path) = path {
            transaction.push(Edit { path, change: Change::Replace(value) }, true);
        }
    }

    pub(super) fn part(
        self,
        segment: Segment,
        describe: impl FnOnce(&LensPath) -> (Lens, Option<JsonPlace>),
    ) -> Handle {
        let signal = |id| Handle { id, ..self };
        let known = graph().place(self.id).map(|place| {
            (place.parts.get(&segment).copied()).ok_or_else(|| Arc::clone(&place.path))
        });
        let parent = match known {
            Some(Ok(id)) => return signal(id),
            Some(Err(parent)) => parent,
            None => self.disposed(),
        };
        let (lens, json_place) = describe(&parent);

        let mut graph = graph();
        let id = graph.nodes.insert_with_key(|id| {
            let cell = parent.cell;
            let created = self.created;
            let path =
                Arc::new(LensPath { id, cell, created, parent: Some((parent, lens)), json_place });
            Node::new(Kind::Place(Place { path, parts: HashMap::new(), cell: None }))
        });
        // Another thread may have made the same part, or disposed of the store, meanwhile.
        let kept = graph.place(self.id).map(|place| *place.parts.entry(segment).or_insert(id));
        if kept != Some(id) {
            graph.nodes.remove(id);
        }
        signal(kept.unwrap_or(id))
    }
}
