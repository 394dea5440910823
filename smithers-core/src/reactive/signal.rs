//! The signal handle: reading and writing a value or a part of one.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use smithers_db::json;

use super::lens::{Encode, JsonPlace, Lens, Segment};
use super::{Handle, Memo, ambient, atomically};

/// What a signal can hold. Equality decides whether a write is a change.
pub trait SignalValue: Clone + PartialEq + Send + Sync + 'static {}

impl<T: Clone + PartialEq + Send + Sync + 'static> SignalValue for T {}

/// A value that conditions, memos and effects react to.
///
/// The handle is `Copy` and works on any thread. It formats and serialises as its value does, so
/// a prompt can name it.
///
/// ```
/// # use smithers_core::*;
/// let attempts = create_signal(0);
/// attempts.update(|n| *n += 1);
/// assert_eq!(attempts.get(), 1);
/// ```
pub struct Signal<T> {
    pub(super) handle: Handle,
    value: PhantomData<fn() -> T>,
}

/// A signal whose fields, items and entries are tracked separately. See
/// [`create_store`](crate::create_store).
pub type Store<T> = Signal<T>;

impl<T: SignalValue> Signal<T> {
    /// A signal that no storage knows about.
    #[track_caller]
    pub(crate) fn in_memory(value: T) -> Self {
        Self::typed(Handle::new(Arc::new(value), None))
    }

    /// A copy of the value.
    #[track_caller]
    pub fn get(&self) -> T {
        self.with(T::clone)
    }

    /// A copy of the value, or `None` for an item or entry of a store that is not there.
    #[track_caller]
    pub fn try_get(&self) -> Option<T> {
        self.handle.read().value().map(|value| value.get::<T>().clone())
    }

    /// Looks at the value without copying it.
    #[track_caller]
    pub fn with<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        let handle = self.handle;
        look(handle.expect(&handle.read()).get())
    }

    /// Replaces the value. An equal value changes nothing and wakes nobody.
    #[track_caller]
    pub fn set(&self, value: T) {
        self.handle.set(Arc::new(value));
    }

    /// Changes the value, with no other write in between.
    #[track_caller]
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let handle = self.handle;
        atomically(|transaction| {
            let mut value = handle.expect(&handle.read_for_update(transaction)).get::<T>().clone();
            let result = ambient::while_busy(handle.id, || change(&mut value));
            handle.set(Arc::new(value));
            result
        })
    }

    /// A handle that only reads and one that only writes.
    pub fn split(self) -> (ReadSignal<T>, WriteSignal<T>) {
        (ReadSignal(self), WriteSignal(self))
    }

    #[doc(hidden)]
    pub fn smithers_field<F: SignalValue>(
        self,
        name: &'static str,
        get: fn(&T) -> &F,
        get_mut: fn(&mut T) -> &mut F,
        stored_as: fn() -> Option<(&'static str, Encode)>,
    ) -> Signal<F> {
        self.part(
            Segment::Field(name),
            move |whole| Some(get(whole)),
            move |whole| Some(get_mut(whole)),
            |_| stored_as().map(|(name, encode)| (json::Segment::Field(name.to_owned()), encode)),
        )
    }

    /// The signal for one part. `json_place` is given this value's encoder, and places the part.
    pub(super) fn part<P: SignalValue>(
        self,
        segment: Segment,
        get: impl Fn(&T) -> Option<&P> + Send + Sync + 'static,
        get_mut: impl Fn(&mut T) -> Option<&mut P> + Send + Sync + 'static,
        json_place: impl FnOnce(&Encode) -> Option<(json::Segment, Encode)>,
    ) -> Signal<P> {
        Signal::typed(self.handle.part(segment, |parent| {
            let lens = Lens {
                get: Box::new(move |whole| Some(get(whole.get())?)),
                get_mut: Box::new(move |whole| Some(get_mut(whole.get_mut())?)),
                same: |a, b| a.same(b),
            };
            let json_place = parent.json_place.as_ref().and_then(|whole| {
                let (step, encode) = json_place(&whole.encode)?;
                Some(JsonPlace { path: [whole.path.as_slice(), &[step]].concat(), encode })
            });
            (lens, json_place)
        }))
    }
}

impl<T> Signal<T> {
    pub(crate) fn typed(handle: Handle) -> Self {
        Self { handle, value: PhantomData }
    }
}

/// The reading half of a signal, from [`Signal::split`].
pub struct ReadSignal<T>(Signal<T>);

/// The writing half of a signal, from [`Signal::split`].
pub struct WriteSignal<T>(Signal<T>);

impl<T: SignalValue> ReadSignal<T> {
    /// See [`Signal::get`].
    #[track_caller]
    pub fn get(&self) -> T {
        self.0.get()
    }

    /// See [`Signal::with`].
    #[track_caller]
    pub fn with<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        self.0.with(look)
    }
}

impl<T: SignalValue> WriteSignal<T> {
    /// See [`Signal::set`].
    #[track_caller]
    pub fn set(&self, value: T) {
        self.0.set(value);
    }

    /// See [`Signal::update`].
    #[track_caller]
    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        self.0.update(change)
    }
}

/// `derive` would ask for `T: Copy`.
macro_rules! copy_handle {
    ($($handle:ident),*) => {$(
        impl<T> Clone for $handle<T> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<T> Copy for $handle<T> {}
    )*};
}

/// Lets a prompt name the handle.
macro_rules! shows_its_value {
    ($($handle:ident),*) => {$(
        impl<T: SignalValue + fmt::Display> fmt::Display for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.with(|value| value.fmt(f))
            }
        }

        impl<T: SignalValue + fmt::Debug> fmt::Debug for $handle<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.with(|value| value.fmt(f))
            }
        }

        impl<T: SignalValue + Serialize> Serialize for $handle<T> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.with(|value| value.serialize(serializer))
            }
        }
    )*};
}

copy_handle!(Signal, ReadSignal, WriteSignal, Memo);
shows_its_value!(Signal, ReadSignal, Memo);

/// Nothing implements this. It is there to put a better message on `signal == value`.
#[doc(hidden)]
#[diagnostic::on_unimplemented(
    message = "this needs a signal's value, not the signal",
    label = "read it first, with `.get()`"
)]
pub trait ReadItFirst {}

macro_rules! asks_to_be_read {
    ($($handle:ident),*) => {$(
        #[doc(hidden)]
        impl<T, U: ReadItFirst> PartialEq<U> for $handle<T> {
            fn eq(&self, _: &U) -> bool {
                false
            }
        }

        #[doc(hidden)]
        impl<T, U: ReadItFirst> PartialOrd<U> for $handle<T> {
            fn partial_cmp(&self, _: &U) -> Option<std::cmp::Ordering> {
                None
            }
        }
    )*};
}

asks_to_be_read!(Signal, ReadSignal, Memo);
