//! Decides what runs next.
//!
//! A workflow is one future. Each of its [`List`]s runs [`Child`]ren, and each child that starts
//! becomes a [`Node`], which the journal records. Regions and parallel children are scheduled in
//! groups. Nothing here waits for a timer: work is done when no future and no region has any left.

// Much of what is public here is so only for the macros' output.
#![allow(missing_docs)]

mod align;
mod breaks;
mod callback;
mod child;
mod choice;
mod each;
mod evaluate;
mod flow;
mod future_set;
mod group;
mod list;
mod list_edit;
mod member;
mod node;
mod probe;
mod run;
mod shape;
mod signal_waits;
mod user_code;
mod wait;

pub(crate) use self::breaks::claim_breaks;
pub use self::breaks::note_break;
pub(crate) use self::callback::CallbackFuture;
pub use self::callback::{Action, Callback, CallbackOutput, Condition, IntoCondition};
pub use self::child::{Child, with_temporaries};
pub use self::each::{
    DebugItem, ForceMove, Item, ItemServer, ItemStart, OpaqueItem, OwnKey, SerializedItem, keys_of,
    own_key,
};
pub(crate) use self::evaluate::{catching, read};
pub(crate) use self::flow::{Body, encode};
pub use self::flow::{
    BodyTraits, Children, Flow, Ignored, NodeFuture, Recordable, Recorded, Workflow, component,
};
pub(crate) use self::list::ListMode;
pub use self::list::{List, ListOutput};
pub use self::node::{About, begin_let};
pub(crate) use self::node::{MountListener, Node, NodeInit};
pub use self::probe::RegionProbe;
pub(crate) use self::probe::pause;
pub(crate) use self::run::{Run, Settings};
pub use self::shape::{ArmShape, ChoiceShape, Shape, Slot};
pub(crate) use self::signal_waits::SignalWait;
pub use self::wait::Wait;
