//! A folder with a database, and the binary run in it.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use smithers::prelude::*;
use smithers::{Outcome, Runner};
use tempfile::TempDir;
use tokio::task::JoinHandle;

pub struct Sandbox {
    pub dir: TempDir,
}

/// A process that ends with its test.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path().join(".smithers/smithers.db")
    }

    pub async fn db(&self, run: &str) -> Db {
        Db::open(self.path()).await.unwrap().with_execution(run)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_smithers"));
        command.env_clear().env("TZ", "UTC").current_dir(&self.dir).stdin(Stdio::null());
        command.args(["--now", "2026-03-14T08:00:00Z"]).args(arguments);
        command
    }

    /// What a command prints, then its errors, then its exit code unless that is 0.
    pub fn run(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        let mut text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if !output.status.success() {
            text += &format!("[{}]\n", output.status);
        }
        text.replace(self.dir.path().canonicalize().unwrap().to_str().unwrap(), "$DIR")
    }

    pub fn line(&self, line: &str) -> String {
        self.run(&line.split(' ').collect::<Vec<_>>())
    }

    /// Each of `lines`, followed by what it prints.
    pub fn session(&self, lines: &[&str]) -> String {
        lines.iter().map(|line| format!("$ smithers {line}\n{}", self.line(line))).collect()
    }

    pub fn json(&self, line: &str) -> serde_json::Value {
        let text = self.line(line);
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text}"))
    }

    /// Starts a run with the real engine. Aborting the handle is like killing its process.
    pub async fn start(&self, run: &str, workflow: fn() -> Workflow) -> JoinHandle<Outcome> {
        let runner = Runner::new().db(self.db(run).await);
        tokio::spawn(async move { runner.run(workflow()).await.unwrap_or_else(Outcome::from) })
    }

    pub fn await_questions(&self, number: usize) {
        eventually("the run asks", || {
            self.line("show --json").matches("\"request\"").count() == number
        });
    }

    /// Starts `smithers ui`, and gives the address that it prints.
    pub fn serve(&self) -> (Running, String) {
        let mut command = self.command(&["ui"]);
        let mut server =
            Running(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let address = BufReader::new(server.0.stdout.take().unwrap()).lines().next();
        (server, address.unwrap().unwrap())
    }
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(30));
    }
}

/// A client that uses no proxy, and takes any status as an answer.
pub fn http() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().into()
}
