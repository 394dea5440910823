//! Building a program, and running it in a sandbox.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use smithers::db::{Db, Execution, Page, locate};
use smithers_testkit::Sandbox;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// The executable of an example, or of a test workflow that Cargo.toml declares as one.
///
/// Cargo is asked for it, as `cargo test --test programs` builds no examples.
pub fn executable(name: &str) -> PathBuf {
    built(name, &["--example", name])
}

/// The `smithers` command, in the sandbox's project.
pub fn smithers(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    // With an example beside it, it gets the dependencies that are built for the tests already.
    let mut command =
        Command::new(built("smithers", &["--bin", "smithers", "--example", "test-cases"]));
    command.args(arguments);
    confined(sandbox, command)
}

fn built(name: &str, targets: &[&str]) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let build = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--message-format=json-render-diagnostics"]).args(targets);
        let built = Ran::from(cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap());
        let messages = built.expect(0).events();
        let mut named = messages.iter().filter(|message| message["target"]["name"] == name);
        named.find_map(|message| message["executable"].as_str()).unwrap().into()
    };
    BUILT.lock().entry(name.into()).or_insert_with(build).clone()
}

/// The program `name`, to be run in the sandbox's project with only the sandbox's environment.
pub fn program(sandbox: &Sandbox, name: &str, arguments: &[&str]) -> Command {
    let mut command = Command::new(executable(name));
    command.args(arguments);
    confined(sandbox, command)
}

/// `command` in the sandbox's project, with its output captured.
pub fn confined(sandbox: &Sandbox, mut command: Command) -> Command {
    command.env_clear().envs(sandbox.env()).current_dir(sandbox.dir());
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A command for `program` that a hangup ends, even if the tests themselves run under `nohup`.
pub fn heeding_hangups(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("env");
    // Only GNU's `env` has this option.
    if cfg!(target_os = "linux") {
        command.arg("--default-signal=HUP");
    }
    command.arg(program);
    command
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Ran {
    start(command).finish()
}

pub fn start(command: &mut Command) -> Running {
    Running(Some(command.spawn().unwrap()))
}

/// A process that is killed if its test ends first.
pub struct Running(Option<Child>);

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child().try_wait().unwrap().is_some()
    }

    pub fn finish(mut self) -> Ran {
        let (child, (done, output)) = (self.0.take().unwrap(), std::sync::mpsc::channel());
        let pid = Pid::from_child(&child);
        std::thread::spawn(move || done.send(child.wait_with_output().unwrap()).ok());
        let hung = |_| {
            _ = kill_process(pid, Signal::KILL);
            panic!("it hung: {:?}", output.recv_timeout(PATIENCE).map(Ran::from));
        };
        output.recv_timeout(PATIENCE * 4).unwrap_or_else(hung).into()
    }

    /// Sends SIGKILL.
    pub fn kill(mut self) -> Ran {
        self.child().kill().unwrap();
        self.finish()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            _ = (child.kill(), child.wait());
        }
    }
}

/// How a process ended. The launcher's own lines are on stderr.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{text}` is not in:\n{}", self.stderr);
        self
    }

    /// The lines of `--json`.
    pub fn events(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The project's executions, newest first.
pub async fn executions(sandbox: &Sandbox) -> Vec<Execution> {
    let db = Db::open_existing(locate(&sandbox.dir())).await.unwrap();
    db.executions().list(Page::ALL).await.unwrap()
}

/// A handle on the project's newest execution.
pub async fn latest(sandbox: &Sandbox) -> Db {
    let db = Db::open_existing(locate(&sandbox.dir())).await.unwrap();
    db.with_execution(&executions(sandbox).await[0].id)
}

/// A run of one of the workflows in `workflows/cases.rs`.
pub fn case(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    program(sandbox, "test-cases", arguments)
}

/// A sandbox in which the cases' middle step logs its start and then runs `script`.
pub fn with_middle(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("project/middle.sh", &format!("echo middle >>log\n{script}\n"));
    sandbox
}

/// For [`with_middle`]: runs until the file `go` exists.
pub const HOLD: &str = "until [ -e go ]; do sleep 0.02; done";

/// The lines of the project's file `log`.
pub fn log(sandbox: &Sandbox) -> Vec<String> {
    sandbox.read("project/log").unwrap_or_default().lines().map(Into::into).collect()
}

/// Starts `command`, and waits until it has logged `line` once more.
#[track_caller]
pub fn start_until(sandbox: &Sandbox, command: &mut Command, line: &str) -> Running {
    let count = || log(sandbox).iter().filter(|logged| *logged == line).count();
    let (before, mut running) = (count(), start(command));
    wait_until(line, || count() > before || running.has_ended());
    assert!(count() > before, "{:?}", running.finish());
    running
}

/// Shell that ends a fake `claude` successfully, with `$reply` as its answer.
pub const CLAUDE_RESULT: &str =
    r#"printf '{"type":"result","subtype":"success","is_error":false,"result":"%s"}\n' "$reply""#;
