//! The user's own set-up in a step. Most of these run the plain CLI beside it, on the same script.

mod claude;
mod claude_props;
mod codex;
mod codex_reports;
mod stand_ins;

use std::process::Stdio;

use smithers_agents::git::Worktree;
use smithers_agents::{AgentResult, Ask, ConfiguredAgent};
use smithers_core::workflow;
use smithers_testkit::{MockApi, Response, Variables};

use super::Trial;

impl Trial {
    /// Runs a CLI in the project, as its user would.
    fn plain(&self, command: &[&str], env: &Variables) {
        let mut cli = std::process::Command::new(self.sandbox.path("bin").join(command[0]));
        cli.args(&command[1..]).current_dir(self.sandbox.dir()).env_clear().envs(env);
        let run = cli.stdin(Stdio::null()).output().unwrap();
        assert!(run.status.success(), "{run:?}");
    }

    async fn ask(&self, agent: ConfiguredAgent) -> AgentResult<String> {
        let (sender, receiver) = std::sync::mpsc::channel();
        let workflow = workflow! {
            <Ask agent={agent} on_finished={|result| { sender.send(result).unwrap(); }}>"Work."</Ask>
        };
        self.runner().run(workflow).await.unwrap();
        receiver.try_recv().unwrap()
    }

    async fn ask_in_worktree(&self, agent: ConfiguredAgent) {
        let workflow =
            workflow! { <Worktree branch="work"> <Ask agent={agent}>"Work."</Ask> </Worktree> };
        self.runner().run(workflow).await.unwrap();
    }

    /// Which of these files in the sandbox exist. They are removed, ready for another run.
    fn made<'a>(&self, paths: &[&'a str]) -> Vec<&'a str> {
        let was_there = |path: &&str| std::fs::remove_file(self.sandbox.path(path)).is_ok();
        paths.iter().copied().filter(was_there).collect()
    }

    /// Writes files whose text is a mark to look for in what is sent.
    fn write_marks(&self, files: &[(&str, &str)]) {
        for (path, mark) in files {
            self.sandbox.write(path, mark);
        }
    }
}

/// A model that makes these calls, and then says that it is done.
fn calling(calls: impl IntoIterator<Item = Response>) -> MockApi {
    MockApi::start(calls.into_iter().chain([Response::text("Done.")]))
}

/// Which of these marks have reached the model.
fn sent<'a>(api: &MockApi, marks: &[&'a str]) -> Vec<&'a str> {
    let last = api.requests().len() - 1;
    marks.iter().copied().filter(|mark| api.was_sent(last, mark)).collect()
}

/// `text` as an editor on Windows saves it.
fn saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}
