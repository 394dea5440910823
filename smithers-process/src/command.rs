//! Turning a [`Process`] into a command that the system can start.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use crate::Secrets;
use crate::group::SYSTEM_PATH;
use crate::{Process, ProcessError};

pub(crate) fn command(process: &Process, secrets: &Secrets) -> Result<Command, ProcessError> {
    let dir = process.dir.as_deref().unwrap_or(Path::new("."));
    let dir = std::path::absolute(dir)
        .ok()
        .filter(|dir| dir.is_dir())
        .ok_or_else(|| ProcessError::NoDirectory(dir.into()))?;
    let mut command = Command::new(
        locate(process, &dir).ok_or_else(|| ProcessError::NotFound(process.program.clone()))?,
    );
    for variable in secrets
        .withheld_variables()
        .filter(|&name| !process.credentials.iter().any(|own| own == name))
    {
        command.env_remove(variable);
    }
    process.env.apply(&mut command);
    if process.dir.is_some() {
        command.env("PWD", &dir).current_dir(&dir);
    }
    command.args(&process.args).stdin(if process.stdin.is_empty() {
        Stdio::null()
    } else {
        Stdio::piped()
    });
    Ok(command)
}

/// Given a bare name and a changed `PATH`, the standard library would fork this whole process to search for it.
fn locate(process: &Process, dir: &Path) -> Option<PathBuf> {
    if process.program.contains('/') {
        return Some(dir.join(&process.program)).filter(|path| path.exists());
    }
    let path = process.env.get("PATH").unwrap_or_else(|| SYSTEM_PATH.to_owned());
    std::env::split_paths(&path).map(|folder| dir.join(folder).join(&process.program)).find(
        |path| {
            path.metadata()
                .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        },
    )
}
