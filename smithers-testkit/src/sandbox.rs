//! A throwaway home and project, and the environments that keep a CLI inside them.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Cli, MockApi};

/// The dummy credential that the CLIs are given.
pub const API_KEY: &str = "test-key-0123456789";

/// A whole environment, to be used in place of the inherited one.
pub type Variables = BTreeMap<String, String>;

/// A temporary folder with `home`, `tmp`, `bin` and `project` in it.
///
/// Its `PATH` begins with `bin`, where scripts that only fail hide any agent CLI that the machine has.
pub struct Sandbox {
    root: PathBuf,
    _folder: TempDir,
}

impl Sandbox {
    /// Creates the folders.
    pub fn new() -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let sandbox = Self { root: folder.path().canonicalize().unwrap(), _folder: folder };
        for name in ["home", "tmp", "bin", "project"] {
            fs::create_dir(sandbox.path(name)).unwrap();
        }
        sandbox.fake("missing-cli", "echo 'this test has not set up that CLI' >&2; exit 127");
        for cli in Cli::ALL {
            sandbox.link(cli.name(), &sandbox.path("bin/missing-cli"));
        }
        sandbox
    }

    /// A path in the sandbox, such as `home/.claude`.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    /// The project's folder.
    pub fn dir(&self) -> PathBuf {
        self.path("project")
    }

    /// Writes a file in the sandbox, such as `project/CLAUDE.md`, creating its folders.
    pub fn write(&self, path: &str, contents: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// Reads a file in the sandbox, if it exists.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    /// Puts a shell script on the sandbox's `PATH`.
    pub fn fake(&self, name: &str, script: &str) {
        // Written by another process: a file that any thread here held open across a fork could not be executed.
        let mut writer = Command::new("/bin/sh")
            .args(["-c", r#"rm -f "$0" && cat >"$0" && chmod +x "$0""#])
            .arg(self.path("bin").join(name))
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        write!(writer.stdin.take().unwrap(), "#!/bin/sh\n{script}\n").unwrap();
        assert!(writer.wait().unwrap().success());
    }

    /// `PATH`, `HOME` and `TMPDIR`, and nothing else.
    pub fn env(&self) -> Variables {
        let folder = |name| self.path(name).display().to_string();
        let path = format!("{}:/usr/bin:/bin", folder("bin"));
        [("PATH", path), ("HOME", folder("home")), ("TMPDIR", folder("tmp"))]
            .map(|(name, value)| (name.to_owned(), value))
            .into()
    }

    /// Puts the real Claude Code on `PATH`, and gives the environment in which it talks only to `api`.
    pub fn claude_env(&self, api: &MockApi) -> Variables {
        self.link("claude", &Cli::Claude.installed());
        let switches = [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        ];
        let mut env = self.env();
        env.extend(switches.map(|name| (name.into(), "1".into())));
        env.extend([
            ("ANTHROPIC_BASE_URL".into(), api.url()),
            ("ANTHROPIC_API_KEY".into(), API_KEY.into()),
        ]);
        env
    }

    /// Like [`claude_env`](Self::claude_env), for a subscriber.
    pub fn claude_subscription_env(&self, api: &MockApi) -> Variables {
        let mut env = self.claude_env(api);
        env.remove("ANTHROPIC_API_KEY");
        env.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), API_KEY.into());
        env
    }

    /// Puts the real Codex on `PATH`, and gives the environment in which it talks only to `api`, with one retry.
    /// To use both CLIs, extend one's environment with the other's.
    pub fn codex_env(&self, api: &MockApi) -> Variables {
        self.link("codex", &Cli::Codex.installed());
        self.link_node();
        let config = format!(
            r#"model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.mock]
name = "mock"
base_url = "{}/v1"
wire_api = "responses"
env_key = "CODEX_API_KEY"
request_max_retries = 0
stream_max_retries = 1
"#,
            api.url()
        );
        self.write("home/.codex/config.toml", &config);
        let mut env = self.env();
        env.insert("CODEX_API_KEY".into(), API_KEY.into());
        env
    }

    pub(crate) fn link_node(&self) {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let node = std::env::split_paths(&path)
            .map(|folder| folder.join("node"))
            .find(|node| node.is_file());
        self.link("node", &node.expect("this CLI needs `node` on PATH"));
    }

    pub(crate) fn link(&self, name: &str, target: &Path) {
        let link = self.path("bin").join(name);
        let _ = fs::remove_file(&link);
        symlink(target, link).unwrap();
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

/// Whether the process with this id exists and is not a zombie.
pub fn is_running(pid: &str) -> bool {
    let pid: u32 = pid.trim().parse().expect("a process id");
    let state = Command::new("ps")
        .args(["-o", "stat=", "-p", &pid.to_string()])
        .output()
        .expect("`ps`")
        .stdout;
    state.trim_ascii().first().is_some_and(|&state| state != b'Z')
}
