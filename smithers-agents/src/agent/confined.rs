//! What the vendors' CLIs share below a `<Sandbox>`.

use std::fs;
use std::path::PathBuf;

use super::Failure;
use crate::process::Supervision;

/// Fails, before anything is spent, if the CLI could not confine its shell.
pub(crate) async fn check_nesting(supervision: &Supervision) -> Result<(), Failure> {
    let Some(confinement) = &supervision.confinement else { return Ok(()) };
    confinement.check_nesting().await.map_err(|error| Failure::settings(error.to_string()))
}

/// Makes a CLI's own folder, as it could not do in the sandbox, and gives its path without links.
pub(crate) fn make_own_dir(agent: &str, dir: Option<PathBuf>) -> Result<PathBuf, Failure> {
    let Some(dir) = dir else {
        let message = format!("{agent} needs HOME in a `<Sandbox>`; set it in `env`");
        return Err(Failure::settings(message));
    };
    let made = fs::create_dir_all(&dir).and_then(|()| dir.canonicalize());
    made.map_err(|error| Failure::settings(format!("could not make `{}`: {error}", dir.display())))
}
