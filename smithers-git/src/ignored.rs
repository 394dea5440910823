//! Moving what will not land out of a check's way, and putting it back.
//!
//! The files wait in a folder beside the worktree, under their own paths. That folder is all the
//! record there is, so they can be put back after a kill at any point.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

use crate::causes::IgnoredFile;
use crate::commit::listing::{lines, unquote};
use crate::files::create_folder_of;
use crate::limits::MAX_IGNORED_FILES_NAMED;
use crate::repository::Repository;

/// What only a tool writes, wherever it is.
const TOOL_OUTPUT: &[&str] = &[
    ".angular",
    ".build",
    ".bundle",
    ".cache",
    ".coverage",
    ".dart_tool",
    ".eslintcache",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".next",
    ".nox",
    ".nuxt",
    ".parcel-cache",
    ".pnp.cjs",
    ".pnp.loader.mjs",
    ".pytest_cache",
    ".ruff_cache",
    ".stack-work",
    ".svelte-kit",
    ".terraform",
    ".tox",
    ".turbo",
    ".venv",
    ".yarn",
    ".zig-cache",
    "Pods",
    "__pycache__",
    "bower_components",
    "dist-newstyle",
    "node_modules",
    "zig-out",
];
const TOOL_EXTENSIONS: &[&str] = &["egg-info", "tsbuildinfo"];
/// Files with which a folder says that it is a cache, a virtual environment or a build.
const TOOL_MARKS: &[&str] = &["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];

/// Sources have these names too, so they count only at the top of the repository or of a package.
const BUILD_FOLDERS: &[&str] =
    &["_build", "build", "coverage", "deps", "dist", "out", "target", "vendor"];
const MANIFESTS: &[&str] = &[
    "CMakeLists.txt",
    "Cargo.toml",
    "Gemfile",
    "Makefile",
    "build.gradle",
    "build.gradle.kts",
    "build.sbt",
    "composer.json",
    "go.mod",
    "mix.exs",
    "package.json",
    "pom.xml",
    "pubspec.yaml",
    "pyproject.toml",
    "setup.py",
];

/// Whether the ignored `path`, in the work tree at `top`, is part of a dependency or build folder.
pub(crate) fn is_build_output(top: &Path, path: &Path) -> bool {
    path.ancestors().any(|part| {
        let (Some(name), Some(parent)) = (part.file_name(), part.parent()) else { return false };
        let is_one_of = |names: &[&str]| names.iter().any(|known| name == *known);
        let holds = |folder: &Path, files: &[&str]| {
            files.iter().any(|file| top.join(folder).join(file).exists())
        };
        is_one_of(TOOL_OUTPUT)
            || has_extension(part, TOOL_EXTENSIONS)
            || holds(part, TOOL_MARKS)
            || is_one_of(BUILD_FOLDERS) && (parent == Path::new("") || holds(parent, MANIFESTS))
            || is_one_of(&["bin", "obj"]) && is_dotnet_project(&top.join(parent))
    })
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|known| found == *known))
}

fn is_dotnet_project(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| has_extension(&entry.path(), &["csproj", "fsproj"]))
}

/// The folder beside the worktree that has this ending.
fn beside(repo: &Repository, ending: &str) -> PathBuf {
    let mut name = repo.dir.clone().into_os_string();
    name.push(ending);
    name.into()
}

fn hiding_place(repo: &Repository) -> PathBuf {
    hiding_place_of(&repo.dir)
}

pub(crate) fn hiding_place_of(worktree: &Path) -> PathBuf {
    worktree.with_added_extension("hidden")
}

/// Moves away every file and folder that is not in the index, but for those that were `provided`,
/// build output, and the folder `working_dir` itself. All are relative to the top.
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
        if provided.iter().any(|kept| path.starts_with(kept)) || is_build_output(&repo.dir, &path) {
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
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis();
    let kept = beside(repo, &format!(".replaced-{now}"));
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
