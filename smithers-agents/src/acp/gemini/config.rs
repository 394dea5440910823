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
        Ok(Self { home, is_trusted, dir: dir.to_owned(), files })
    }

    /// Refuses a guard that would not hold, and warns of other settings that will not.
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
            if !access.skips_checks && !items(&settings["context"]["includeDirectories"]).is_empty()
            {
                warnings.push(format!(
                    "gemini can also read the `includeDirectories` of `{path}`, but not change them"
                ));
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

    pub fn paths(&self, pointer: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for path in self.list(pointer) {
            let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|it| path.strip_prefix(it));
            match in_home {
                Some(rest) => paths.push(self.home.with_file_name(rest)),
                None => paths.push(self.dir.join(path)),
            }
        }
        paths
    }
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
