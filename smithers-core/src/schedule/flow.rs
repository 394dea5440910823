//! Workflows as values, and what one component hands another.

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use smithers_db::json;

use super::breaks::note_break;
use super::list::{List, ListMode};
use super::node::{About, Node, mount};
use crate::failure::Halt;

/// What every node is at run time. Values travel as the JSON that the journal holds, so a resumed
/// run sees exactly what a live one saw, and the scheduler is compiled once for all types.
#[doc(hidden)]
pub type NodeFuture<'a> = BoxFuture<'a, Result<Value, Halt>>;

/// What [`workflow!`](crate::workflow) makes: a tree of work that gives a `T`.
///
/// Nothing happens until it is run, or returned from a component.
pub type Workflow<T = ()> = Flow<'static, T>;

/// A [`Workflow`] that borrows. `#[component]` turns one into the other for you.
#[must_use = "a workflow does nothing until it is run; inside `workflow!`, put it in braces"]
pub struct Flow<'a, T = ()>(pub(crate) NodeFuture<'a>, PhantomData<fn() -> T>);

impl<'a, T> Flow<'a, T> {
    pub(crate) fn from_future(future: NodeFuture<'a>) -> Self {
        Self(future, PhantomData)
    }
}

/// What `#[component]` makes of a function: `body` runs its statements, and gives its tree.
pub fn component<'a, T>(
    about: About,
    body: BoxFuture<'a, Result<NodeFuture<'a>, Halt>>,
) -> Flow<'a, T> {
    Flow::from_future(mount(about, body))
}

/// A type that the journal can record and give back.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be recorded, so it would be lost on resume",
    note = "derive `serde::Serialize` and `serde::Deserialize` for it, and let it own its data"
)]
pub trait Recordable: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Recordable for T {}

/// A value of type `T` on its way to the journal.
pub struct Recorded<T>(pub(crate) Value, PhantomData<fn() -> T>);

impl<T> Recorded<T> {
    pub(crate) fn from_json(value: Value) -> Self {
        Self(value, PhantomData)
    }

    /// Records `value`. It fails for what JSON cannot hold, such as NaN.
    pub fn new(value: &T) -> Result<Self, Halt>
    where
        T: Serialize,
    {
        encode(value).map(Self::from_json)
    }
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Result<Value, Halt> {
    json::encode(value)
        .map_err(|cause| Halt::fail(format!("its value cannot be recorded: {cause}")))
}

/// The value of children that their component has no use for.
pub enum Ignored {}

/// The prop that receives what is written between a component's tags.
///
/// In a `#[component]` function write `children: Children`, and place it with `{children}`.
/// `Children<T>` also gives the value of its last element.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// #[component]
/// fn Twice(children: Children) -> Workflow {
///     workflow! { {children} {children} }
/// }
/// # fn main() {}
/// ```
pub struct Children<'a, T = Ignored> {
    pub(crate) body: Body<'a>,
    value: PhantomData<fn() -> T>,
}

/// [`Children`] without their type.
#[derive(Clone)]
pub(crate) struct Body<'a> {
    mount: Arc<dyn Mount + 'a>,
    pub traits: BodyTraits,
}

/// What the macro can tell a loop about its body.
#[derive(Clone, Copy, Default)]
pub struct BodyTraits {
    /// Whether it is only regions, and they hold more than `<Break>`s and `<Continue>`s.
    pub is_state_machine: bool,
    /// Whether a `<Break>` that is written in it belongs to the loop around it.
    pub has_break: bool,
}

/// Unlike `Fn(List) -> NodeFuture<'a>`, this lets `'a` shrink, so children can be passed further down.
trait Mount: Send + Sync {
    fn mount<'s>(&self, list: List) -> NodeFuture<'s>
    where
        Self: 's;
}

/// A closure whose futures may borrow, and live for `'a`.
pub(crate) struct Scoped<'a, F>(pub F, pub PhantomData<&'a ()>);

impl<'a, F: Fn(List) -> NodeFuture<'a> + Send + Sync> Mount for Scoped<'a, F> {
    fn mount<'s>(&self, list: List) -> NodeFuture<'s>
    where
        Self: 's,
    {
        (self.0)(list)
    }
}

impl<'a> Body<'a> {
    pub fn new(
        traits: BodyTraits,
        mount: impl Fn(List) -> NodeFuture<'a> + Send + Sync + 'a,
    ) -> Self {
        Self { mount: Arc::new(Scoped(mount, PhantomData)), traits }
    }

    pub fn mount(&self, list: List) -> NodeFuture<'a> {
        self.mount.mount(list)
    }
}

impl<'a, T> Children<'a, T> {
    pub(crate) fn new(body: Body<'a>) -> Self {
        Self { body, value: PhantomData }
    }

    /// Runs the children in order, from the future of a [`container`](crate::engine::container).
    pub async fn run(self) -> Result<Recorded<T>, Halt> {
        match self.run_in(ListMode::Live).await {
            Ok(value) => Ok(Recorded::from_json(value)),
            // A condition that fails has no node of its own to redact that.
            Err(Halt::Failed(failure)) => {
                Err(Halt::Failed(Node::current().secrets().redacted(failure)))
            }
            Err(halt) => Err(halt),
        }
    }

    pub(crate) fn run_in(&self, mode: ListMode) -> NodeFuture<'a> {
        if self.body.traits.has_break {
            note_break();
        }
        self.body.mount(List::new(mode))
    }
}

impl<T> Clone for Children<'_, T> {
    fn clone(&self) -> Self {
        Self::new(self.body.clone())
    }
}
