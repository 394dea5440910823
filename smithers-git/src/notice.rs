//! Naming files in a notice.

use std::path::Path;

use smithers_core::engine::Step;
use smithers_report::figures::list;

use crate::limits::MAX_FILES_IN_A_NOTICE;

/// A path in quotes, with its secrets redacted.
pub(crate) fn quote_path(step: &Step, path: &Path) -> String {
    let mut name = path.to_string_lossy().into_owned();
    // Quoting could change a secret so that it is no longer found.
    step.secrets().redactor().redact(&mut name);
    format!("{name:?}")
}

/// The first few of `files`, and how many more there are.
pub(crate) fn list_some<T>(files: &[T], name: impl Fn(&T) -> String) -> String {
    list(files.iter().map(name), MAX_FILES_IN_A_NOTICE)
}
