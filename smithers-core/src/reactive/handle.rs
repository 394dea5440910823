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
use super::owner::outermost;
use super::route::{Change, Data, Edit, Encode, Lens, Mirror, Route, Segment};
use super::transaction::{Expectation, ReadBy};
use super::writer::{self, Access};
use super::{Shared, Transaction, atomically, owner};

/// Ties a signal to storage.
pub(crate) trait Backing: Send + Sync {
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
    pub route: Option<Arc<Route>>,
}

impl Reading {
    pub fn value(&self) -> Option<&dyn Data> {
        self.route.as_ref().map_or(Some(&*self.root), |route| route.follow(&*self.root))
    }
}

impl Handle {
    #[track_caller]
    pub(crate) fn new(value: Shared, stored: Option<(Arc<dyn Backing>, Encode)>) -> Self {
        let created = Location::caller();
        let owner = owner();
        let (backing, encode) = stored.unzip();
        let cell = Cell {
            value,
            access: Access::new(owner.clone()),
            backing,
            owner: owner.as_ref().map(Arc::downgrade),
            created_in: ambient::transaction().map(|transaction| transaction.id()),
        };
        let id = graph().nodes.insert_with_key(|id| {
            let mirror = encode.map(|encode| Mirror { path: Vec::new(), encode });
            let route = Arc::new(Route { id, cell: id, created, parent: None, mirror });
            Node::new(Kind::Place(Place { route, parts: HashMap::new(), cell: Some(cell) }))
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
    fn open(self) -> (Arc<Route>, Option<Arc<dyn Backing>>) {
        let find = || {
            let mut graph = graph();
            let route = Arc::clone(&graph.place(self.id)?.route);
            let cell = graph.cell(route.cell)?;
            if cell.owner.as_ref().is_none_or(|owner| owner.strong_count() == 0) {
                cell.owner = owner().map(|owner| Arc::downgrade(&outermost(owner)));
            }
            Some((route, cell.backing.clone()))
        };
        let Some((route, backing)) = find() else { self.disposed() };
        if route.lineage().any(ambient::is_busy) {
            self.misuse("was used inside its own `update`; use the closure's argument instead");
        }
        if let Some(backing) = &backing {
            Arc::clone(backing).join();
        }
        (route, backing)
    }

    #[track_caller]
    pub(super) fn read(self) -> Reading {
        let (route, backing) = self.open();
        self.read_opened(route, backing.as_deref())
    }

    #[track_caller]
    fn read_opened(self, route: Arc<Route>, backing: Option<&dyn Backing>) -> Reading {
        let committed = || {
            let mut graph = graph();
            writer::take_turn(&mut graph, route.cell);
            graph.read_signal(&route)
        };
        let Some((mut root, version)) = committed() else { self.disposed() };
        ambient::note_read(Source { id: self.id, version });
        let Some(transaction) = ambient::transaction() else {
            return Reading { root, route: Some(route) };
        };
        if let (Some(cursor), Some(backing)) = (transaction.past(), backing) {
            root = backing.past(cursor).unwrap_or(root);
        }
        transaction.view(route, root)
    }

    /// Keeps other threads from writing this signal, if this thread is a [`writer`].
    pub(crate) fn reserve(self) -> anyhow::Result<()> {
        writer::reserve(&mut graph(), self.id)
    }

    /// Reads the newest value, and has the commit check that it still is.
    #[track_caller]
    pub(super) fn read_for_update(self, transaction: &Transaction) -> Reading {
        let (route, backing) = self.open();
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
        transaction.catch_up(route.cell);
        self.read_newest(route, backing.as_deref())
    }

    /// Reads for the sake of a write: past this thread's snapshot, and without subscribing.
    #[track_caller]
    fn read_newest(self, route: Arc<Route>, backing: Option<&dyn Backing>) -> Reading {
        ambient::with_snapshot(None, || super::untrack(|| self.read_opened(route, backing)))
    }

    #[track_caller]
    pub(super) fn set(self, value: Shared) {
        self.check_writable();
        let (route, backing) = self.open();
        let is_alone = ambient::transaction().is_none();
        atomically(|transaction| {
            // The comparison must not be with a value that another thread may yet undo.
            if is_alone && let Err(error) = self.reserve() {
                raise(error);
            }
            if !self.expect(&self.read_newest(Arc::clone(&route), backing.as_deref())).same(&*value)
            {
                let edit = Edit { route, change: Change::Replace(Arc::clone(&value)) };
                self.write_opened(transaction, edit, backing, |mirror| {
                    let op = json::Op::Set((mirror.encode)(&*value)?);
                    Ok(Some(json::Edit { path: mirror.path.clone(), op }))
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

    /// Makes a change. `mirrored` says the same in terms of JSON, if it can.
    #[track_caller]
    pub(super) fn write(
        self,
        change: Change,
        mirrored: impl FnOnce(&Mirror) -> anyhow::Result<Option<json::Edit>>,
    ) {
        self.check_writable();
        let (route, backing) = self.open();
        let edit = Edit { route, change };
        atomically(|transaction| self.write_opened(transaction, edit, backing, mirrored));
    }

    #[track_caller]
    fn write_opened(
        self,
        transaction: &Transaction,
        edit: Edit,
        backing: Option<Arc<dyn Backing>>,
        mirrored: impl FnOnce(&Mirror) -> anyhow::Result<Option<json::Edit>>,
    ) {
        let route = Arc::clone(&edit.route);
        let backing = backing.filter(|backing| backing.is_stored());
        let is_whole = route.is_whole() && matches!(edit.change, Change::Replace(_));
        transaction.push(edit, backing.is_some());
        let Some(backing) = backing else { return };
        let written = match &route.mirror {
            Some(mirror) if !is_whole => Written::Part(Box::new(|| mirrored(mirror))),
            _ => Written::Whole,
        };
        if let Err(cause) = backing.store(transaction, written) {
            self.misuse(format_args!("cannot store this value: {cause:#}"));
        }
    }

    /// The whole value as JSON, as the current transaction sees it.
    pub(crate) fn encode(self) -> anyhow::Result<Value> {
        ambient::catch(|| {
            let mirror = self.open().0.mirror.clone().expect("a stored signal has an encoder");
            (mirror.encode)(self.expect(&super::untrack(|| self.read())))
        })?
    }

    /// The whole value as it was last committed. `None` once the signal is disposed of.
    pub(crate) fn committed(self) -> Option<Shared> {
        Some(Arc::clone(&graph().cell(self.id)?.value))
    }

    /// Stores the committed value of the signal that `route` is a part of.
    pub(super) fn store_whole(route: &Route, transaction: &Transaction) -> anyhow::Result<()> {
        let backing = graph().cell(route.cell).and_then(|cell| cell.backing.clone());
        match backing {
            Some(backing) => backing.store(transaction, Written::Whole),
            None => Ok(()),
        }
    }

    /// Takes on a value that storage already knows about.
    pub(crate) fn follow_storage(self, transaction: &Transaction, value: Shared) {
        let route = graph().place(self.id).map(|place| Arc::clone(&place.route));
        if let Some(route) = route {
            transaction.push(Edit { route, change: Change::Replace(value) }, true);
        }
    }

    pub(super) fn part(
        self,
        segment: Segment,
        describe: impl FnOnce(&Route) -> (Lens, Option<Mirror>),
    ) -> Handle {
        let signal = |id| Handle { id, ..self };
        let known = graph().place(self.id).map(|place| {
            (place.parts.get(&segment).copied()).ok_or_else(|| Arc::clone(&place.route))
        });
        let parent = match known {
            Some(Ok(id)) => return signal(id),
            Some(Err(parent)) => parent,
            None => self.disposed(),
        };
        let (lens, mirror) = describe(&parent);

        let mut graph = graph();
        let id = graph.nodes.insert_with_key(|id| {
            let cell = parent.cell;
            let created = self.created;
            let route = Arc::new(Route { id, cell, created, parent: Some((parent, lens)), mirror });
            Node::new(Kind::Place(Place { route, parts: HashMap::new(), cell: None }))
        });
        // Another thread may have made the same part, or disposed of the store, meanwhile.
        let kept = graph.place(self.id).map(|place| *place.parts.entry(segment).or_insert(id));
        if kept != Some(id) {
            graph.nodes.remove(id);
        }
        signal(kept.unwrap_or(id))
    }
}
