//! The user's and the project's settings for Gemini CLI, as far as a step must know them.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::API_KEY;
use crate::acp::access::{Access, Tool};
use crate::acp::files::{entries, read_settings};
use crate::agent::Failure;
use crate::json::{items, text};
use crate::process::Env;

pub(super) const TRUST: &str = "GEMINI_CLI_TRUST_WORKSPACE";
const SYSTEM_DIR: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/GeminiCli"
} else {
    "/etc/gemini-cli"
};

pub(super) struct Config {
    /// The user's `.gemini`.
    pub home: PathBuf,
    pub is_trusted: bool,
    dir: PathBuf,
    env: Env,
    /// Each file of settings with its contents. Later ones take precedence.
    files: Vec<(PathBuf, Value)>,
}

impl Config {
    pub fn load(env: &Env, dir: &Path) -> Result<Self, Failure> {
        let Some(user) = env.get("GEMINI_CLI_HOME").or_else(|| env.get("HOME")) else {
            return Err(Failure::settings(
                "gemini needs HOME or GEMINI_CLI_HOME; set one in `env`",
            ));
        };
        let home = dir.join(user).join(".gemini");
        let path_in = |variable: &str, default: PathBuf| match env.get(variable) {
            Some(path) => dir.join(path),
            None => default,
        };
        let is_trusted = match env.get(TRUST).as_deref() {
            _ if env.get("GEMINI_RESTRICTED_MODE").as_deref() == Some("true") => false,
            Some("true") => true,
            Some("false") => false,
            _ => {
                let default = home.join("trustedFolders.json");
                let rules = read_settings(&path_in("GEMINI_CLI_TRUSTED_FOLDERS_PATH", default))?;
                !is_distrusted(&rules, dir)
            }
        };

        let system = Path::new(SYSTEM_DIR).join("settings.json");
        let system = path_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH", system);
        let defaults = system.with_file_name("system-defaults.json");
        let mut paths = vec![path_in("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", defaults)];
        for extension in entries(&home.join("extensions")) {
            paths.push(extension.join("hooks/hooks.json"));
        }
        paths.push(home.join("settings.json"));
        if is_trusted {
            paths.push(dir.join(".gemini/settings.json"));
        }
        paths.push(system);

        let mut files = Vec::new();
        for path in paths {
            let settings = read_settings(&path)?;
            files.push((path, settings));
        }
        Ok(Self { home, is_trusted, dir: dir.to_owned(), env: env.clone(), files })
    }

    /// Refuses a guard that would not hold and a setting that would widen the step, and warns of
    /// others that will not apply.
    pub fn check(&self, access: &Access, warnings: &mut Vec<String>) -> Result<(), Failure> {
        let has_sandbox = self.value("/security/toolSandboxing") == Some(&Value::Bool(true));
        if has_sandbox && access.has(Tool::Bash) && !access.skips_checks {
            return Err(Failure::settings(
                "gemini asks to leave the sandbox of `security.toolSandboxing` just as it asks to \
                 run a command, so that would not hold; take `Bash` from the step, or use another \
                 agent",
            ));
        }
        let has_hooks = self.value("/hooksConfig/enabled") != Some(&Value::Bool(false));
        for (path, settings) in &self.files {
            let path = path.display();
            let has_hook = |event: &str| has_hooks && !items(&settings["hooks"][event]).is_empty();
            if has_hook("BeforeTool") {
                return Err(Failure::settings(format!(
                    "gemini does not run `BeforeTool` hooks for another program, so the one in \
                     `{path}` would guard nothing; write it as a policy in `.gemini/policies` of \
                     your home, or use another agent"
                )));
            }
            for event in ["AfterTool", "SessionStart"] {
                if has_hook(event) {
                    warnings.push(format!("gemini does not run the `{event}` hook of `{path}`"));
                }
            }
            // No flag and no file that Smithers could write takes a folder off this list.
            for folder in items(&settings["context"]["includeDirectories"]).iter().map(text) {
                if !access.skips_checks && self.leads_outside(folder) {
                    return Err(Failure::settings(format!(
                        "gemini could read `{folder}`, which is outside the step's directory; take \
                         it from `context.includeDirectories` in `{path}`, give the step a `dir` \
                         that holds it, or use another agent"
                    )));
                }
            }
        }
        if !self.is_trusted {
            warnings.push(format!(
                "gemini is set not to trust `{}`, so it loads none of the project's set-up",
                self.dir.display()
            ));
        }
        Ok(())
    }

