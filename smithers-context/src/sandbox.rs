//! Confining the processes of the steps below.

use std::path::{Path, PathBuf};
use std::time::Duration;

use smithers_core::engine::{Step, container};
use smithers_core::{
    Children, Failure, Halt, Workflow, component, provide_context, use_context, use_db,
};
use smithers_process::{Confinement, ConfinementRequest};

use crate::use_dir;

/// How often the notices of running processes are passed on.
const NOTICE_INTERVAL: Duration = Duration::from_secs(1);

/// Files and folders. One may be relative to [`use_dir`], or begin with `~/`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Paths(Vec<PathBuf>);

impl<P: AsRef<Path>> From<&[P]> for Paths {
    fn from(paths: &[P]) -> Self {
        Self(paths.iter().map(|path| path.as_ref().to_owned()).collect())
    }
}

impl<P: AsRef<Path>, const N: usize> From<[P; N]> for Paths {
    fn from(paths: [P; N]) -> Self {
        paths.as_slice().into()
    }
}

impl<P: AsRef<Path>> From<Vec<P>> for Paths {
    fn from(paths: Vec<P>) -> Self {
        paths.as_slice().into()
    }
}

/// Confines the agents, commands, checks, hooks and set-up below it. Its value is its children's.
///
/// They can write only to their directory and a temporary one. They have no network, cannot read the
/// usual credentials, and cannot change git's hooks and configuration or the run's record. It needs
/// Linux and bubblewrap, and fails before its children start if it cannot be enforced.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # use smithers_context::Sandbox;
/// # #[component] fn Build() -> Workflow { workflow! {} }
/// # fn _f() -> Workflow {
/// workflow! {
///     <Sandbox network writable={["~/.cargo/registry"]} hide={[".env"]}>
///         <Build />
///     </Sandbox>
/// }
/// # }
/// # fn main() {}
/// ```
#[component]
pub fn Sandbox<T>(
    /// More paths to write to. Each must exist, or end in `/` to have a folder made.
    #[prop(into, default)]
    writable: Paths,
    /// Allows the network, including this machine's own ports.
    network: bool,
    /// More paths that cannot be read. A pattern is refused, and so is what git tracks.
    #[prop(into, default)]
    hide: Paths,
    children: Children<T>,
) -> Workflow<T> {
    container(async move |step| {
        let request = ConfinementRequest {
            dir: use_dir(),
            writable: writable.0,
            hidden: hide.0,
            has_network: network,
            database: use_db().path().map(Path::to_owned),
        };
        let outer = use_context::<Confinement>();
        let confinement = Confinement::new(request, outer.as_ref())
            .await
            .map_err(|error| Halt::Failed(Failure::new(error.to_string()).into_setup_fault()))?;
        provide_context(confinement.clone());

        let mut running = std::pin::pin!(children.run());
        loop {
            let ended = tokio::time::timeout(NOTICE_INTERVAL, &mut running).await;
            pass_on_notices(&step, &confinement);
            if let Ok(result) = ended {
                return result;
            }
        }
    })
}

fn pass_on_notices(step: &Step, confinement: &Confinement) {
    for notice in confinement.take_notices() {
        step.lasting_notice(notice);
    }
}
