//! Telling dependency and build folders from what a step wrote.

use std::fs;
use std::path::Path;

/// Names that a tool has coined, and that nothing else is given.
const TOOL_NAMES: &[&str] = &[
    ".angular",
    ".dart_tool",
    ".eslintcache",
    ".gradle",
    ".hypothesis",
    ".mypy_cache",
    ".nox",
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
    ".zig-cache",
    "__pycache__",
    "bower_components",
    "dist-newstyle",
    "zig-out",
];
const TOOL_EXTENSIONS: &[&str] = &["egg-info", "tsbuildinfo"];
/// Files with which a folder of any name says that it is a cache, a virtual environment or a build.
const TOOL_MARKS: &[&str] = &["CACHEDIR.TAG", "CMakeCache.txt", "pyvenv.cfg"];
/// Names that are a tool's if its mark is there too. A mark is relative to the parent folder.
const MARKED_NAMES: &[(&str, &str)] = &[
    (".build", "Package.swift"),
    (".bundle", "Gemfile"),
    (".coverage", "pyproject.toml"),
    (".next", "package.json"),
    (".nuxt", "package.json"),
    (".yarn", "yarn.lock"),
    ("Pods", "Podfile"),
    ("_build", "dune-project"),
    ("_build", "mix.exs"),
    ("deps", "mix.lock"),
    ("node_modules", "package.json"),
    ("obj", "obj/project.assets.json"),
    ("target", "target/maven-status"),
    ("vendor", "vendor/composer/installed.json"),
    ("vendor", "vendor/modules.txt"),
];

/// Names that are most likely a tool's, wherever they are.
const LIKELY_NAMES: &[&str] = &[
    ".build",
    ".bundle",
    ".cache",
    ".coverage",
    ".next",
    ".nuxt",
    ".venv",
    ".yarn",
    "Pods",
    "node_modules",
];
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

/// Whether the ignored `path`, in the work tree at `top`, is part of what a tool is known to have
/// made, and would make again. A check may rely on that, and it may be deleted.
pub(crate) fn is_made_by_tool(top: &Path, path: &Path) -> bool {
    path.ancestors().any(|part| {
        let (Some(name), Some(parent)) = (part.file_name(), part.parent()) else { return false };
        let is_marked =
            |(known, mark): &(&str, &str)| name == *known && holds(&top.join(parent), &[mark]);
        TOOL_NAMES.iter().any(|known| name == *known)
            || has_extension(part, TOOL_EXTENSIONS)
            || holds(&top.join(part), TOOL_MARKS)
            || MARKED_NAMES.iter().any(is_marked)
    })
}

/// Whether it is that, or is named like a dependency or build folder. A step may have filled such a
/// folder with its work.
pub(crate) fn is_build_output(top: &Path, path: &Path) -> bool {
    let is_named_so = |part: &Path| {
        let (Some(name), Some(parent)) = (part.file_name(), part.parent()) else { return false };
        let is_one_of = |names: &[&str]| names.iter().any(|known| name == *known);
        let is_in_package = || parent == Path::new("") || holds(&top.join(parent), MANIFESTS);
        is_one_of(LIKELY_NAMES)
            || is_one_of(BUILD_FOLDERS) && is_in_package()
            || is_one_of(&["bin", "obj"]) && is_dotnet_project(&top.join(parent))
    };
    path.ancestors().any(is_named_so) || is_made_by_tool(top, path)
}

fn holds(folder: &Path, files: &[&str]) -> bool {
    files.iter().any(|file| folder.join(file).exists())
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|known| found == *known))
}

fn is_dotnet_project(folder: &Path) -> bool {
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.any(|entry| has_extension(&entry.path(), &["csproj", "fsproj"]))
}
