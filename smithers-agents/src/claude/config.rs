//! The parts of Claude Code's own configuration that cannot widen what an agent may do.
//!
//! The CLI loads a settings file whole or not at all, so it loads none and these parts are handed
//! to it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::agent::{Failure, Settings};
use crate::json;
use crate::process::Env;

const KEPT_USER_SETTINGS: &[&str] =
    &["model", "apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];

pub(super) struct Config {
    /// The user's `env`, which may name a gateway or a cloud provider, under the step's own.
    pub env: Env,
    /// The user's settings that say how to reach a model.
    pub kept: Map<String, Value>,
    pub deny_rules: Vec<String>,
    /// `CLAUDE.md` from the folders between the repository's root and the agent's own, which the
    /// CLI reads itself.
    pub instructions: Vec<String>,
}

impl Config {
    pub fn load(settings: &Settings) -> Result<Self, Failure> {
        let user = match user_dir(&settings.env) {
            Some(dir) => read_json(&dir.join("settings.json"))?,
            None => Value::Null,
        };
        let mut kept = Map::new();
        for &key in KEPT_USER_SETTINGS {
            if let Some(value) = user.get(key) {
                kept.insert(key.to_owned(), value.clone());
            }
        }

        let mut deny_rules: Vec<String> = deny_rules_in(&user).collect();
        let mut instructions = Vec::new();
        // A missing directory is reported when the process starts.
        if let Ok(dir) = settings.dir.as_deref().unwrap_or(Path::new(".")).canonicalize() {
            let depth =
                dir.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
            for folder in dir.ancestors().take(depth + 1) {
                for file in [".claude/settings.json", ".claude/settings.local.json"] {
                    deny_rules.extend(deny_rules_in(&read_json(&folder.join(file))?));
                }
                if folder != dir {
                    instructions.extend(read(&folder.join("CLAUDE.md"))?);
                }
            }
        }
        instructions.reverse();
        Ok(Self { env: env_in(&user).then(&settings.env), kept, deny_rules, instructions })
    }
}

pub(super) fn user_dir(env: &Env) -> Option<PathBuf> {
    env.config_dir("CLAUDE_CONFIG_DIR", ".claude")
}

fn env_in(settings: &Value) -> Env {
    let Some(variables) = settings["env"].as_object() else { return Env::default() };
    let as_text = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    variables.iter().map(|(name, value)| (name, as_text(value))).collect()
}

fn deny_rules_in(settings: &Value) -> impl Iterator<Item = String> {
    json::items(&settings["permissions"]["deny"])
        .iter()
        .filter_map(Value::as_str)
        .map(str::to_owned)
}

fn read(path: &Path) -> Result<Option<String>, Failure> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => {
            Err(Failure::settings(format!("could not read `{}`: {error}", path.display())))
        }
    }
}

fn read_json(path: &Path) -> Result<Value, Failure> {
    let Some(text) = read(path)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(Value::Null);
    };
    json::parse_file(&text).map_err(|error| {
        Failure::settings(format!(
            "`{}` is not valid JSON: {error}; correct it, as it may hold deny rules",
            path.display()
        ))
    })
}
