//! What a step that runs processes takes from its run: a directory, secrets, a sandbox and
//! supervision.
//!
//! This joins the engine to `smithers-process`, for the steps of both git and agents.

// The macros name the crate as users know it.
extern crate smithers_core as smithers;

mod dir;
mod facts;
mod sandbox;
mod secrets;

use std::path::PathBuf;

use smithers_process::Secrets;

pub use self::dir::{provide_dir, step_dir, use_dir};
pub use self::sandbox::{Paths, Sandbox};
pub use self::secrets::{
    mark_secret, mark_secret_variable, recall_secrets, supervision, supervision_with_env,
    withhold_variable,
};

/// What every step of a run starts from. The runner provides it as context.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct RunDefaults {
    /// The directory of all steps, if it is not the current one.
    pub dir: Option<PathBuf>,
    pub secrets: Secrets,
}

impl Default for RunDefaults {
    fn default() -> Self {
        Self { dir: None, secrets: Secrets::from_env() }
    }
}
