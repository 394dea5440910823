//! Lists of files to and from the user's git. Names travel in git's quoting, as they may be any bytes.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use smithers_checkpoints::Entry;

use crate::command::Git;

pub(crate) type Files = BTreeMap<PathBuf, Entry>;

/// The lines of a command that prints a path on each.
pub(crate) async fn lines(git: &Git, args: &[&str]) -> Result<Vec<String>> {
    let output = git.run(&[&["-c", "core.quotePath=true"], args].concat()).await?;
    Ok(output.lines().map(str::to_owned).collect())
}

/// The files of a commit, in the user's repository.
pub(crate) async fn files_of(git: &Git, commit: Option<&str>) -> Result<Files> {
    let Some(commit) = commit else { return Ok(Files::new()) };
    parse(lines(git, &["ls-tree", "-r", commit]).await?, 2)
}

/// The files of the index.
pub(super) async fn staged_files(git: &Git) -> Result<Files> {
    parse(lines(git, &["ls-files", "--stage"]).await?, 1)
}

/// Each line has three fields, of which the first is the mode, and then a tab and the path.
fn parse(lines: Vec<String>, id_field: usize) -> Result<Files> {
    let parse_line = |line: &String| {
        let (fields, path) = line.split_once('\t')?;
        let fields: Vec<_> = fields.split(' ').collect();
        let mode = u32::from_str_radix(fields[0], 8).ok()?;
        Some((unquote(path), Entry { mode, id: (*fields.get(id_field)?).to_owned() }))
    };
    lines.iter().map(parse_line).collect::<Option<_>>().context("git listed something unexpected")
}

/// Puts these entries in the index, and removes the paths that have none.
pub(crate) async fn stage(git: &Git, entries: &[(PathBuf, Option<Entry>)]) -> Result<()> {
    let mut removed = String::new();
    let mut added = String::new();
    for (path, entry) in entries {
        match entry {
            Some(Entry { mode, id }) => added += &format!("{mode:o} {id}\t{}\n", quote(path)),
            None => removed += &format!("{}\n", quote(path)),
        }
    }
    if !removed.is_empty() {
        git.run_with_stdin(&["update-index", "--force-remove", "--stdin"], &removed).await?;
    }
    if !added.is_empty() {
        git.run_with_stdin(&["update-index", "--index-info"], &added).await?;
    }
    Ok(())
}

pub(crate) fn quote(path: &Path) -> String {
    let escaped: String =
        path.as_os_str().as_bytes().iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"{escaped}\"")
}

pub(crate) fn unquote(name: &str) -> PathBuf {
    let Some(quoted) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else {
        return name.into();
    };
    let mut bytes = Vec::new();
    let mut rest = quoted.bytes();
    while let Some(byte) = rest.next() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        bytes.push(match rest.next().unwrap_or(b'\\') {
            first @ b'0'..=b'3' => {
                rest.by_ref().take(2).fold(first & 7, |number, digit| number * 8 + (digit & 7))
            }
            b'a' => 7,
            b'b' => 8,
            b't' => b'\t',
            b'n' => b'\n',
            b'v' => 11,
            b'f' => 12,
            b'r' => b'\r',
            other => other,
        });
    }
    OsString::from_vec(bytes).into()
}
