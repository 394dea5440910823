//! Work that Smithers does not run itself, registered as a task so that the loop waits for it.

use std::path::PathBuf;

use smithers::prelude::*;

/// Have an agent work from a file of notes, read afresh each round, until the check passes.
#[smithers::main]
fn custom_task(
    #[arg(long, default_value = "NOTES.md")] notes: PathBuf,
    #[arg(long, default_value = "cargo test")] check: String,
) -> Workflow {
    let text = create_persisted("notes", None::<String>);
    let passes = create_persisted("passes", false);
    workflow! {
        <Ralph max_iterations=3 until={passes}>
            <ReadOnThread file={notes} text={text} />
            match text.get() {
                Some(text) => <Claude>"Make `{check}` pass. These notes may help:\n\n{text}"</Claude>,
                None => <Fail reason={format!("cannot read {} as text", notes.display())} />,
            }
            <Command run={check} allow_failure on_finished={|tests| passes.set(tests.success())} />
        </Ralph>
    }
}

/// Stands for any library that works on its own threads and calls back.
#[component]
fn ReadOnThread(file: PathBuf, text: Signal<Option<String>>) -> Workflow {
    let ralph = use_ralph();
    on_mount(move || {
        let task = ralph.register_task();
        std::thread::spawn(move || {
            text.set(std::fs::read_to_string(file).ok());
            if text.with(Option::is_some) {
                ralph.complete_task(task)
            } else {
                ralph.fail_task(task)
            }
        });
    });
    workflow! {}
}
