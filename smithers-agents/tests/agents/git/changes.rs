//! The function that wraps all work which may change files.

use std::fmt::Debug;

use parking_lot::Mutex;
use smithers::{Task, workflow};
use smithers_agents::git::{Commit, Merge, Worktree};
use smithers_agents::{Agents, Claude, Command, ScriptedAgent, Turn};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};

use super::Project;

/// The step and the directory of each call of `change_files`, from every test in this program.
static CALLS: Mutex<Vec<Vec<String>>> = Mutex::new(Vec::new());

struct Recorder;

impl tracing::Subscriber for Recorder {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        metadata.name() == "change_files"
    }

    fn new_span(&self, span: &Attributes<'_>) -> Id {
        let mut fields = Vec::new();
        span.record(&mut |_: &Field, value: &dyn Debug| fields.push(format!("{value:?}")));
        CALLS.lock().push(fields);
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &tracing::Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[tokio::test]
async fn agents_commands_commits_and_merges_work_inside_change_files_with_their_directory() {
    tracing::subscriber::set_global_default(Recorder).unwrap();
    let project = Project::new().await;
    let script = ScriptedAgent::new([Turn::reply("Done.")]);
    let runner = Agents::new().scripted(script).dir(project.sandbox.dir()).runner();
    let workflow = workflow! {
        <Worktree branch="observed">
            <Task run={|| ()} />
            <Command run="mkdir sub; touch sub/new" />
            <Claude dir="sub">"Look."</Claude>
            <Commit message="Add a file" />
            <Merge />
        </Worktree>
    };
    runner.run(workflow).await.unwrap();

    let mut calls = Vec::new();
    for fields in CALLS.lock().iter() {
        // The worktree's folder is named after its branch, with a hash at the end.
        if let Some((_, rest)) = fields[1].split_once("/observed-") {
            let subdir = rest.trim_start_matches(|c: char| c.is_ascii_hexdigit());
            calls.push(format!("{} in .{subdir}", fields[0].trim_matches('"')));
        }
    }
    let expected = ["Command in .", "Claude in ./sub", "Commit in .", "Merge in ."];
    assert_eq!(calls, expected.map(|call| format!("Worktree/{call}")));
}
