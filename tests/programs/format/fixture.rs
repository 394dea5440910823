//! Putting a run from `tests/fixtures/open-steps` back as its kill left it. `record` there made them.

use std::path::{Path, PathBuf};
use std::process::Command;

use smithers::db::engine::now;
use smithers::db::{Millis, locate};
use smithers_testkit::{API_KEY, Sandbox};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use crate::program::*;

pub struct Fixture {
    pub sandbox: Sandbox,
    case: &'static str,
    /// The log of what had run before the kill.
    ran_before: Vec<String>,
    /// The latest moment that the database names. In a run that was waiting, that is the deadline.
    pub deadline: Millis,
}

impl Fixture {
    /// The run, a moment after its kill.
    pub async fn restore(case: &'static str) -> Self {
        Self::with_time_left(case, 0).await
    }

    /// The run, with this many milliseconds left of its wait.
    pub async fn with_time_left(case: &'static str, left: Millis) -> Self {
        // Building the program must not use up the wait.
        executable("test-open-steps");
        let sandbox = Sandbox::new();
        for tool in ["claude", "work"] {
            sandbox.fake(tool, &read(&sandbox, &format!("bin/{tool}")));
        }
        let script = format!("{case}.sh");
        if folder().join(&script).exists() {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &read(&sandbox, &script)]);
            run(&mut confined(&sandbox, shell)).expect(0);
        }

        let deadline = now() + left;
        let dump = with_times(&read(&sandbox, &format!("{case}.sql")), deadline);
        let ran_before = dump.lines().filter_map(|line| line.strip_prefix("-- ran: "));
        let ran_before = ran_before.map(str::to_owned).collect();
        let fixture = Self { sandbox, case, ran_before, deadline };
        std::fs::create_dir_all(fixture.database().parent().unwrap()).unwrap();
        fixture.execute(&dump).await;
        fixture
    }

    pub fn database(&self) -> PathBuf {
        locate(&self.sandbox.dir())
    }

    /// Opens the database without Smithers, so that nothing migrates it.
    pub async fn connect(&self) -> SqliteConnection {
        let options = SqliteConnectOptions::new()
            .filename(self.database())
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal);
        SqliteConnection::connect_with(&options).await.unwrap()
    }

    pub async fn execute(&self, script: &str) {
        let mut connection = self.connect().await;
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    }

    /// The command that was killed, with more flags.
    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = program(&self.sandbox, "test-open-steps", flags);
        command.arg(self.case);
        command.env("SANDBOX", self.sandbox.dir().parent().unwrap());
        command.env("CLAUDE_CODE_OAUTH_TOKEN", API_KEY);
        command
    }

    /// Runs that command, which must take the execution up and complete it.
    #[track_caller]
    pub fn finish(&self, flags: &[&str]) -> Ran {
        run(&mut self.command(flags)).expect(0).says("resuming ").says("completed after")
    }

    /// What has run since the kill. An agent's new conversation is listed without its id.
    pub fn ran(&self) -> Vec<String> {
        let mut ran = Vec::new();
        for line in self.sandbox.read("log").unwrap_or_default().lines() {
            ran.push(match line.split_once(" starts ") {
                Some((task, _id)) => format!("{task} starts"),
                None => line.to_owned(),
            });
        }
        ran
    }

    /// The id of the conversation that `task` had started before the kill.
    pub fn conversation_of(&self, task: &str) -> &str {
        let prefix = format!("{task} starts ");
        self.ran_before.iter().find_map(|line| line.strip_prefix(&prefix)).unwrap()
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/open-steps")
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    let text = std::fs::read_to_string(folder().join(name)).unwrap();
    text.replace("@SANDBOX@", sandbox.dir().parent().unwrap().to_str().unwrap())
}

/// Fills in each `@TIME+5@`, so that the latest of them is `latest`.
fn with_times(dump: &str, latest: Millis) -> String {
    let mut parts = dump.split("@TIME");
    let mut filled = parts.next().unwrap().to_owned();
    let mut times = Vec::new();
    for part in parts {
        let (offset, rest) = part.split_once('@').unwrap();
        times.push((offset.parse::<Millis>().unwrap(), rest));
    }
    let greatest = times.iter().map(|(offset, _)| *offset).max().unwrap();
    for (offset, rest) in times {
        filled += &(latest - greatest + offset).to_string();
        filled += rest;
    }
    filled
}
