//! A limit on how many processes run at once, so that file descriptors do not run out.
//!
//! Descriptors belong to this whole program, so all of its runs share the limit.

use std::sync::LazyLock;

use parking_lot::Mutex;
use rustix::process::{Resource, getrlimit};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Three standard streams, the watchdog's pipe, and a handle each on the process and its watchdog.
const DESCRIPTORS_PER_PROCESS: u64 = 6;
/// The fewest descriptors that are left to the database, the runtime and the workflow's own code.
const MIN_RESERVE: u64 = 64;

static CAPACITY: LazyLock<usize> = LazyLock::new(capacity);
static PERMITS: LazyLock<Semaphore> = LazyLock::new(|| Semaphore::new(*CAPACITY));
static NUMBERS: Mutex<Numbers> = Mutex::new(Numbers { free: Vec::new(), issued: 0 });

struct Numbers {
    free: Vec<u64>,
    issued: u64,
}

/// The right to run one process, until it is dropped.
pub(crate) struct Slot {
    /// A small number that no other slot has at the same time.
    pub number: u64,
    _permit: SemaphorePermit<'static>,
}

impl Slot {
    /// Waits for a free one. Those who wait are served in order.
    ///
    /// A confined process takes the room of two, as its sandbox holds files open.
    pub async fn take(is_confined: bool) -> Self {
        let count = if is_confined && *CAPACITY > 1 { 2 } else { 1 };
        let permit = PERMITS.acquire_many(count).await.expect("the semaphore is never closed");
        let mut numbers = NUMBERS.lock();
        let number = match numbers.free.pop() {
            Some(number) => number,
            None => {
                numbers.issued += 1;
                numbers.issued - 1
            }
        };
        Self { number, _permit: permit }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        NUMBERS.lock().free.push(self.number);
    }
}

fn capacity() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let reserve = (limit / 4).max(MIN_RESERVE);
    let slots = limit.saturating_sub(reserve) / DESCRIPTORS_PER_PROCESS;
    usize::try_from(slots).unwrap_or(usize::MAX).clamp(1, Semaphore::MAX_PERMITS)
}
