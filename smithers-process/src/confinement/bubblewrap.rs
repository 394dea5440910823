//! The program that enforces a sandbox.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::mounts::{Access, Mounts};
use super::resolve;
use crate::command::{SHELL, find_on_path};
use crate::limits::SANDBOX_PROBE_TIMEOUT;
use crate::{Process, ProcessError, Supervision};

pub(super) const READ: &str = "--ro-bind-try";
pub(super) const SEAL: &str = "--remount-ro";

const NAMESPACES_REMEDY: &str = "It needs user namespaces. On Ubuntu, run `sudo sysctl \
    kernel.apparmor_restrict_unprivileged_userns=0`. Start a Docker container with `--security-opt \
    seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`. \
    Elsewhere, see that `sysctl user.max_user_namespaces` is above 0";

/// The `bwrap` on this program's own `PATH`, once it has been seen to work.
pub(super) async fn find() -> Result<PathBuf, ProcessError> {
    let Some(program) = find_on_path("bwrap") else {
        return Err(ProcessError::Sandbox(
            "`<Sandbox>` needs bubblewrap, which runs only on Linux, and `bwrap` is not on PATH; \
             install it, as with `sudo apt-get install bubblewrap`"
                .into(),
        ));
    };
    let arguments = arguments(&Mounts::default(), Path::new("/"), false, false);
    probe(&program, arguments, "cannot make a sandbox on this machine").await?;
    Ok(program)
}

pub(super) async fn check_nesting(program: &Path) -> Result<(), ProcessError> {
    let mut arguments = arguments(&Mounts::default(), Path::new("/"), true, true);
    arguments.push(program.into());
    arguments.extend(narrowing_arguments(false, &[], &[], &[]));
    probe(program, arguments, "cannot make one sandbox inside another, as an agent needs").await
}

async fn probe(program: &Path, words: Vec<OsString>, problem: &str) -> Result<(), ProcessError> {
    let mut arguments: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    arguments.extend([SHELL, "-c", ":"].map(Into::into));
    let process = Process::new(program.to_string_lossy(), arguments);
    let run = process.with_timeout(SANDBOX_PROBE_TIMEOUT).capture(&Supervision::default()).await?;
    if run.ending.success() {
        return Ok(());
    }
    let cause = match run.output.trim() {
        "" => format!("it {}", run.ending),
        output => output.to_owned(),
    };
    Err(ProcessError::Sandbox(format!("bubblewrap {problem} ({cause}). {NAMESPACES_REMEDY}")))
}

/// The arguments that come before the confined program.
///
/// There is no `--new-session` and no `--die-with-parent`: the process stays in its group, which has
/// no terminal, and where the watchdog gives it time to end.
pub(super) fn arguments(
    mounts: &Mounts,
    dir: &Path,
    has_network: bool,
    may_nest: bool,
) -> Vec<OsString> {
    // Root would otherwise keep the right to undo the mounts.
    let mut flags = vec!["--unshare-all", "--unshare-user", "--cap-drop", "ALL"];
    if has_network {
        flags.push("--share-net");
    }
    if may_nest && rustix::process::getuid().is_root() {
        // The kernel asks this of root before it may be root in a new user namespace.
        flags.extend(["--cap-add", "CAP_SETFCAP"]);
    }
    flags.extend(["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]);

    let mut arguments: Vec<OsString> = flags.into_iter().map(Into::into).collect();
    arguments.extend(mount_arguments(mounts));
    arguments.extend(["--chdir".into(), dir.into(), "--".into()]);
    arguments
}

/// The arguments of a second sandbox, inside the first, that only takes things away.
pub(super) fn narrowing_arguments(
    has_network: bool,
    hidden: &[PathBuf],
    readable: &[PathBuf],
    writable: &[PathBuf],
) -> Vec<OsString> {
    let mut flags = vec!["--unshare-user", "--cap-drop", "ALL", "--dev-bind", "/", "/"];
    if !has_network {
        flags.push("--unshare-net");
    }
    let mut mounts = Mounts::default();
    for path in hidden.iter().filter(|path| path.exists()) {
        mounts.set(resolve(path), Access::Hidden);
    }
    for path in readable {
        // A link is not resolved, so that what it leads to shows in its place.
        if let (Some(folder), Some(name)) = (path.parent(), path.file_name()) {
            mounts.set(resolve(folder).join(name), Access::Read);
        }
    }
    for path in writable {
        if hidden.iter().any(|folder| path.starts_with(resolve(folder))) {
            mounts.set(path.clone(), Access::Write);
        }
    }

    let mut arguments: Vec<OsString> = flags.into_iter().map(Into::into).collect();
    arguments.extend(mount_arguments(&mounts));
    arguments.push("--".into());
    arguments
}

fn mount_arguments(mounts: &Mounts) -> Vec<OsString> {
    let mut arguments: Vec<OsString> = Vec::new();
    let mut sealed = Vec::new();
    for (path, access) in mounts.iter() {
        let (flag, source) = match access {
            Access::Read => (READ, Some(path)),
            Access::Write => ("--bind-try", Some(path)),
            Access::Private => ("--tmpfs", None),
            Access::Link(target) => ("--symlink", Some(target.as_path())),
            Access::Hidden if path.is_dir() => {
                sealed.push(path);
                ("--tmpfs", None)
            }
            Access::Hidden => ("--dev-bind", Some(Path::new("/dev/null"))),
        };
        arguments.push(flag.into());
        arguments.extend(source.map(Into::into));
        arguments.push(path.into());
    }
    // This comes last, as mounts below a hidden folder need a place to be made in it.
    for path in sealed {
        arguments.extend([SEAL.into(), path.into()]);
    }
    arguments
}
