//! Library code makes its child processes in one place, where all of them can be wrapped.

use std::fs;
use std::path::{Path, PathBuf};

/// The `smithers` program replaces itself with a workflow, and the other crate is for tests.
const NOT_LIBRARIES: [&str; 2] = ["smithers-cli", "smithers-testkit"];

fn rust_files(folder: &Path, found: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            rust_files(&path, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push(path);
        }
    }
}

/// Whether `source` makes a `Command` of the standard library's or Tokio's. Other types have that
/// name too, so it must also be reached through a module called `process`.
fn makes_a_command(source: &str) -> bool {
    let lines = source.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code: String = lines.collect();
    let names_the_type = code.split("process::").skip(1).any(|rest| {
        let path = rest.split([';', '(']).next().unwrap_or_default();
        path.starts_with('*') || path.split(|c: char| !c.is_alphanumeric()).any(|w| w == "Command")
    });
    names_the_type && (code.contains("Command::new") || code.contains("Command as "))
}

#[test]
fn only_one_file_makes_the_command_of_a_child_process() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut files = Vec::new();
    rust_files(&root.join("src"), &mut files);
    for entry in fs::read_dir(root).unwrap() {
        let name = entry.unwrap().file_name().to_string_lossy().into_owned();
        if name.starts_with("smithers-") && !NOT_LIBRARIES.contains(&name.as_str()) {
            rust_files(&root.join(name).join("src"), &mut files);
        }
    }
    files.retain(|file| makes_a_command(&fs::read_to_string(file).unwrap()));
    assert_eq!(files, [root.join("smithers-process/src/command.rs")], "use `Process` instead");
}

#[test]
fn the_search_sees_each_way_to_name_a_command() {
    assert!(makes_a_command("std::process::Command::new(git).spawn()"));
    assert!(makes_a_command("use tokio::process::{\n Child,\n Command,\n}; Command::new(git)"));
    assert!(makes_a_command("use std::process::*; Command::new(git)"));
    assert!(makes_a_command("use std::process::Command as Other; Other::new(git)"));
    assert!(!makes_a_command("use std::process::ExitCode; clap::Command::new(name)"));
}
