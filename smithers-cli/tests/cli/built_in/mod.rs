//! `smithers run`, on real repositories.

mod build;
mod earlier_work;
mod fix;
mod launcher;
mod names;
mod plan;
mod real_clis;
mod review;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use smithers_testkit::{Repository, Sandbox};

use crate::sandbox::Running;

struct Project {
    sandbox: Sandbox,
    repo: Repository,
}

impl Project {
    fn new(setup: &str) -> Self {
        let sandbox = Sandbox::new();
        let repo = Repository::new(&sandbox, setup);
        Self { sandbox, repo }
    }

    #[track_caller]
    fn sh(&self, script: &str) -> String {
        self.repo.sh(script)
    }

    /// The subjects of a branch's commits, oldest first.
    fn log(&self, branch: &str) -> String {
        self.sh(&format!("git log --reverse --format=%s {branch}")).replace('\n', ", ")
    }

    fn smithers(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_smithers"));
        command.env_clear().envs(self.sandbox.env()).current_dir(self.sandbox.dir());
        command.args(arguments).stdin(Stdio::null());
        command
    }

    /// `smithers run`, with a script in which each turn costs a dollar. So the cost counts the calls,
    /// and a call that should not be made finds no turn.
    fn scripted(&self, arguments: &[&str], turns: &[Value]) -> Command {
        let mut turns = turns.to_vec();
        for turn in &mut turns {
            turn["cost_usd"] = turn.get("cost_usd").cloned().unwrap_or(1.into());
        }
        let script = self.sandbox.write("script.json", &json!(turns).to_string());
        let mut command = self.smithers(&["run"]);
        command.args(arguments).arg("--agent-script").arg(script);
        command
    }

    fn run(&self, arguments: &[&str], turns: &[Value]) -> Ran {
        run(&mut self.scripted(arguments, turns))
    }

    /// Kills the run in the call that would play `turns[index]`, once its log has each of `signs`
    /// in a line. It leaves the script as given.
    fn kill_in(&self, arguments: &[&str], turns: &[Value], index: usize, signs: &[&str]) {
        let mut slow = turns.to_vec();
        slow[index]["delay_ms"] = 600_000.into();
        // Whether its cost was recorded before the kill would be a matter of timing.
        slow[index]["cost_usd"] = 0.into();
        let mut command = self.scripted(arguments, &slow);
        let mut running = Running(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut log = BufReader::new(running.0.stderr.take().unwrap()).lines();
        assert!(log.any(|line| signs.iter().all(|sign| line.as_ref().unwrap().contains(sign))));
        drop(running);
        self.scripted(arguments, turns);
    }
}

/// An agent's turn that writes a file, when its prompt has `cue`.
fn writes(cue: &str, file: &str, text: &str) -> Value {
    json!({"prompt_contains": cue, "reply": "Done.", "write": {file: text}})
}

fn approves() -> Value {
    json!({"step": "review", "data": {"feedback": "", "approved": true}, "repeat": true})
}

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Ran {
    /// The id of the execution that it began.
    fn id(&self) -> &str {
        let (_, rest) = self.stderr.split_once("execution ").unwrap();
        rest.lines().next().unwrap()
    }

    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}", self.stderr);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{text}` is not in:\n{}", self.stderr);
        self
    }

    /// The scripted calls of the whole execution.
    #[track_caller]
    fn paid(self, calls: u32) -> Self {
        let totals =
            self.stderr.lines().rfind(|line| line.contains(" after ") && line.contains(", cost "));
        assert!(totals.unwrap().contains(&format!("cost ${calls}.00")), "{}", self.stderr);
        self
    }
}
