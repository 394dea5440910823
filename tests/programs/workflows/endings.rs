//! Small workflows for what a summary says, and for resumes on another branch.

use smithers::prelude::*;

#[component]
fn Forgetful() -> Workflow {
    let ralph = use_ralph();
    on_mount(move || {
        let task = ralph.register_task();
        std::thread::spawn(move || {
            while !std::path::Path::new("go").exists() {
                std::thread::sleep(Duration::from_millis(10));
            }
            ralph.complete_task(task);
        });
    });
    workflow! {}
}

/// One of several small workflows.
#[smithers::main]
fn endings(#[arg(index = 1)] case: String) -> Workflow {
    let phase = create_persisted("phase", "plan".to_owned());
    workflow! {
        match case.as_str() {
            "caught" => {
                <Try><Command name="lint" run="echo untidy; exit 3" /></Try>
                <Command name="middle" run="sh middle.sh" />
                <Try><Fail reason="no route" /></Try>
            }
            "branch-in-use" => {
                <Try><Worktree branch="taken"><Command run="echo work >>log" /></Worktree></Try>
            }
            "prompt-file" => {
                <Try><Claude><Prompt file="review.md" /></Claude></Try>
            }
            "codex" => {
                <Try><Codex>"Work."</Codex></Try>
            }
            "program" => {
                <Try><Command run={["no-such-linter"]} /></Try>
            }
            "loops" => {
                <Ralph>
                    if phase.get() == "plan" {
                        phase.set("biuld".into());
                    }
                    if phase.get() == "build" {
                        <Command run="echo build >>log" />
                    }
                </Ralph>
                <Ralph max_iterations=3>
                    if std::path::Path::new("ready").exists() {
                        <Break />
                    }
                </Ralph>
            }
            "task" => <Forgetful />,
            "worktree" => {
                <Parallel>
                    <Worktree name="feat/x" branch="feature">
                        <Command run="test -e \"$HOME/in-worktree\"" />
                    </Worktree>
                    <Command run="test -e \"$HOME/in-place\"" />
                </Parallel>
            }
            "switching-task" => {
                <Task run={async || {
                    std::process::Command::new("git").args(["switch", "-qc", "own"]).status()?;
                    Ok(())
                }} />
                <Command run="sh middle.sh" />
            }
            _ => <Fail reason="there is no such case" />,
        }
    }
}
