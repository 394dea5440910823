//! The wall clock that a run goes by.

use std::sync::Arc;
use std::time::Duration;

use smithers_db::Millis;

/// Tells the time, for deadlines and for the times of a run's rows. Running time is measured apart,
/// on tokio's monotonic clock.
#[derive(Clone)]
pub(crate) struct Clock(Arc<dyn Fn() -> Millis + Send + Sync>);

impl Default for Clock {
    fn default() -> Self {
        Self::new(smithers_db::engine::now)
    }
}

impl Clock {
    pub fn new(now: impl Fn() -> Millis + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn now(&self) -> Millis {
        (self.0)()
    }

    /// The time at which `duration` will have passed.
    pub fn after(&self, duration: Duration) -> Millis {
        let length = Millis::try_from(duration.as_millis()).unwrap_or(Millis::MAX);
        self.now().saturating_add(length)
    }
}
