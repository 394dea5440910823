//! Counting the iterations that changed nothing, for `stall_after`.
//!
//! Steps tell the loop what their checkpoints hold, with [`Step::note_files`]. That is stored as it
//! comes, so a resume goes on counting.

use crate::failure::Halt;
use crate::journal::{SeenFiles, Stall, facts};
use crate::reactive::use_context;
use crate::step::{FilesHook, Step};

/// What the next iteration would begin with. With `restarts`, the one that has ended does not count.
pub(super) async fn judge(ralph: &Step, restarts: bool) -> Result<Stall, Halt> {
    let node = &ralph.node;
    if !node.has_fact(facts::STALL) {
        // There was no iteration before, or none that was watched.
        node.remember(facts::STALL, &Stall { has_unknown_changes: true, ..Stall::default() });
    }
    if let Some(FilesHook(files)) = use_context() {
        ralph.unless_interrupted(files.look(ralph)).await??;
    }

    let ended = node.recall(facts::STALL)?.unwrap_or_default();
    let mut next = Stall::default();
    if !restarts && !node.has_fact(facts::CHANGED_STATE) && !changed_files(&ended) {
        next.count = ended.count + 1;
    }
    for (directory, seen) in ended.directories {
        if let Some(first) = seen.last {
            next.directories.insert(directory, SeenFiles { first, last: None });
        }
    }
    Ok(next)
}

/// Call it just after the iteration has opened. A resume loads only the rows that follow that.
pub(super) fn begin_iteration(ralph: &Step, stall: &Stall) {
    ralph.node.forget(facts::CHANGED_STATE);
    ralph.node.forget(facts::STALL);
    ralph.node.remember(facts::STALL, stall);
}

fn changed_files(stall: &Stall) -> bool {
    let differs = |seen: &SeenFiles| seen.last.is_some_and(|last| last != seen.first);
    stall.has_unknown_changes || stall.directories.values().any(differs)
}
