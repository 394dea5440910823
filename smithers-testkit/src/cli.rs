//! The real CLIs: where each is installed, how it is kept on a mock, and how its model calls tools.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::{API_KEY, MockApi, Response, Sandbox, Variables};

/// An agent's CLI that `.ci/install-clis` installs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cli {
    /// Claude Code.
    Claude,
    /// Codex.
    Codex,
    /// Gemini CLI.
    Gemini,
    /// OpenCode.
    OpenCode,
    /// GitHub Copilot CLI.
    Copilot,
}

impl Cli {
    /// All five.
    pub const ALL: [Self; 5] =
        [Self::Claude, Self::Codex, Self::Gemini, Self::OpenCode, Self::Copilot];

    /// The name of its program.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
        }
    }

    /// Puts it on the sandbox's `PATH`, and gives the environment in which it talks only to `api`.
    pub fn env(self, sandbox: &Sandbox, api: &MockApi) -> Variables {
        let url = api.url();
        let variables = match self {
            Self::Claude => return sandbox.claude_env(api),
            Self::Codex => return sandbox.codex_env(api),
            Self::Gemini => gemini(sandbox, &url),
            Self::OpenCode => opencode(sandbox, &url),
            Self::Copilot => copilot(&url),
        };
        sandbox.link(self.name(), &self.installed());
        sandbox.link_node();
        let mut env = sandbox.env();
        env.extend(variables.into_iter().map(|(name, value)| (name.to_owned(), value)));
        env
    }

    /// Its model's call to create a file that holds the line `x`.
    pub fn write(self, path: &Path) -> Response {
        let text = "x\n";
        match self {
            Self::Claude => Response::tool("Write", json!({"file_path": path, "content": text})),
            Self::Codex => self.shell(&format!("echo x >'{}'", path.display())),
            Self::Gemini => {
                Response::tool("write_file", json!({"file_path": path, "content": text}))
            }
            Self::OpenCode => Response::tool("write", json!({"filePath": path, "content": text})),
            Self::Copilot => Response::tool("create", json!({"path": path, "file_text": text})),
        }
    }

    /// Its model's call to read a file.
    pub fn read(self, path: &Path) -> Response {
        match self {
            Self::Claude => Response::tool("Read", json!({"file_path": path})),
            Self::Codex => self.shell(&format!("cat '{}'", path.display())),
            Self::Gemini => Response::tool("read_file", json!({"file_path": path})),
            Self::OpenCode => Response::tool("read", json!({"filePath": path})),
            Self::Copilot => Response::tool("view", json!({"path": path})),
        }
    }

    /// Its model's call to run a line of shell.
    pub fn shell(self, line: &str) -> Response {
        match self {
            Self::Claude => Response::tool("Bash", json!({"command": line})),
            Self::Codex => Response::tool("exec_command", json!({"cmd": line})),
            Self::Gemini => Response::tool("run_shell_command", json!({"command": line})),
            Self::OpenCode | Self::Copilot => {
                Response::tool("bash", json!({"command": line, "description": "Run it"}))
            }
        }
    }

    /// Its model's typed answer.
    pub fn data(self, value: Value) -> Response {
        match self {
            Self::Claude | Self::Codex => Response::data(value),
            _ => Response::text(value.to_string()),
        }
    }

    pub(crate) fn installed(self) -> PathBuf {
        let prefix = if matches!(self, Self::Claude | Self::Codex) { "." } else { "acp" };
        let name = self.name();
        let path = clis().join(prefix).join("node_modules/.bin").join(name);
        path.canonicalize().unwrap_or_else(|_| {
            panic!("this test needs the real `{name}` under target/clis; run `.ci/install-clis`")
        })
    }
}

fn clis() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/clis")
}

fn gemini(sandbox: &Sandbox, url: &str) -> Vec<(&'static str, String)> {
    let settings = json!({
        "general": {
            "enableAutoUpdate": false, "enableAutoUpdateNotification": false, "maxAttempts": 1,
        },
        // Left to choose, it would ask another model which one to use.
        "model": {"name": "gemini-2.5-pro"},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
    });
    sandbox.write("home/.gemini/settings.json", &settings.to_string());
    vec![("GEMINI_API_KEY", API_KEY.into()), ("GOOGLE_GEMINI_BASE_URL", url.into())]
}

fn opencode(sandbox: &Sandbox, url: &str) -> Vec<(&'static str, String)> {
    let config = json!({
        "enabled_providers": ["anthropic"],
        "model": "anthropic/claude-sonnet-4-5",
        "provider": {"anthropic": {"options": {"baseURL": format!("{url}/v1")}}},
        "share": "disabled",
    });
    sandbox.write("home/.config/opencode/opencode.json", &config.to_string());
    vec![
        ("ANTHROPIC_API_KEY", API_KEY.into()),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1".into()),
        ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1".into()),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1".into()),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1".into()),
        // It would fetch a package for plugins, and ripgrep, and does without when refused.
        ("npm_config_registry", url.into()),
        ("HTTPS_PROXY", url.into()),
        ("NO_PROXY", "127.0.0.1,localhost".into()),
    ]
}

fn copilot(url: &str) -> Vec<(&'static str, String)> {
    vec![
        ("COPILOT_AUTO_UPDATE", "false".into()),
        ("COPILOT_MODEL", "claude-sonnet-4.5".into()),
        ("COPILOT_OFFLINE", "true".into()),
        ("COPILOT_PROVIDER_API_KEY", API_KEY.into()),
        ("COPILOT_PROVIDER_BASE_URL", url.into()),
        ("COPILOT_PROVIDER_TYPE", "anthropic".into()),
        // It unpacks itself there, which is too much to repeat for every test.
        ("XDG_CACHE_HOME", clis().join("acp/cache").display().to_string()),
    ]
}
