//! `{expression}` in a list: children, a workflow, or the list's value.

use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::ready;

use crate::failure::Halt;
use crate::reactive::raise;
use crate::schedule::{
    About, Body, BodyTraits, Children, Flow, Ignored, ListMode, Recordable, component, encode,
};

/// What `{children}` gives.
pub trait ChildValue {
    type Value;
}

impl ChildValue for Ignored {
    type Value = ();
}

impl<T: Recordable> ChildValue for T {
    type Value = T;
}

#[doc(hidden)]
impl<T> Flow<'_, T> {
    pub fn smithers_embed(self) -> Self {
        self
    }
}

#[doc(hidden)]
impl<'a, T: ChildValue> Children<'a, T> {
    pub fn smithers_embed(&self) -> Flow<'a, T::Value> {
        Flow::from_future(self.run_in(ListMode::Live))
    }
}

/// In scope for a list's last child.
pub trait EmbedValue: Sized {
    fn smithers_embed<'a>(&self) -> Flow<'a, Self>
    where
        Self: Recordable,
    {
        Flow::from_future(Box::pin(ready(encode(self))))
    }
}

impl<T> EmbedValue for T {}

/// In scope for the others, to say why a value has no place there.
pub trait EmbedStray {
    fn smithers_embed<'a>(&self) -> Flow<'a>
    where
        Self: Runnable<'a>,
    {
        super::invalid()
    }
}

impl<T: ?Sized> EmbedStray for T {}

/// What can stand for an element's whole list of children.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not something to run",
    note = "braces in a list hold `children`, a `Workflow`, or, last of all, the list's value",
    note = "to run code for its effect, write it as a statement that ends in `;`"
)]
pub trait Runnable<'a> {
    type Value;

    fn children<T>(make: Arc<Thunk<'a, Self>>) -> Result<Children<'a, T>, Halt>
    where
        Self: Sized;
}

type Thunk<'a, V> = dyn Fn(AsIs) -> Result<V, Halt> + Send + Sync + 'a;

/// They are passed on as they are, so `<Parallel>{children}</Parallel>` runs them together.
#[diagnostic::do_not_recommend]
impl<'a, 'c: 'a, U: ChildValue> Runnable<'a> for Children<'c, U> {
    type Value = U::Value;

    fn children<T>(make: Arc<Thunk<'a, Self>>) -> Result<Children<'a, T>, Halt> {
        Ok(Children::new(make(AsIs)?.body))
    }
}

#[diagnostic::do_not_recommend]
impl<'a, 'w: 'a, U: 'a> Runnable<'a> for Flow<'w, U> {
    type Value = U;

    fn children<T>(make: Arc<Thunk<'a, Self>>) -> Result<Children<'a, T>, Halt> {
        Ok(Children::new(Body::new(BodyTraits::default(), move |_| {
            let make = Arc::clone(&make);
            let about = About { name: None, scopes_keys: false };
            component::<U>(about, Box::pin(async move { Ok(make(AsIs)?.0 as _) })).0
        })))
    }
}

/// The prop that a lone `{expression}` between tags is for. Only its type tells whether that is a
/// prompt or a list.
pub struct SingleChild<P>(PhantomData<P>);

/// A `?` after this call would hide the prop's type from it, so an error is raised instead.
pub fn single_child<P>(
    _: PhantomData<P>,
    make: impl FnOnce(SingleChild<P>) -> Result<P, Halt>,
) -> P {
    make(SingleChild(PhantomData)).unwrap_or_else(|halt| raise(halt.into_error()))
}

/// Takes a prompt's value while the temporaries that it may borrow still live.
pub struct AsText;

impl AsText {
    pub fn of(self, value: impl Display) -> String {
        value.to_string()
    }
}

pub struct AsIs;

impl AsIs {
    pub fn of<V>(self, value: V) -> V {
        value
    }
}

impl SingleChild<String> {
    pub fn holding(self, make: impl Fn(AsText) -> Result<String, Halt>) -> Result<String, Halt> {
        make(AsText)
    }
}

pub trait SingleChildValue<'a, T>: Sized {
    fn holding<V: Runnable<'a, Value = T>>(
        self,
        make: impl Fn(AsIs) -> Result<V, Halt> + Send + Sync + 'a,
    ) -> Result<Children<'a, T>, Halt> {
        V::children(Arc::new(make))
    }
}

impl<'a, T: Recordable> SingleChildValue<'a, T> for SingleChild<Children<'a, T>> {}

pub trait SingleChildIgnored<'a> {
    fn holding<V: Runnable<'a>>(
        &self,
        make: impl Fn(AsIs) -> Result<V, Halt> + Send + Sync + 'a,
    ) -> Result<Children<'a>, Halt> {
        V::children(Arc::new(make))
    }
}

impl<'a> SingleChildIgnored<'a> for SingleChild<Children<'a>> {}
