//! The parts of the user's set-up that Codex does not load by itself in a step, and those that a
//! step cannot have.

use serde_json::Value;

use super::config::{Config, Source};
use super::{NAME, home};
use crate::agent::{Failure, Settings};
use crate::json::{text, to_toml};
use crate::process::Env;

/// The first of these that a folder has is its instructions.
const INSTRUCTION_FILES: [&str; 2] = ["AGENTS.override.md", "AGENTS.md"];
/// What is passed on from a configuration file that only the main checkout has.
const INHERITED_KEYS: &[&str] = &[
    "model",
    "model_reasoning_effort",
    "model_reasoning_summary",
    "model_verbosity",
    "personality",
    "service_tier",
    "shell_environment_policy",
];
/// Keys of such a file that count through the step's permissions and instructions, or that no step
/// honours.
const HANDLED_KEYS: &[&str] = &[
    "approval_policy",
    "default_permissions",
    "developer_instructions",
    "permissions",
    "sandbox_mode",
    "sandbox_workspace_write",
];
/// The keys that say how to log in or turn telemetry off, which an isolated step keeps.
const LOGIN_KEYS: &[&str] = &[
    "analytics",
    "chatgpt_base_url",
    "check_for_update_on_startup",
    "cli_auth_credentials_store",
    "feedback",
    "forced_chatgpt_workspace_id",
    "forced_login_method",
    "model_provider",
    "openai_base_url",
];

/// What a step passes to the CLI on the user's behalf.
#[derive(Default)]
pub(super) struct Setup {
    /// Each is `key=value`.
    pub overrides: Vec<String>,
    pub env: Env,
    pub instructions: Vec<String>,
    pub notices: Vec<String>,
}

impl Setup {
    pub fn new(settings: &Settings, config: &Config) -> Result<Self, Failure> {
        let mut setup = Self::default();
        if settings.isolated {
            setup.keep_login(settings, config);
            return Ok(setup);
        }
        setup.instructions = config.checkout.missing_instructions(&[&INSTRUCTION_FILES])?;
        if config.is_trusted {
            setup.inherit_configuration(config)?;
        }
        if !settings.dangerously_skip_permissions {
            setup.check_plugins(config)?;
        }
        if config.merged["agents"].as_object().is_some_and(|it| it.values().any(Value::is_object)) {
            setup.notices.push(format!(
                "{NAME} has no subagents in a step, because it does not report what they spend"
            ));
        }
        Ok(setup)
    }

    fn keep_login(&mut self, settings: &Settings, config: &Config) {
        for &key in LOGIN_KEYS {
            if let Some(value) = config.merged.get(key) {
                self.overrides.push(format!("{key}={}", to_toml(value)));
            }
        }
        if config.provider().is_object() {
            let provider = self.without_secrets(config.provider().clone());
            let name = to_toml(&config.merged["model_provider"]);
            self.overrides.push(format!("model_providers={{{name}={}}}", to_toml(&provider)));
        }
        if let Some(home) = home(settings)
            && let Some(file) = INSTRUCTION_FILES.iter().find(|file| home.join(file).exists())
        {
            self.notices.push(format!(
                "{NAME} reads `{}` even in an `isolated` step; it has no way not to",
                home.join(file).display()
            ));
        }
    }

    /// Moves a provider's token and headers to variables, as arguments are visible to every user.
    fn without_secrets(&mut self, mut provider: Value) -> Value {
        let mut take = |key: &str| provider.as_object_mut().and_then(|table| table.remove(key));
        let token = take("experimental_bearer_token");
        let headers = take("http_headers").unwrap_or_default();
        let mut variables = Vec::new();
        if let Some(token) = token
            && provider.get("env_key").is_none()
        {
            provider["env_key"] = "CODEX_PROVIDER_TOKEN".into();
            variables.push(("CODEX_PROVIDER_TOKEN".to_owned(), text(&token).to_owned()));
        }
        for (index, (header, value)) in headers.as_object().into_iter().flatten().enumerate() {
            let variable = format!("CODEX_PROVIDER_HEADER_{index}");
            let entry = serde_json::json!({"env_http_headers": {header: variable}});
            super::config::merge(&mut provider, &entry);
            variables.push((variable, text(value).to_owned()));
        }
        self.env.extend(variables);
        provider
    }

    /// Passes on what only the main checkout's `.codex` has. Hooks and rules cannot be passed on.
    fn inherit_configuration(&mut self, config: &Config) -> Result<(), Failure> {
        let checkout = &config.checkout;
        for folder in checkout.folders() {
            let mut guards =
                Vec::from_iter(checkout.only_in_main(&folder.join(".codex/hooks.json")));
            guards.extend(checkout.files_only_in_main(&folder.join(".codex/rules")));
            guards.extend(checkout.files_only_in_main(&folder.join(".codex/hooks")));
            // Scripts leave caches beside them, which guard nothing.
            guards.retain(|file| file.extension().is_none_or(|extension| extension != "pyc"));
            guards.retain(|file| !file.ends_with(".DS_Store"));
            if let Some(file) = guards.first() {
                return Err(checkout.missing_guard(NAME, file));
            }
        }
        for layer in config.layers.iter().filter(|layer| layer.source == Source::MainCheckout) {
            for key in layer.table.as_object().into_iter().flat_map(|table| table.keys()) {
                if key == "hooks" {
                    return Err(checkout.missing_guard(NAME, &layer.path));
                } else if INHERITED_KEYS.contains(&key.as_str()) {
                    self.overrides.push(format!("{key}={}", to_toml(&config.merged[key])));
                } else if !HANDLED_KEYS.contains(&key.as_str()) {
                    self.notices.push(format!(
                        "{NAME} ignores `{key}` in `{}`, because its worktree lacks that file; add \
                         it to the worktree's `copy`",
                        layer.path.display()
                    ));
                }
            }
        }
        Ok(())
    }

    /// Plugins are off, because their servers would run outside the sandbox.
    fn check_plugins(&mut self, config: &Config) -> Result<(), Failure> {
        let hooks = config.merged["hooks"]["state"].as_object();
        for (name, plugin) in config.merged["plugins"].as_object().into_iter().flatten() {
            if plugin["enabled"] == false {
                continue;
            }
            let has_guard = hooks.into_iter().flatten().any(|(hook, state)| {
                hook.starts_with(&format!("{name}:"))
                    && hook.contains(":pre_tool_use:")
                    && state["enabled"] != false
            });
            if has_guard {
                return Err(Failure::settings(format!(
                    "{NAME} would run without the PreToolUse hook of the plugin `{name}`, as \
                     plugins are off in a sandboxed step; copy the hook to your `hooks.json` and \
                     disable the plugin's, or make the step `isolated`"
                )));
            }
            self.notices.push(format!(
                "{NAME} loads the plugin `{name}` only under `dangerously_skip_permissions`"
            ));
        }
        Ok(())
    }
}
