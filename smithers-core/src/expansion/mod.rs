//! What the macros' output calls. None of it is meant to be written by hand.
//!
//! Several choices here are made by method resolution, which tries a receiver before it tries
//! references to it. That stands in for specialisation, and costs nothing at run time.

#![allow(missing_docs)]

mod embed;
mod item;
mod prompt;
mod props;
mod want;

pub use anyhow;
pub use embed::*;
pub use item::*;
pub use prompt::*;
pub use props::*;
pub use serde_json::Value;
pub use want::*;

pub use crate::callback::{CallbackOutput, IntoCondition};
pub use crate::components::note_break;
pub use crate::flow::{BodyTraits, Running};
pub use crate::reactive::Encode;
pub use crate::schedule::{
    About, ArmShape, Child, ChoiceShape, Gate, Gives, List, Own, OwnKey, Pass, Shape, Slot,
    begin_let, component, lend, own_key,
};
