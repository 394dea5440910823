//! The directory that steps run in.

use std::path::PathBuf;

use smithers_core::{provide_context, use_context};

use crate::RunDefaults;

#[derive(Clone)]
struct Dir(PathBuf);

/// The directory that steps here run in: the nearest [`provide_dir`], or else the run's.
pub fn use_dir() -> PathBuf {
    if let Some(Dir(dir)) = use_context() {
        return dir;
    }
    // If the current directory is gone, the step that needs it says so.
    let current = std::env::current_dir().unwrap_or_else(|_| ".".into());
    match use_context::<RunDefaults>() {
        Some(RunDefaults { dir: Some(dir), .. }) => current.join(dir),
        _ => current,
    }
}

/// Makes `dir` the directory of every step in this component and below. It may be relative to
/// [`use_dir`].
#[track_caller]
pub fn provide_dir(dir: impl Into<PathBuf>) {
    provide_context(Dir(use_dir().join(dir.into())));
}

/// The directory of a step with this `dir` prop.
#[doc(hidden)]
pub fn step_dir(prop: Option<&PathBuf>) -> PathBuf {
    match prop {
        Some(dir) => use_dir().join(dir),
        None => use_dir(),
    }
}
