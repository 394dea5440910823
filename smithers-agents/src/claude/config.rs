//! Claude Code's settings files, as far as a step must know them.
//!
//! The CLI loads them itself. They are read here to put the step's props above them, to carry
//! their guards into worktrees and subfolders, and to tell which account is billed.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::agent::{Checkout, Failure, Settings, read_text};
use crate::json;
use crate::process::Env;

pub(super) const SHARED_FILE: &str = ".claude/settings.json";
const LOCAL_FILE: &str = ".claude/settings.local.json";

/// The settings that are part of a login, which is all that an isolated step keeps.
const LOGIN_SETTINGS: &[&str] = &[
    "apiKeyHelper",
    "awsAuthRefresh",
    "awsCredentialExport",
    "customHeadersHelper",
    "gcpAuthRefresh",
    "proxyAuthHelper",
];
/// How the names of the variables begin that say where a login is valid, or turn telemetry off.
const LOGIN_VARIABLES: &[&str] = &[
    "ANTHROPIC_",
    "AWS_",
    "AZURE_",
    "CLAUDE_CODE_CLIENT_",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_OAUTH_",
    "CLAUDE_CODE_SKIP_",
    "CLAUDE_CODE_USE_",
    "CLOUD_ML_",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
    "GOOGLE_",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NO_PROXY",
    "VERTEX_",
];

pub(super) struct Config {
    pub checkout: Checkout,
    /// Those that exist, each overriding the ones before it.
    pub files: Vec<SettingsFile>,
}

pub(super) struct SettingsFile {
    pub path: PathBuf,
    /// The folder that `/` stands for in its rules.
    anchor: PathBuf,
    /// Whether the CLI reads it too. It does not read those of the folders above its own.
    is_loaded: bool,
    pub json: Value,
}

impl Config {
    pub fn load(settings: &Settings) -> Result<Self, Failure> {
        let checkout = Checkout::of(settings);
        let mut files = Vec::new();
        if let Some(dir) = user_dir(&settings.env) {
            files.extend(SettingsFile::read(dir.join("settings.json"), &dir, true)?);
        }
        if settings.isolated {
            for file in &mut files {
                file.json = login_in(&file.json);
            }
            return Ok(Self { checkout, files });
        }
        for folder in checkout.folders() {
            for name in [SHARED_FILE, LOCAL_FILE] {
                let is_loaded =
                    folder == checkout.dir || (name == LOCAL_FILE && folder == checkout.root);
                let own = folder.join(name);
                for path in checkout.in_main(&own).into_iter().chain([own]) {
                    files.extend(SettingsFile::read(path, folder, is_loaded)?);
                }
            }
        }
        Ok(Self { checkout, files })
    }

    pub fn loaded(&self) -> impl Iterator<Item = &SettingsFile> {
        self.files.iter().filter(|file| file.is_loaded)
    }

    /// The value that the files give to the setting at this JSON pointer.
    pub fn get(&self, pointer: &str) -> Option<&Value> {
        self.loaded().filter_map(|file| file.json.pointer(pointer)).last()
    }

    /// The variables that the files set.
    pub fn env(&self) -> Env {
        let mut env = Env::default();
        for file in self.loaded() {
            for (name, value) in file.json["env"].as_object().into_iter().flatten() {
                let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                env = env.set(name, text);
            }
        }
        env
    }

    /// Each hook of the files that the CLI reads, with its event.
    pub fn hooks(&self) -> Vec<(&str, &Value)> {
        self.loaded().flat_map(SettingsFile::hooks).collect()
    }

    /// The credential helpers.
    pub fn login_settings(&self) -> Map<String, Value> {
        let mut settings = Map::new();
        for &key in LOGIN_SETTINGS {
            if let Some(value) = self.get(&format!("/{key}")) {
                settings.insert(key.to_owned(), value.clone());
            }
        }
        settings
    }

