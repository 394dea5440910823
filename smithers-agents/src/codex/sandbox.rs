//! Codex below a `<Sandbox>`.
//!
//! The whole CLI is confined, but keeps the network and its login. Its own sandbox takes those away
//! from its commands.

use super::config::Config;
use super::permissions::Permissions;
use super::{NAME, home};
use crate::agent::{Failure, Settings, make_own_dir};
use crate::process::{AgentCli, Confinement, Supervision};
use crate::scratch::Scratch;

/// Codex would run the user's notifier outside its own sandbox.
pub(super) const NO_NOTIFIER: &str = "notify=[]";
/// What commands read in Codex's own folder: its skills, and the programs that it puts on `PATH`.
const READABLE: &[&str] = &["packages", "skills", "tmp"];
/// What the user's later sessions obey, in that folder.
const USER_SETTINGS: &[&str] = &["AGENTS.md", "config.toml", "rules"];

/// Refuses hooks, which Codex runs outside its own sandbox. Turning them off could drop a guard.
pub(super) fn check(settings: &Settings, config: &Config) -> Result<(), Failure> {
    if settings.isolated || config.merged["features"]["hooks"] == false {
        return Ok(());
    }
    let mut files = vec![make_own_dir(NAME, home(settings))?.join("hooks.json")];
    if config.is_trusted {
        for folder in config.checkout.folders() {
            files.push(folder.join(".codex/hooks.json"));
        }
    }
    files.retain(|file| file.exists());
    for layer in &config.layers {
        // `state` only records which hooks are trusted.
        if layer.table["hooks"].as_object().is_some_and(|it| it.keys().any(|key| key != "state")) {
            files.push(layer.path.clone());
        }
    }
    match files.first() {
        Some(file) => Err(Failure::settings(format!(
            "a `<Sandbox>` cannot confine the hooks in `{}`, which {NAME} runs with its own network \
             and login; make the step `isolated`, to do without them",
            file.display()
        ))),
        None => Ok(()),
    }
}

/// Gives commands what the sandbox allows, such as a commit, and keeps them from Codex's login.
pub(super) async fn confine_shell(
    permissions: &mut Permissions,
    settings: &Settings,
    config: &Config,
    confinement: &Confinement,
) -> Result<(), Failure> {
    let mut entries = Vec::new();
    if permissions.allows_writing() {
        if let Some(notice) = &mut permissions.notice {
            *notice = format!(
                "{NAME} gets only what its `<Sandbox>` allows, though its configuration permits more"
            );
        }
        let dir = &config.checkout.dir;
        for path in confinement.other_writable_paths(dir, &settings.env).await {
            entries.push((path, "write"));
        }
    }
    let own_dir = make_own_dir(NAME, home(settings))?;
    if !confinement.is_writable(&own_dir) {
        for name in READABLE {
            // Codex's sandbox sometimes fails to start over a readable path that is missing.
            entries.push((make_own_dir(NAME, Some(own_dir.join(name)))?, "read"));
        }
        entries.push((own_dir, "deny"));
    }
    for (path, access) in entries {
        // What the user's own profile says of a path stands.
        permissions.filesystem.entry(path.display().to_string()).or_insert(access.into());
    }
    permissions.has_network = confinement.has_network();
    Ok(())
}

/// What the CLI itself runs under, with the files that `scratch` has so far.
pub(super) fn supervision_of_cli(
    settings: &Settings,
    supervision: &Supervision,
    scratch: &Scratch,
) -> Result<Supervision, Failure> {
    let Some(confinement) = &supervision.confinement else { return Ok(supervision.clone()) };
    let own_dir = make_own_dir(NAME, home(settings))?;
    let mut read_only = scratch.paths();
    read_only.extend(USER_SETTINGS.iter().map(|name| own_dir.join(name)));
    let cli = AgentCli { writable: vec![own_dir], read_only, live_settings: None };
    Ok(supervision.clone().with_confinement(Some(confinement.for_agent_cli(cli))))
}
