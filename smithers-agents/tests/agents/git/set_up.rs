//! Which of git's failures are faults of set-up.

use smithers::{Flow, workflow};
use smithers_agents::git::{Merge, Worktree};

use super::{Project, Sh};

async fn is_setup_fault(flow: Flow<'_>) -> bool {
    let project = Project::new().await;
    project.sh("git branch taken");
    project.run(flow).await.failure().unwrap().is_setup_fault()
}

#[tokio::test]
async fn a_worktree_that_cannot_be_made_is_a_fault_of_set_up() {
    for (branch, base) in [("taken", "main"), ("work", "no-such-base"), ("no name", "main")] {
        let flow = workflow! { <Worktree branch={branch} base={base}><Sh run="true" /></Worktree> };
        assert!(is_setup_fault(flow).await, "{branch}");
    }
}

#[tokio::test]
async fn a_step_or_a_check_that_fails_in_a_worktree_is_not() {
    for (work, check) in [("false", "true"), ("echo new >a.txt", "false")] {
        let flow = workflow! {
            <Worktree branch="work"><Sh run={work} /><Merge check={check} /></Worktree>
        };
        assert!(!is_setup_fault(flow).await, "{work}");
    }
}
