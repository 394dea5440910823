//! What the macros' output calls. None of it is meant to be written by hand.
//!
//! Several choices here are made by method resolution, which tries a receiver before it tries
//! references to it. That stands in for specialisation, and costs nothing at run time.

#![allow(missing_docs)]

mod embed;
mod prompt;
mod props;
mod value_slot;

pub use anyhow;
pub use inventory;
pub use serde_json::Value;

pub use self::embed::*;
pub use self::prompt::*;
pub use self::props::*;
pub use self::value_slot::*;
pub use crate::reactive::Encode;
pub use crate::schedule::{
    About, ArmShape, BodyTraits, CallbackOutput, Child, ChoiceShape, DebugItem, ForceMove,
    IntoCondition, Item, ItemServer, ItemStart, List, ListOutput, NodeFuture, OpaqueItem, OwnKey,
    RegionProbe, SerializedItem, Shape, Slot, begin_let, component, keys_of, note_break, own_key,
    with_temporaries,
};
pub use crate::step::NeedsStartFiles;
