//! Decides what runs next.
//!
//! A workflow is one future. Each of its [`List`]s runs [`Child`]ren, and each child that starts
//! becomes a [`Node`], which the journal records. Regions and parallel children are scheduled in
//! groups. Nothing here waits for a timer: work is done when no future and no region has any left.

// What is public here is so only for the macros' output.
#![allow(missing_docs)]

mod choice;
mod choice_edit;
mod each;
mod each_resume;
mod element;
mod gate;
mod group;
mod lifecycle;
mod list;
mod mount;
mod node;
mod pass;
mod path;
mod repeats;
mod running;
mod shape;

pub use element::{Child, lend};
pub use gate::Gate;
pub use list::{Gives, List};
pub use mount::{About, begin_let, component};
pub use pass::{Own, OwnKey, Pass, own_key};
pub use path::names_step;
pub use shape::{ArmShape, ChoiceShape, Shape, Slot};

pub(crate) use choice_edit::ChoiceOutline;
pub(crate) use gate::pause;
pub(crate) use lifecycle::{Hold, catching, read};
pub(crate) use list::Order;
pub(crate) use node::{Node, Opening};
pub(crate) use repeats::Repeats;
pub(crate) use shape::Place;