    /// The `deny` or the `ask` rules of every file, written so that they mean the same anywhere. A
    /// rule for a path in the main checkout is repeated for that path in the worktree.
    pub fn rules(&self, kind: &str, home: Option<&Path>) -> Vec<String> {
        let mut rules = Vec::new();
        for file in &self.files {
            for rule in
                json::items(&file.json["permissions"][kind]).iter().filter_map(Value::as_str)
            {
                let Some((tool, path)) = absolute_path_in(rule, &file.anchor, home) else {
                    rules.push(rule.to_owned());
                    continue;
                };
                for path in self.checkout.in_worktree(&path).into_iter().chain([path]) {
                    rules.push(path_rule(tool, &path));
                }
            }
        }
        rules
    }

    /// Names what the files permit beyond a step's props.
    pub fn ignored(&self) -> Vec<String> {
        let mut notices = Vec::new();
        for file in self.loaded() {
            let permissions = &file.json["permissions"];
            let mut names = Vec::new();
            for key in ["allow", "additionalDirectories"] {
                if !json::items(&permissions[key]).is_empty() {
                    names.push(format!("`permissions.{key}`"));
                }
            }
            if !matches!(json::text(&permissions["defaultMode"]), "" | "default" | "dontAsk") {
                names.push("`permissions.defaultMode`".to_owned());
            }
            if !names.is_empty() {
                notices.push(format!(
                    "claude ignores {} in `{}`, because a step's props say what it may do",
                    names.join(" and "),
                    file.path.display()
                ));
            }
        }
        notices
    }
}

impl SettingsFile {
    /// Each hook, with its event.
    pub fn hooks(&self) -> Vec<(&str, &Value)> {
        let mut hooks = Vec::new();
        for (event, matchers) in self.json["hooks"].as_object().into_iter().flatten() {
            for matcher in json::items(matchers) {
                for hook in json::items(&matcher["hooks"]) {
                    hooks.push((event.as_str(), hook));
                }
            }
        }
        hooks
    }

    fn read(path: PathBuf, anchor: &Path, is_loaded: bool) -> Result<Option<Self>, Failure> {
        let Some(text) = read_text(&path)?.filter(|text| !text.trim().is_empty()) else {
            return Ok(None);
        };
        // The CLI would skip the file without a word.
        let json = json::parse(&text).map_err(|error| {
            Failure::settings(format!(
                "`{}` is not valid JSON: {error}; correct it, as it may hold hooks or deny rules",
                path.display()
            ))
        })?;
        Ok(Some(Self { path, anchor: anchor.to_owned(), is_loaded, json }))
    }
}

pub(super) fn user_dir(env: &Env) -> Option<PathBuf> {
    env.config_dir("CLAUDE_CONFIG_DIR", ".claude")
}

/// A rule for an absolute path, which is spelt with two slashes.
pub(super) fn path_rule(tool: &str, path: &Path) -> String {
    format!("{tool}(/{})", path.display())
}

/// The tool and the path of a rule for files, unless that path is relative to the agent.
fn absolute_path_in<'a>(
    rule: &'a str,
    anchor: &Path,
    home: Option<&Path>,
) -> Option<(&'a str, PathBuf)> {
    let (tool, pattern) = rule.strip_suffix(')')?.split_once('(')?;
    if !matches!(tool, "Read" | "Edit") {
        return None;
    }
    let path = if let Some(rest) = pattern.strip_prefix("//") {
        Path::new("/").join(rest)
    } else if let Some(rest) = pattern.strip_prefix("~/") {
        home?.join(rest)
    } else {
        anchor.join(pattern.strip_prefix('/')?)
    };
    Some((tool, path))
}

fn login_in(settings: &Value) -> Value {
    let mut login = settings.as_object().cloned().unwrap_or_default();
    login.retain(|key, _| key == "env" || LOGIN_SETTINGS.contains(&key.as_str()));
    if let Some(Value::Object(env)) = login.get_mut("env") {
        env.retain(|name, _| {
            let name = name.to_uppercase();
            name != "ANTHROPIC_MODEL" && LOGIN_VARIABLES.iter().any(|start| name.starts_with(start))
        });
    }
    Value::Object(login)
}
