//! One evaluation of a `for`'s iterable, and the futures of the items that came from it.
//!
//! In `for name in names.get().iter() { … }` each item borrows from a temporary. That lives inside
//! the future that evaluated the iterable, so the items' futures cannot leave it. That future ends
//! in an [`ItemServer`], which keeps them and polls them on request. The scheduler holds the
//! [`ItemClient`], and for each started item an [`ItemFuture`] that makes those requests.

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use serde_json::Value;

use crate::failure::Halt;
use crate::key::Key;
use crate::reactive;
use crate::schedule::child::advance;
use crate::schedule::evaluate::poll_catching;
use crate::schedule::flow::NodeFuture;
use crate::schedule::list::List;

/// More than any real `for` has, and few enough to refuse an endless one before memory runs out.
const MAX_ITEMS: usize = 1_000_000;

/// Moves a value into a block that borrows everything else, even if the value is `Copy`.
pub struct ForceMove<T>(pub T);

impl<T> ForceMove<T> {
    pub fn take(self) -> T {
        self.0
    }
}

/// The end inside the future that evaluated the iterable.
pub struct ItemServer(Arc<Mutex<Exchange>>);

/// Where the client leaves a request before it polls the server, and finds the answer after.
#[derive(Default)]
struct Exchange {
    keys: Vec<Arc<str>>,
    /// With `after`, the keys that each item needs.
    needs: Vec<Vec<Arc<str>>>,
    has_own_keys: bool,
    /// Whether to take each item's fingerprint before it starts.
    wants_fingerprints: bool,
    fingerprints: HashMap<usize, i64>,
    /// The index of the item that was last made from its key.
    rebuilt: Option<usize>,
    request: Option<Request>,
    result: Option<Result<Value, Halt>>,
}

enum Request {
    Start(usize, List),
    Fingerprint(usize),
    Rebuild(String),
    Poll(usize),
    Drop(usize),
    /// No more items will start.
    Retire,
}

/// How an item that is its own key becomes that key, and comes back from it.
pub struct OwnKey<I> {
    key: fn(&I) -> String,
    rebuild: fn(&str) -> Option<Box<I>>,
}

pub fn own_key<I: Key>() -> OwnKey<I> {
    OwnKey { key: I::key, rebuild: I::from_key }
}

/// What an item's `after` gives, as text.
pub fn keys_of<K: Key>(needs: impl Iterator<Item = K>) -> Vec<Arc<str>> {
    needs.map(|need| need.key().into()).collect()
}

/// The items that have not been started, without their type.
trait Unstarted<'b>: Send {
    fn start(&mut self, index: usize, list: List) -> Option<NodeFuture<'b>>;
    /// `None` if there is no need of one, or the item is gone.
    fn fingerprint(&self, index: usize) -> Option<i64>;
    fn rebuild(&mut self, key: &str) -> Option<usize>;
}

enum Identity<I> {
    Own(OwnKey<I>),
    Keyed { fingerprint: fn(&I) -> i64 },
}

struct Listed<I, Body> {
    items: Vec<Option<I>>,
    identity: Identity<I>,
    body: Body,
}

impl<'b, I: Send, Body: Fn(ForceMove<I>, List) -> NodeFuture<'b> + Send> Unstarted<'b>
    for Listed<I, Body>
{
    fn start(&mut self, index: usize, list: List) -> Option<NodeFuture<'b>> {
        Some((self.body)(ForceMove(self.items[index].take()?), list))
    }

    fn fingerprint(&self, index: usize) -> Option<i64> {
        let Identity::Keyed { fingerprint } = self.identity else { return None };
        let item = self.items[index].as_ref()?;
        Some(unless_it_reads_signals(&|| fingerprint(item)))
    }

    fn rebuild(&mut self, key: &str) -> Option<usize> {
        let Identity::Own(own) = &self.identity else { return None };
        self.items.push(Some(*(own.rebuild)(key)?));
        Some(self.items.len() - 1)
    }
}

/// An item that holds a signal shows that signal's value, which is free to change.
fn unless_it_reads_signals(fingerprint: &dyn Fn() -> i64) -> i64 {
    match reactive::track(|| reactive::catch(fingerprint)) {
        (Ok(fingerprint), reads) if reads.is_empty() => fingerprint,
        _ => 0,
    }
}

