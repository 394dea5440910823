//! Running users' code: its panics become failures, and a condition or a prop may only read.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use smithers_db::Seq;

use crate::failure::Halt;
use crate::reactive;
use crate::reactive::{Reads, Transaction};

/// Polls `future`, turning a panic into a failure.
pub(super) fn poll_catching<T>(
    future: Pin<&mut (impl Future<Output = Result<T, Halt>> + ?Sized)>,
    cx: &mut Context<'_>,
) -> Poll<Result<T, Halt>> {
    match reactive::catch(|| future.poll(cx)) {
        Ok(poll) => poll,
        Err(panic) => Poll::Ready(Err(panic.into())),
    }
}

/// Runs `work`, turning a panic into a failure.
pub(crate) async fn catching<T>(work: impl Future<Output = Result<T, Halt>>) -> Result<T, Halt> {
    let mut work = pin!(work);
    poll_fn(|cx| poll_catching(work.as_mut(), cx)).await
}

/// Evaluates a condition or props against the state at the moment `past`, or else as it is now.
/// Gives the signals that were read too.
pub(crate) fn read<T>(
    past: Option<Seq>,
    evaluate: impl FnOnce() -> Result<T, Halt>,
) -> (Result<T, Halt>, Reads) {
    let (result, reads) = reactive::track(|| {
        reactive::read_only("a condition or a prop", || {
            reactive::catch(|| match past {
                Some(_) => Transaction::new(past).enter(evaluate),
                None => evaluate(),
            })?
        })
    });
    // A loop that looks for work in its regions wants to know what they all read.
    reads.pass_on();
    (result, reads)
}
