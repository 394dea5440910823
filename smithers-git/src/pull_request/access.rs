//! Keeping `gh`'s tokens from other processes, and finding missing access before anything is spent.
//!
//! `workflow!` calls [`prepare_for_pull_request!`](crate::prepare_for_pull_request) at the top of
//! each workflow in which it sees the element.

use std::collections::HashMap;
use std::path::PathBuf;

use smithers_context::{supervision, use_dir};
use smithers_core::engine::Step;
use smithers_core::{Failure, Halt};
pub use smithers_process::__inventory as inventory;
use smithers_process::Credentials;

use super::PullRequest;
use super::github::GitHub;
use super::remote::Remote;
use crate::repository::Repository;

/// Declares the tokens for the whole program, and checks the access if the step `is_certain` to come.
#[doc(hidden)]
#[macro_export]
macro_rules! prepare_for_pull_request {
    ($component:path, $is_certain:literal) => {{
        #[allow(unused_imports)]
        use $crate::__access::OtherComponent as _;
        $crate::__access::inventory::submit!(<$component>::SMITHERS_CREDENTIALS);
        if $is_certain {
            <$component>::smithers_check_access().await?;
        }
    }};
}

/// A user's own component may have the same name. For that one, these do nothing.
pub trait OtherComponent {
    /// The variables to withhold.
    const SMITHERS_CREDENTIALS: Credentials = Credentials::__new(&[]);

    /// Runs before the first step.
    fn smithers_check_access() -> std::future::Ready<Result<(), Halt>> {
        std::future::ready(Ok(()))
    }
}

impl<T> OtherComponent for T {}

impl PullRequest {
    #[doc(hidden)]
    pub const SMITHERS_CREDENTIALS: Credentials = Credentials::__new(&[
        "GH_ENTERPRISE_TOKEN",
        "GH_TOKEN",
        "GITHUB_ENTERPRISE_TOKEN",
        "GITHUB_TOKEN",
    ]);

    #[doc(hidden)]
    pub async fn smithers_check_access() -> Result<(), Halt> {
        let Some(step) = Step::current() else { return Ok(()) };
        // A step may yet make the repository. If none does, the `<Worktree>` says so.
        if smithers_db::engine::git_dir_of(&use_dir()).is_none() {
            return Ok(());
        }
        connect(&step, &crate::open_repository(&step).await?).await.map(drop)
    }

    /// Fails unless a pull request could be opened from the repository of the current directory.
    ///
    /// Call it in a `<Task>` before the first agent, where the element itself is behind a condition.
    pub async fn check_access() -> anyhow::Result<()> {
        Self::smithers_check_access().await.map_err(Halt::into_error)
    }
}

/// For each repository whose access this run has checked, the present name of its remote's.
#[derive(Default)]
struct Checked(tokio::sync::Mutex<HashMap<PathBuf, String>>);

/// The remote and its API. The first call of a run makes sure that both let the user in.
pub(super) async fn connect(step: &Step, repo: &Repository) -> Result<(Remote, GitHub), Halt> {
    // Unlike git's work on the disk, a wait for the network ends when the run is stopped.
    let mut git = repo.git.clone();
    git.supervision.stop = supervision(step).stop;
    let remote = Remote::find(Repository { git, ..repo.clone() }).await.map_err(setup_fault)?;
    let mut github = GitHub::of(&remote);

    let checked = step.run_local::<Checked>();
    let mut checked = checked.0.lock().await;
    github.repository = match checked.get(&repo.common_dir) {
        Some(name) => name.clone(),
        None => {
            let name = github.present_name().await?;
            remote.try_push().await?;
            checked.insert(repo.common_dir.clone(), name.clone());
            name
        }
    };
    Ok((remote, github))
}

/// No agent can mend access or the network, and a resume tries again.
pub(super) fn setup_fault(error: anyhow::Error) -> Halt {
    Halt::Failed(Failure::new(format!("{error:#}")).into_setup_fault())
}