impl ItemServer {
    /// For items that are their own key.
    pub fn serve<'b, I: Send + 'b>(
        self,
        iterable: impl IntoIterator<Item = I>,
        own: OwnKey<I>,
        body: impl Fn(ForceMove<I>, List) -> NodeFuture<'b> + Send + 'b,
    ) -> Result<NodeFuture<'b>, Halt> {
        let items = self.list(iterable, |item| Ok((own.key)(item)))?;
        self.0.lock().has_own_keys = true;
        Ok(self.answer(Box::new(Listed { items, identity: Identity::Own(own), body })))
    }

    /// For `for … key …`.
    pub fn serve_keyed<'b, I: Send + 'b>(
        self,
        iterable: impl IntoIterator<Item = I>,
        key: impl Fn(&I) -> Result<String, Halt>,
        fingerprint: fn(&I) -> i64,
        body: impl Fn(ForceMove<I>, List) -> NodeFuture<'b> + Send + 'b,
    ) -> Result<NodeFuture<'b>, Halt> {
        let items = self.list(iterable, key)?;
        let identity = Identity::Keyed { fingerprint };
        Ok(self.answer(Box::new(Listed { items, identity, body })))
    }

    /// For `for … key … after …`.
    pub fn serve_graph<'b, I: Send + 'b>(
        self,
        iterable: impl IntoIterator<Item = I>,
        key: impl Fn(&I) -> Result<String, Halt>,
        fingerprint: fn(&I) -> i64,
        needs: impl Fn(&I) -> Result<Vec<Arc<str>>, Halt>,
        body: impl Fn(ForceMove<I>, List) -> NodeFuture<'b> + Send + 'b,
    ) -> Result<NodeFuture<'b>, Halt> {
        let items = self.list(iterable, key)?;
        let needs = items.iter().flatten().map(needs).collect::<Result<_, _>>()?;
        self.0.lock().needs = needs;
        let identity = Identity::Keyed { fingerprint };
        Ok(self.answer(Box::new(Listed { items, identity, body })))
    }

    /// Hands the keys to the scheduler, and gives the items.
    fn list<I>(
        &self,
        iterable: impl IntoIterator<Item = I>,
        key: impl Fn(&I) -> Result<String, Halt>,
    ) -> Result<Vec<Option<I>>, Halt> {
        let mut keys = Vec::new();
        let mut items = Vec::new();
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
        Ok(items)
    }

    fn take_fingerprint(&self, unstarted: &dyn Unstarted<'_>, index: usize) {
        let exchange = self.0.lock();
        let is_wanted = exchange.wants_fingerprints && !exchange.fingerprints.contains_key(&index);
        drop(exchange);
        if is_wanted && let Some(fingerprint) = unstarted.fingerprint(index) {
            self.0.lock().fingerprints.insert(index, fingerprint);
        }
    }

    fn answer<'b>(self, unstarted: Box<dyn Unstarted<'b> + 'b>) -> NodeFuture<'b> {
        let mut unstarted = Some(unstarted);
        let mut items = HashMap::<usize, NodeFuture<'b>>::new();
        Box::pin(poll_fn(move |cx| {
            let request = self.0.lock().request.take();
            match request {
                Some(Request::Start(index, list)) => {
                    if let Some(unstarted) = &mut unstarted {
                        self.take_fingerprint(&**unstarted, index);
                        items.extend(unstarted.start(index, list).map(|item| (index, item)));
                    }
                }
                Some(Request::Fingerprint(index)) => {
                    if let Some(unstarted) = &unstarted {
                        self.take_fingerprint(&**unstarted, index);
                    }
                }
                Some(Request::Rebuild(key)) => {
                    let index = unstarted.as_mut().and_then(|unstarted| unstarted.rebuild(&key));
                    self.0.lock().rebuilt = index;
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
                Some(Request::Retire) => unstarted = None,
                None => {}
            }
            Poll::Pending
        }))
    }
}

struct Shared<'a> {
    future: Mutex<NodeFuture<'a>>,
    exchange: Arc<Mutex<Exchange>>,
}

impl Shared<'_> {
    fn ask(&self, request: Request, waker: &Waker) -> Option<Result<Value, Halt>> {
        self.exchange.lock().request = Some(request);
        _ = self.future.lock().as_mut().poll(&mut Context::from_waker(waker));
        self.exchange.lock().result.take()
    }
}

/// The scheduler's end. Items that it has handed out keep the server's future alive.
pub(super) struct ItemClient<'a> {
    pub keys: Vec<Arc<str>>,
    shared: Arc<Shared<'a>>,
}

impl<'a> ItemClient<'a> {
    pub fn new(
        evaluate: &dyn Fn(ItemServer) -> NodeFuture<'a>,
        wants_fingerprints: bool,
    ) -> Result<Self, Halt> {
        let exchange = Arc::new(Mutex::new(Exchange { wants_fingerprints, ..Exchange::default() }));
        let future =
            advance(evaluate(ItemServer(Arc::clone(&exchange))))?.expect("a server never ends");
        let keys = std::mem::take(&mut exchange.lock().keys);
        Ok(Self { keys, shared: Arc::new(Shared { future: Mutex::new(future), exchange }) })
    }

    /// Whether the items are their own keys, so that two may have the same.
    pub fn has_own_keys(&self) -> bool {
        self.shared.exchange.lock().has_own_keys
    }

    /// The keys that each item's `after` names.
    pub fn take_needs(&self) -> Vec<Vec<Arc<str>>> {
        std::mem::take(&mut self.shared.exchange.lock().needs)
    }

    /// 0 if the item has none.
    pub fn fingerprint(&self, index: usize) -> i64 {
        if self.has_own_keys() {
            return 0;
        }
        self.shared.ask(Request::Fingerprint(index), Waker::noop());
        self.shared.exchange.lock().fingerprints.get(&index).copied().unwrap_or(0)
    }

    /// Adds an item that is made from its own key, and gives its index.
    pub fn rebuild(&self, key: &str) -> Option<usize> {
        self.shared.ask(Request::Rebuild(key.to_owned()), Waker::noop());
        self.shared.exchange.lock().rebuilt.take()
    }

    pub fn item(&self, index: usize, list: List) -> NodeFuture<'a> {
        self.shared.ask(Request::Start(index, list), Waker::noop());
        Box::pin(ItemFuture { shared: Arc::clone(&self.shared), index, has_ended: false })
    }
}

impl Drop for ItemClient<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.shared.ask(Request::Retire, Waker::noop());
        }
    }
}

struct ItemFuture<'a> {
    shared: Arc<Shared<'a>>,
    index: usize,
    has_ended: bool,
}

impl Future for ItemFuture<'_> {
    type Output = Result<Value, Halt>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let result = self.shared.ask(Request::Poll(self.index), cx.waker());
        self.has_ended = result.is_some();
        result.map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for ItemFuture<'_> {
    fn drop(&mut self) {
        if !self.has_ended && !std::thread::panicking() {
            self.shared.ask(Request::Drop(self.index), Waker::noop());
        }
    }
}
