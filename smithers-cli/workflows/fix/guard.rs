//! Which files make up the check.
//!
//! Tests are protected outright. Other files, such as a manifest or a source file with tests in it,
//! may hold both the bug and a part of the check, so a change to one is audited.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use smithers::agents::Patterns;
use smithers::agents::git::{ChangeKind, Changes, DIFF_CUT_SHORT};
use smithers::db::work_tree_of;
use smithers::prelude::use_dir;

/// Tests, their data, and files that only configure them.
const TESTS: &[&str] = &[
    "__snapshots__/",
    "__tests__/",
    "e2e/",
    "spec/",
    "test/",
    "testdata/",
    "tests/",
    "*.Tests/",
    "Tests/",
    "*.snap",
    "*.spec.*",
    "*.test.*",
    "*Test.java",
    "*Test.kt",
    "*Test.php",
    "*_spec.rb",
    "*_test.*",
    "test.*",
    "test_*",
    "tests.*",
    ".mocharc*",
    ".rspec",
    "conftest.py",
    "jest.config.*",
    "nextest.toml",
    "phpunit.xml*",
    "playwright.config.*",
    "pytest.ini",
    "tox.ini",
    "vitest.config.*",
];

/// A file with one of these in its path may be a test, or decide how the check runs.
const SUSPECT_PATHS: &[&str] = &[
    "test",
    "spec",
    "config",
    "lint",
    "clippy",
    "makefile",
    "justfile",
    "rakefile",
    "gradle",
    "cmakelists",
    "package.json",
    "deno.json",
    "pom.xml",
    "mix.exs",
    "build.rs",
    "setup.py",
    "sitecustomize",
    ".toml",
    ".cfg",
    ".ini",
    ".mk",
    "/.",
];

/// Text that marks tests inside a source file, or turns a checker off.
const SUSPECT_TEXT: &[&str] = &[
    "#[test",
    "::test]",
    "cfg(test)",
    "/// ```",
    "//! ```",
    ">>> ",
    "def test",
    "unittest",
    "pytest",
    "import.meta.vitest",
    "test \"",
];
const SUPPRESSIONS: &[&str] =
    &["allow(", "noqa", "type: ignore", "@ts-", "eslint-disable", "nolint", "exit(0)", "exit 0"];

/// The patterns of the files that the agent must leave alone. Those that it has `added` are its own.
pub fn protected(check: &str, added: &BTreeSet<String>) -> Vec<String> {
    let mut patterns: Vec<_> = TESTS.iter().map(ToString::to_string).collect();
    // Any other script may be the program under test.
    for script in scripts_in(check).filter(|it| it.contains("test") || it.contains("check")) {
        patterns.push(Patterns::literal(script));
    }
    patterns.extend(added.iter().map(|path| format!("!{}", Patterns::literal(path))));
    patterns
}

/// The files that a step added, relative to its directory.
pub fn added_files(changes: &Changes) -> Vec<String> {
    let (top, dir) = (top(), real_dir());
    let mut added = Vec::new();
    for file in changes.files.iter().filter(|file| file.kind == ChangeKind::Added) {
        if let Ok(path) = top.join(&file.path).strip_prefix(&dir) {
            added.push(path.display().to_string());
        }
    }
    added
}

/// Whether `diff` touches anything but plain code. In doubt, it does.
pub fn could_weaken(check: &str, diff: &str) -> bool {
    let holds = |text: &str, parts: &[&str]| parts.iter().any(|part| text.contains(part));
    diff.lines().any(|line| {
        if line.starts_with("diff --git ") {
            let Some(path) = changed_path(line) else { return true };
            let Ok(content) = fs::read(top().join(path)) else { return true };
            holds(&format!("/{}", path.to_lowercase()), SUSPECT_PATHS)
                || holds(&String::from_utf8_lossy(&content), SUSPECT_TEXT)
                || scripts_in(check).any(|script| path.ends_with(script))
        } else if line.starts_with('-') {
            holds(line, SUSPECT_TEXT) || line.contains("assert")
        } else if line.starts_with('+') {
            holds(line, SUPPRESSIONS)
        } else {
            line == DIFF_CUT_SHORT
        }
    })
}

/// The file that `line` of a diff begins, unless git had to quote its name.
fn changed_path(line: &str) -> Option<&str> {
    let names = line.strip_prefix("diff --git a/")?;
    // Both names are the same, and either may hold ` b/`.
    let (old, new) = names.split_at_checked(names.len().checked_sub(" b/".len())? / 2)?;
    new.strip_prefix(" b/").filter(|new| *new == old)
}

/// The words of `check` that look like scripts of the project.
fn scripts_in(check: &str) -> impl Iterator<Item = &str> {
    let is_script = |word: &&str| {
        let extension = Path::new(word).extension().and_then(|extension| extension.to_str());
        matches!(extension, Some("sh" | "py" | "js" | "mjs" | "ts" | "rb" | "pl"))
            || (word.contains('/') && use_dir().join(word).is_file())
    };
    let words = check.split([' ', '\n', ';', '&', '|', '\'', '"']);
    words.filter(is_script).map(|word| word.trim_start_matches("./"))
}

/// The folder that the paths of changes are relative to.
pub fn top() -> PathBuf {
    work_tree_of(&use_dir()).unwrap_or_else(real_dir)
}

/// The workflow's directory without links, as `top` is.
fn real_dir() -> PathBuf {
    use_dir().canonicalize().unwrap_or_else(|_| use_dir())
}
