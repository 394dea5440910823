//! Passing props, and what `#[component]` and `#[derive(Store)]` need.

use std::marker::PhantomData;

use serde::Serialize;
use smithers_db::json;

use crate::callback::Pending;
use crate::reactive::{Encode, field_encoder};
use crate::{Action, Callback, Flow, Halt, Running};

/// A builder's state for a required prop.
pub struct Missing;
pub struct Given;

pub fn given<T>(prop: Option<T>) -> T {
    prop.expect("the builder's type says that this prop was given")
}

/// A variable that is used as a prop. It is cloned, and a callback becomes a closure again.
pub struct Prop<'p, T>(pub &'p T);

pub trait CloneProp<T> {
    fn value(self) -> T;
}

impl<T: Clone> CloneProp<T> for Prop<'_, T> {
    fn value(self) -> T {
        self.0.clone()
    }
}

impl<'a, A: 'a, T: 'a> Prop<'_, Callback<'a, A, T>> {
    pub fn value(self) -> impl Fn(A) -> Pending<'a, T> + Send + Sync + use<'a, A, T> {
        let callback = self.0.clone();
        move |argument| callback.call_directly(argument)
    }
}

impl<'a, T: 'a> Prop<'_, Action<'a, T>> {
    pub fn value(self) -> impl Fn() -> Pending<'a, T> + Send + Sync + use<'a, T> {
        let action = self.0.clone();
        move || action.call_directly()
    }
}

/// What a component's function may return.
#[diagnostic::on_unimplemented(
    message = "a component must return `Workflow` or `anyhow::Result<Workflow>`, not `{Self}`"
)]
pub trait Tree<'a> {
    fn into_running(self) -> Result<Running<'a>, Halt>;
}

impl<'a, T> Tree<'a> for Flow<'a, T> {
    fn into_running(self) -> Result<Running<'a>, Halt> {
        Ok(self.0)
    }
}

impl<'a, T, E: Into<Halt>> Tree<'a> for Result<Flow<'a, T>, E> {
    fn into_running(self) -> Result<Running<'a>, Halt> {
        self.map_err(Into::into)?.into_running()
    }
}

/// Finds a field's encoder, if its type has one.
pub struct FieldType<T>(pub PhantomData<T>);

impl<T: Serialize + 'static> FieldType<T> {
    pub fn encoder(self) -> Option<Encode> {
        Some(field_encoder::<T>(|value| Ok(json::encode(value)?)))
    }
}

pub trait NoEncoder: Sized {
    fn encoder(self) -> Option<Encode> {
        None
    }
}

impl<T> NoEncoder for FieldType<T> {}