    /// The way of logging in that the environment implies, if the settings choose none.
    pub fn implied_login(&self, env: &Env) -> Option<&'static str> {
        if self.value("/security/auth/selectedType").is_some() {
            None
        } else if env.get("GOOGLE_GENAI_USE_VERTEXAI").as_deref() == Some("true") {
            Some("vertex-ai")
        } else {
            env.get(API_KEY).map(|_| "gemini-api-key")
        }
    }

    /// The setting at a JSON pointer, from the file that takes precedence.
    pub fn value(&self, pointer: &str) -> Option<&Value> {
        self.files.iter().rev().find_map(|(_, settings)| settings.pointer(pointer))
    }

    /// The strings that all the files list at a JSON pointer.
    pub fn list(&self, pointer: &str) -> Vec<&str> {
        let lists = self.files.iter().filter_map(|(_, settings)| settings.pointer(pointer));
        lists.flat_map(items).map(text).collect()
    }

    /// The paths of policies that all the files list at a JSON pointer.
    pub fn paths(&self, pointer: &str) -> Result<Vec<PathBuf>, Failure> {
        let mut paths = Vec::new();
        for written in self.list(pointer) {
            let Some(path) = self.expand(written) else {
                return Err(Failure::settings(format!(
                    "gemini would run without the policies in `{written}`, because that names a \
                     variable that is not set; set it in `env`, or write the path out"
                )));
            };
            paths.push(path);
        }
        Ok(paths)
    }

    /// Whether a folder in the settings may be outside the step's. The CLI skips one that is missing.
    fn leads_outside(&self, folder: &str) -> bool {
        let Some(path) = self.expand(folder) else { return true };
        path.canonicalize().is_ok_and(|path| !path.starts_with(&self.dir))
    }

    /// What a path in the settings stands for, unless it names a variable that is not set.
    fn expand(&self, written: &str) -> Option<PathBuf> {
        let path = with_variables(written, &self.env)?;
        match Path::new(&path).strip_prefix("~") {
            Ok(rest) => Some(self.home.parent()?.join(rest)),
            Err(_) => Some(self.dir.join(path)),
        }
    }
}

/// `text` with the values of `$NAME`, `${NAME}` and `${NAME:-default}`, if each has one.
fn with_variables(mut text: &str, env: &Env) -> Option<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded.push_str(before);
        let (reference, rest) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => {
                let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
                after.split_at(end.unwrap_or(after.len()))
            }
        };
        let value = match reference.split_once(":-") {
            Some((name, default)) => env.get(name).unwrap_or_else(|| default.to_owned()),
            None if reference.is_empty() => "$".to_owned(),
            None => env.get(reference)?,
        };
        expanded.push_str(&value);
        text = rest;
    }
    Some(expanded + text)
}

/// Whether the most specific of the user's rules that covers `dir` says not to trust it.
fn is_distrusted(rules: &Value, dir: &Path) -> bool {
    let mut covering = Vec::new();
    for (path, level) in rules.as_object().into_iter().flatten() {
        let mut folder = PathBuf::from(path);
        if level == "TRUST_PARENT" {
            folder.pop();
        }
        if dir.starts_with(folder.canonicalize().unwrap_or(folder)) {
            covering.push((path.len(), level == "DO_NOT_TRUST"));
        }
    }
    covering.into_iter().max().is_some_and(|(_, is_distrusted)| is_distrusted)
}
