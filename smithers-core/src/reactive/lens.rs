//! Type-erased values, the way from a signal's value to a part of it, and edits along that way.

use std::any::Any;
use std::sync::Arc;

use serde_json::Value;
use smithers_db::json;

use super::SignalValue;
use super::graph::{Created, NodeId};

/// Any [`SignalValue`], without its type.
#[doc(hidden)]
pub trait Data: Any + Send + Sync {
    fn duplicate(&self) -> Arc<dyn Data>;
    fn same(&self, other: &dyn Data) -> bool;
    /// Takes on a copy of `new` and gives back the old value.
    fn replace_with(&mut self, new: &dyn Data) -> Arc<dyn Data>;
}

impl<T: SignalValue> Data for T {
    fn duplicate(&self) -> Shared {
        Arc::new(self.clone())
    }

    fn same(&self, other: &dyn Data) -> bool {
        self == other.get::<T>()
    }

    fn replace_with(&mut self, new: &dyn Data) -> Shared {
        Arc::new(std::mem::replace(self, new.get::<T>().clone()))
    }
}

impl dyn Data {
    pub(crate) fn get<T: Any>(&self) -> &T {
        (self as &dyn Any).downcast_ref().expect("a handle's type is its place's type")
    }

    pub(super) fn get_mut<T: Any>(&mut self) -> &mut T {
        (self as &mut dyn Any).downcast_mut().expect("a handle's type is its place's type")
    }
}

pub(crate) type Shared = Arc<dyn Data>;

/// Turns one place's value into JSON.
#[doc(hidden)]
pub type Encode = Arc<dyn Fn(&dyn Data) -> anyhow::Result<Value> + Send + Sync>;

pub(crate) fn field_encoder<T: Any>(encode: fn(&T) -> anyhow::Result<Value>) -> Encode {
    Arc::new(move |value| encode(value.get()))
}

/// What tells a place's parts apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Segment {
    Field(&'static str),
    Index(usize),
    Key(String),
    /// A collection's length or keys.
    Shape,
}

type Get = Box<dyn Fn(&dyn Data) -> Option<&dyn Data> + Send + Sync>;
type GetMut = Box<dyn Fn(&mut dyn Data) -> Option<&mut dyn Data> + Send + Sync>;

/// The last stretch of a path.
pub(super) struct Lens {
    pub get: Get,
    pub get_mut: GetMut,
    /// Whether a reader of this part could tell two values apart.
    pub same: fn(&dyn Data, &dyn Data) -> bool,
}

/// Where a part lies in the stored JSON, so that writing it need not encode the whole value.
#[derive(Clone)]
pub(super) struct JsonPlace {
    pub path: Vec<json::Segment>,
    pub encode: Encode,
}

pub(super) struct LensPath {
    pub id: NodeId,
    /// The signal that holds the value.
    pub cell: NodeId,
    pub created: Created,
    pub parent: Option<(Arc<LensPath>, Lens)>,
    pub json_place: Option<JsonPlace>,
}

impl LensPath {
    pub fn follow<'v>(&self, root: &'v dyn Data) -> Option<&'v dyn Data> {
        match &self.parent {
            Some((parent, lens)) => (lens.get)(parent.follow(root)?),
            None => Some(root),
        }
    }

    fn follow_mut<'v>(&self, root: &'v mut dyn Data) -> Option<&'v mut dyn Data> {
        match &self.parent {
            Some((parent, lens)) => (lens.get_mut)(parent.follow_mut(root)?),
            None => Some(root),
        }
    }

    /// This place and those that contain it.
    pub fn lineage(&self) -> impl Iterator<Item = NodeId> {
        let paths = std::iter::successors(Some(self), |path| {
            path.parent.as_ref().map(|(parent, _)| &**parent)
        });
        paths.map(|path| path.id)
    }

    pub fn is_whole(&self) -> bool {
        self.parent.is_none()
    }

    pub fn overlaps(&self, other: &LensPath) -> bool {
        self.lineage().any(|id| id == other.id) || other.lineage().any(|id| id == self.id)
    }
}

/// Adds or removes one member of a collection. It gives that member, and the way back.
pub(super) type Resize = Arc<dyn Fn(&mut dyn Data) -> (Segment, Change) + Send + Sync>;

#[derive(Clone)]
pub(super) enum Change {
    Replace(Shared),
    Resize(Resize),
}

pub(super) struct Edit {
    pub path: Arc<LensPath>,
    pub change: Change,
}

pub(super) struct Applied {
    pub undo: Change,
    pub member: Option<Segment>,
}

impl Edit {
    /// `None` if the part is not there. The value is copied only while a reader holds it.
    pub fn apply(&self, root: &mut Shared) -> Option<Applied> {
        let replaced = |old| Applied { undo: Change::Replace(old), member: None };
        if let (Change::Replace(new), None) = (&self.change, &self.path.parent) {
            return Some(replaced(std::mem::replace(root, Arc::clone(new))));
        }
        if Arc::get_mut(root).is_none() {
            *root = root.duplicate();
        }
        let target = self.path.follow_mut(Arc::get_mut(root)?)?;
        Some(match &self.change {
            Change::Replace(new) => replaced(target.replace_with(&**new)),
            Change::Resize(resize) => {
                let (member, undo) = resize(target);
                Applied { undo, member: Some(member) }
            }
        })
    }
}
