//! The hook through which Copilot CLI puts every tool call to Smithers.
//!
//! It asks for permission neither before it searches the temporary folder, nor before a call that
//! one of the user's hooks approves. But a hook's denial overrides any approval, and a plugin's
//! hook runs after the user's, so it sees the arguments as they have left them.

use std::path::Path;
use std::{fs, io};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::TOOLS;
use crate::acp::access::Tool;
use crate::acp::files::entries;
use crate::acp::turn::{Call, Turn};
use crate::json::{self, items, text};
use crate::process::Secrets;

/// The folder of the plugin in which calls and their verdicts are left.
const CALLS: &str = "calls";
/// Longer than the script waits.
const TIMEOUT_SECONDS: u32 = 24 * 60 * 60;
/// How the lines of a patch begin that name a file.
const PATCH_HEADERS: &[&str] =
    &["*** Add File:", "*** Delete File:", "*** Move to:", "*** Update File:"];
/// In the name of a temporary file that holds a long output, which the model is told to read.
const SAVED_OUTPUT: &str = "-copilot-tool-output-";

pub(super) struct Hook {
    plugin: TempDir,
    /// The user's home directory.
    home: String,
    /// Whether the CLI has been seen to run it.
    pub has_run: bool,
}

impl Hook {
    pub fn install(home: String) -> io::Result<Self> {
        let plugin = super::private_folder()?;
        let calls = plugin.path().join(CALLS);
        fs::create_dir(&calls)?;
        let hook = json!({
            "type": "command",
            "bash": include_str!("hook.sh"),
            "cwd": calls.to_string_lossy(),
            "timeoutSec": TIMEOUT_SECONDS,
        });
        let hooks = json!({"version": 1, "hooks": {"preToolUse": [hook]}});
        fs::write(plugin.path().join("hooks.json"), hooks.to_string())?;
        let manifest = json!({"name": "smithers-step", "hooks": "hooks.json"});
        fs::write(plugin.path().join("plugin.json"), manifest.to_string())?;
        Ok(Self { plugin, home, has_run: false })
    }

    pub fn plugin_dir(&self) -> &Path {
        self.plugin.path()
    }

    /// Answers the calls that are waiting.
    pub fn answer(&mut self, turn: &mut Turn, secrets: &Secrets) -> io::Result<()> {
        for file in entries(&self.plugin.path().join(CALLS)) {
            if file.extension().is_none_or(|extension| extension != "asked") {
                continue;
            }
            self.has_run = true;
            let asked = String::from_utf8_lossy(&fs::read(&file)?).into_owned();
            // With no decision, the CLI goes on to the user's own rules.
            let verdict = match turn.on_hook(&self.call_in(&asked, secrets)) {
                Ok(()) => json!({}),
                Err(_) => json!({
                    "permissionDecision": "deny",
                    "permissionDecisionReason": "This call is not permitted. Carry on without it.",
                }),
            };
            fs::write(&file, verdict.to_string())?;
            fs::rename(&file, file.with_extension("answered"))?;
        }
        Ok(())
    }

    /// The call that the hook was given, in the protocol's terms.
    fn call_in(&self, asked: &str, secrets: &Secrets) -> Call {
        let call = json::parse(asked).unwrap_or_default();
        let name = text(&call["toolName"]);
        let arguments = &call["toolArgs"];
        let tool = TOOLS.iter().find(|(_, names)| names.contains(&name)).map(|&(tool, _)| tool);
        let (kind, mut paths) = match tool {
            Some(Tool::Read) => ("read", paths_in(arguments)),
            Some(Tool::Glob | Tool::Grep) => ("search", searched_paths(arguments)),
            Some(Tool::Edit) if name == "apply_patch" => ("edit", patched_paths(arguments)),
            Some(Tool::Edit) => ("edit", paths_in(arguments)),
            Some(Tool::Bash) if name == "bash" => ("execute", Vec::new()),
            // These only attend to a command that has been permitted.
            Some(Tool::Bash) => ("think", Vec::new()),
            None => ("other", Vec::new()),
        };
        for path in &mut paths {
            if path == "~" || path.starts_with("~/") {
                path.replace_range(..1, &self.home);
            }
        }
        if kind != "edit" {
            paths.retain(|path| !is_saved_output(path.as_ref()));
        }
        // The input of a denied call is stored, and has not been redacted as output is.
        let shown = json::parse(&secrets.redact(&arguments.to_string())).unwrap_or_default();
        Call::new(kind, name, shown.as_object().cloned().unwrap_or_default(), paths)
    }
}

fn paths_in(arguments: &Value) -> Vec<String> {
    let list = &arguments["paths"];
    let paths = [&arguments["path"], list].into_iter().chain(items(list));
    paths.filter_map(Value::as_str).map(str::to_owned).collect()
}

/// A search takes a text that names no file for a list of several.
fn searched_paths(arguments: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for path in paths_in(arguments) {
        if !Path::new(&path).is_absolute() || !Path::new(&path).exists() {
            let parts = path.split(|c: char| c.is_whitespace() || ",;\"'".contains(c));
            paths.extend(parts.map(str::to_owned));
        }
        paths.push(path);
    }
    paths
}

fn patched_paths(patch: &Value) -> Vec<String> {
    let mut paths = Vec::new();
    for line in text(patch).lines() {
        let path = PATCH_HEADERS.iter().find_map(|header| line.trim_start().strip_prefix(header));
        paths.extend(path.map(|path| path.trim().to_owned()));
    }
    paths
}

fn is_saved_output(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or_default();
    real.is_file() && real.file_name().is_some_and(|it| it.to_string_lossy().contains(SAVED_OUTPUT))
}
