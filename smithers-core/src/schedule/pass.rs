//! One evaluation of a `for`'s iterable, and the futures of the items that came from it.
//!
//! Items may borrow from temporaries inside the future that evaluated the iterable, so their
//! futures cannot leave it. That future keeps them and polls them on request, and the scheduler
//! holds a stand-in for each. The iterable is thus evaluated once however many items it has.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use serde_json::Value;

use super::List;
use super::element::advance;
use super::lifecycle::poll_catching;
use crate::{Halt, Running};

/// More than any real `for` has, and few enough to refuse an endless one before memory runs out.
const MAX_ITEMS: usize = 1_000_000;

/// Moves a value into a block that borrows everything else, even if the value is `Copy`.
pub struct Own<T>(pub T);

impl<T> Own<T> {
    pub fn take(self) -> T {
        self.0
    }
}

/// The inside end of a pass.
pub struct Pass(Arc<Mutex<Exchange>>);

#[derive(Default)]
struct Exchange {
    keys: Vec<Arc<str>>,
    request: Option<Request>,
    result: Option<Result<Value, Halt>>,
}

enum Request {
    Mount(usize, List),
    Poll(usize),
    Drop(usize),
    /// No more items will start.
    Retire,
}

type Mount<'b> = Box<dyn FnMut(usize, List) -> Option<Running<'b>> + Send + 'b>;

impl Pass {
    pub fn serve<'b, I: Send + 'b>(
        self,
        iterable: impl IntoIterator<Item = I>,
        key: impl Fn(&I) -> Result<String, Halt>,
        body: impl Fn(Own<I>, List) -> Running<'b> + Send + 'b,
    ) -> Result<Running<'b>, Halt> {
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        let mut iterable = iterable.into_iter();
        while let Some(item) = iterable.next() {
            if items.len().saturating_add(iterable.size_hint().0) >= MAX_ITEMS {
                return Err(Halt::fail(format!(
                    "this `for` has more than {MAX_ITEMS} items, and lists them all before any \
                     runs; repeat work with `<Ralph>`, or make each item a batch"
                )));
            }
            keys.push(key(&item)?.into());
            items.push(Some(item));
        }
        self.0.lock().keys = keys;
        let mount = move |index: usize, list| Some(body(Own(items[index].take()?), list));
        Ok(self.answer(Box::new(mount)))
    }

    fn answer<'b>(self, mount: Mount<'b>) -> Running<'b> {
        let mut mount = Some(mount);
        let mut items = HashMap::<usize, Running<'b>>::new();
        Box::pin(poll_fn(move |cx| {
            let request = self.0.lock().request.take();
            match request {
                Some(Request::Mount(index, list)) => {
                    let item = mount.as_mut().and_then(|mount| mount(index, list));
                    items.extend(item.map(|item| (index, item)));
                }
                Some(Request::Poll(index)) => {
                    // A panic must not unwind through this future, which holds the other items.
                    let poll = items.get_mut(&index).map(|item| poll_catching(item.as_mut(), cx));
                    if let Some(Poll::Ready(result)) = poll {
                        items.remove(&index);
                        self.0.lock().result = Some(result);
                    }
                }
                Some(Request::Drop(index)) => drop(items.remove(&index)),
                Some(Request::Retire) => mount = None,
                None => {}
            }
            Poll::Pending
        }))
    }
}

struct Shared<'a> {
    future: Mutex<Running<'a>>,
    exchange: Arc<Mutex<Exchange>>,
}

impl Shared<'_> {
    fn ask(&self, request: Request, waker: &Waker) -> Option<Result<Value, Halt>> {
        self.exchange.lock().request = Some(request);
        _ = self.future.lock().as_mut().poll(&mut Context::from_waker(waker));
        self.exchange.lock().result.take()
    }
}

/// The outside end of a pass. Items that it has handed out keep the pass alive.
pub(super) struct Lender<'a> {
    pub keys: Vec<Arc<str>>,
    shared: Arc<Shared<'a>>,
}

impl<'a> Lender<'a> {
    pub fn new(evaluate: &dyn Fn(Pass) -> Running<'a>) -> Result<Self, Halt> {
        let exchange = Arc::<Mutex<Exchange>>::default();
        let future = advance(evaluate(Pass(Arc::clone(&exchange))))?.expect("a pass never ends");
        let keys = std::mem::take(&mut exchange.lock().keys);
        Ok(Self { keys, shared: Arc::new(Shared { future: Mutex::new(future), exchange }) })
    }

    pub fn item(&self, index: usize, list: List) -> Running<'a> {
        self.shared.ask(Request::Mount(index, list), Waker::noop());
        Box::pin(StandIn { shared: Arc::clone(&self.shared), index, ended: false })
    }
}

impl Drop for Lender<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.shared.ask(Request::Retire, Waker::noop());
        }
    }
}

struct StandIn<'a> {
    shared: Arc<Shared<'a>>,
    index: usize,
    ended: bool,
}

impl Future for StandIn<'_> {
    type Output = Result<Value, Halt>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = self.shared.ask(Request::Poll(self.index), cx.waker());
        self.ended = result.is_some();
        result.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for StandIn<'_> {
    fn drop(&mut self) {
        if !self.ended && !std::thread::panicking() {
            self.shared.ask(Request::Drop(self.index), Waker::noop());
        }
    }
}
