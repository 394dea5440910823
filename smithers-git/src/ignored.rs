//! Moving what will not land out of a check's way, and putting it back.
//!
//! The files wait in a folder beside the worktree, under their own paths. That folder is all the
//! record there is, so they can be put back after a kill at any point.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::build_output::is_made_by_tool;
use crate::causes::IgnoredFile;
use crate::commit::listing::{lines, unquote};
use crate::files::create_folder_of;
use crate::limits::MAX_IGNORED_FILES_NAMED;
use crate::repository::Repository;

/// The folder beside the worktree that has this ending.
fn beside(repo: &Repository, ending: &str) -> PathBuf {
    let mut name = repo.dir.clone().into_os_string();
    name.push(ending);
    name.into()
}

fn hiding_place(repo: &Repository) -> PathBuf {
    hiding_place_of(&repo.dir)
}

/// A new folder beside the worktree, for files that are to be kept.
pub(crate) fn keeping_place(repo: &Repository, label: &str) -> Result<PathBuf> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis();
    Ok(beside(repo, &format!(".{label}-{now}")))
}

pub(crate) fn hiding_place_of(worktree: &Path) -> PathBuf {
    worktree.with_added_extension("hidden")
}

/// Moves away every file and folder that is not in the index, but for those that were `provided`,
/// what tools made, and the folder `working_dir` itself. All are relative to the top.
pub(crate) async fn hide(
    repo: &Repository,
    provided: &[PathBuf],
    working_dir: &Path,
) -> Result<()> {
    let listed = lines(repo, &["ls-files", "--others", "--directory"]).await?;
    // Collecting the components drops the `/` that ends a folder's name.
    let mut paths: Vec<PathBuf> =
        listed.iter().map(|name| unquote(name).components().collect()).collect();
    while let Some(path) = paths.pop() {
        if provided.iter().any(|kept| path.starts_with(kept)) || is_made_by_tool(&repo.dir, &path) {
            continue;
        }
        let from = repo.dir.join(&path);
        let holds_what_stays =
            working_dir.starts_with(&path) || provided.iter().any(|kept| kept.starts_with(&path));
        if holds_what_stays && is_folder(&from) {
            for entry in fs::read_dir(&from)? {
                paths.push(path.join(entry?.file_name()));
            }
            continue;
        }
        let to = hiding_place(repo).join(&path);
        create_folder_of(&to)
            .and_then(|_| fs::rename(&from, &to))
            .with_context(|| format!("could not move `{}` out of the way", from.display()))?;
    }
    Ok(())
}

/// Undoes [`hide`]. If other files have taken the place of some, it gives a notice of where those are.
pub(crate) fn put_back(repo: &Repository) -> Result<Option<String>> {
    let hidden = hiding_place(repo);
    if !hidden.exists() {
        return Ok(None);
    }
    let is_empty = move_contents(&hidden, &repo.dir)
        .with_context(|| format!("could not put back the files in `{}`", hidden.display()))?;
    if is_empty {
        return Ok(None);
    }
    let kept = keeping_place(repo, "replaced")?;
    fs::rename(&hidden, &kept)?;
    Ok(Some(format!(
        "ignored files that the target or the check replaced are kept in `{}`",
        kept.display()
    )))
}

/// Moves what `to` has room for, and says whether that was everything. `from` is then gone.
fn move_contents(from: &Path, to: &Path) -> Result<bool> {
    let mut is_empty = true;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        if target.symlink_metadata().is_err() {
            fs::rename(&source, &target)?;
        } else if is_folder(&source) && is_folder(&target) {
            is_empty &= move_contents(&source, &target)?;
        } else if are_same_file(&source, &target) {
            fs::remove_file(&source)?;
        } else {
            is_empty = false;
        }
    }
    if is_empty {
        fs::remove_dir(from)?;
    }
    Ok(is_empty)
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn are_same_file(one: &Path, other: &Path) -> bool {
    one.is_file()
        && other.is_file()
        && matches!((fs::read(one), fs::read(other)), (Ok(one), Ok(other)) if one == other)
}

/// The first of the files and empty folders that are hidden now, each with the rule that ignores it.
pub(crate) async fn describe_hidden(repo: &Repository) -> Result<Vec<IgnoredFile>> {
    let hidden = hiding_place(repo);
    let mut names = Vec::new();
    if hidden.exists() {
        name_files(&hidden, Path::new(""), &mut names)?;
    }
    if names.is_empty() {
        return Ok(Vec::new());
    }
    // This command refuses literal paths, and takes none that begins with `./` for magic.
    let mut git = repo.git.clone();
    git.env = git.env.remove("GIT_LITERAL_PATHSPECS");
    let input: String = names.iter().map(|name| format!("./{name}\0")).collect();
    let args = ["check-ignore", "--verbose", "--non-matching", "--no-index", "-z", "--stdin"];
    let output = git.run_unchecked(&args, &input).await?.output;
    let mut fields = output.split('\0');
    let mut files = Vec::new();
    for path in names {
        let rule = match fields.by_ref().take(4).collect::<Vec<_>>()[..] {
            [file, line, pattern, _] if !file.is_empty() => {
                Some(format!("{file}:{line}:{pattern}"))
            }
            _ => None,
        };
        files.push(IgnoredFile { path, rule });
    }
    Ok(files)
}

fn name_files(top: &Path, folder: &Path, names: &mut Vec<String>) -> Result<()> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(top.join(folder))? {
        entries.push(folder.join(entry?.file_name()));
    }
    if entries.is_empty() && folder != Path::new("") {
        names.push(format!("{}/", folder.display()));
    }
    entries.sort();
    for path in entries {
        if names.len() >= MAX_IGNORED_FILES_NAMED {
            break;
        }
        if is_folder(&top.join(&path)) {
            name_files(top, &path, names)?;
        } else {
            names.push(path.to_string_lossy().into_owned());
        }
    }
    Ok(())
}
