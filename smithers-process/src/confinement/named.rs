//! Checking the paths that a `<Sandbox>` names, so that none fails to do what it seems to.

use std::fs;
use std::path::Path;

use super::repository::Repository;
use super::{failed_at, resolve};
use crate::{Env, ProcessError};

/// Refuses a path of `hide` that cannot be hidden, and gives a notice for one that may be a mistake.
pub(super) async fn check_hidden(
    name: &Path,
    dir: &Path,
    root: &Path,
) -> Result<Option<String>, ProcessError> {
    let path = resolve(&dir.join(name));
    let mut exists = path.exists();
    let shown = name.display();
    if let Some(repository) = Repository::holding(dir, &Env::default()).await {
        if repository.lists(&path, &["--cached"]).await {
            return Err(ProcessError::Sandbox(format!(
                "`hide` cannot hide `{shown}`: git tracks it, so `git show` would read it, and \
                 `git add -A` would fail or delete it; untrack and ignore it, or hide less"
            )));
        }
        if repository.lists(&path, &["--others", "--exclude-standard"]).await {
            return Ok(Some(format!(
                "git does not ignore `{shown}`, which `hide` names, so `git add -A` can fail in \
                 the sandbox; add it to `.gitignore`"
            )));
        }
        exists |= repository.counterparts(&path, root).iter().any(|copy| copy.exists());
    }
    if exists {
        return Ok(None);
    }
    refuse_pattern("hide", name)?;
    Ok(Some(format!("`hide` finds nothing at `{}`; check its spelling", path.display())))
}

/// Makes the missing `path`, if its `name` in `writable` says that it is a folder. Only what exists
/// can be mounted, and a guess would leave a folder where a program expects a file, or the reverse.
pub(super) fn create_writable(name: &Path, path: &Path) -> Result<(), ProcessError> {
    refuse_pattern("writable", name)?;
    if !name.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(ProcessError::Sandbox(format!(
            "`writable` names `{}`, which does not exist; create it, or end its name with `/` to \
             have a folder made",
            path.display()
        )));
    }
    fs::create_dir_all(path).map_err(|cause| failed_at(path, &cause))
}

fn refuse_pattern(prop: &str, name: &Path) -> Result<(), ProcessError> {
    if name.to_string_lossy().contains(['*', '?', '[', '{']) {
        return Err(ProcessError::Sandbox(format!(
            "`{prop}` takes no patterns, and nothing is called `{}`; name each file, or their folder",
            name.display()
        )));
    }
    Ok(())
}
