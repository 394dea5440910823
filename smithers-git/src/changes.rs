//! The one function through which every step that may change files does its work.

use std::path::Path;

use smithers_core::engine::Step;
use tracing::Instrument;

/// Does `work`, with which `step` may change the files in `dir`.
///
/// Each attempt of an agent, a command, a commit or a merge goes through here. So does one on a
/// remote worker, whose changes are back in `dir` by the time that `work` ends. Whatever must
/// happen before and after all of them belongs in this function.
pub async fn change_files<T>(step: &Step, dir: &Path, work: impl Future<Output = T>) -> T {
    let span = tracing::debug_span!("change_files", step = step.path(), dir = %dir.display());
    work.instrument(span).await
}
