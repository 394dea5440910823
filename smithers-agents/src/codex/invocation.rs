//! The arguments and input of one run of `codex exec`.

use std::fmt::Display;

use serde_json::Value;

use super::config::{Config, PROFILE_SUFFIX, Source, profile_in};
use super::permissions::Permissions;
use super::rollout::Rollout;
use super::setup::Setup;
use super::{CREDENTIALS, NAME, home, probes, sandbox};
use crate::agent::{Failure, Request, Settings, check_nesting};
use crate::json::to_toml;
use crate::process::{Process, Supervision};
use crate::schema;
use crate::scratch::Scratch;

const INSTRUCTIONS: &str = "developer_instructions";

const UNATTENDED: &[&str] = &[
    "approval_policy=\"never\"",
    "features.unbounded_connection_retries=false",
    // What subagents spend is reported nowhere.
    "agents.enabled=false",
    "features.multi_agent_v2=false",
];
/// Overrides for the ways in which a user's configuration reaches past the sandbox.
pub(super) const CONFINED: &[&str] = &[
    "web_search=\"disabled\"",
    "features.apps=false",
    "features.plugins=false",
    "features.browser_use=false",
    "features.computer_use=false",
];
/// Overrides for the set-up that is outside configuration files.
const ISOLATED: &[&str] = &[
    "features.apps=false",
    "features.hooks=false",
    "features.plugins=false",
    "project_doc_max_bytes=0",
    "skills.include_instructions=false",
];

/// One run of the CLI, ready to start.
pub(super) struct Invocation {
    pub process: Process,
    /// What it runs under.
    pub supervision: Supervision,
    /// The overrides that make its sandbox, if it has one.
    pub sandbox: Option<[String; 2]>,
    /// What it cannot take from the user's set-up.
    pub notices: Vec<String>,
}

pub(super) fn strict_schema(request: &Request) -> Result<Option<Value>, Failure> {
    let Some(schema) = &request.schema else { return Ok(None) };
    schema::for_codex(schema).map(Some).map_err(|error| Failure::settings(error.to_string()))
}

pub(super) fn config_argument(setting: impl Display) -> String {
    format!("--config={setting}")
}

pub(super) async fn prepare(
    request: &Request,
    supervision: &Supervision,
    scratch: &mut Scratch,
) -> Result<Invocation, Failure> {
    let settings = &request.settings;
    let config = Config::load(settings)?;
    let setup = Setup::new(settings, &config)?;
    let mut permissions = Permissions::new(settings, &config)?;
    let mut notices = setup.notices.clone();

    let mut process = settings.process(NAME, CREDENTIALS);
    process.credentials.extend(config.provider_variables());
    process.env = setup.env.clone().then(&settings.env);
    process.args.extend(["exec", "--json", "--skip-git-repo-check"].map(String::from));
    if settings.isolated {
        process.args.extend(["--ignore-user-config", "--ignore-rules"].map(String::from));
    }

    let mut overrides = overrides(settings, &setup);
    if let Some(confinement) = &supervision.confinement {
        sandbox::check(settings, &config)?;
        check_nesting(supervision).await?;
        sandbox::confine_shell(&mut permissions, settings, &config, confinement).await?;
        overrides.push(sandbox::NO_NOTIFIER.to_owned());
    }
    let mut sandbox = None;
    if settings.dangerously_skip_permissions {
        if permissions.denies_reading() {
            return Err(Failure::settings(format!(
                "under `dangerously_skip_permissions`, {NAME} could read the paths that your \
                 permission profile denies; remove that prop, or make the step `isolated`"
            )));
        }
        process.args.push("--sandbox=danger-full-access".into());
    } else {
        overrides.extend(permissions.overrides());
        sandbox = Some(permissions.overrides());
        notices.extend(permissions.notice);
        let supervision = sandbox::supervision_of_cli(settings, supervision, scratch)?;
        let servers = probes::mcp_servers(settings, &config, &supervision).await?;
        if !servers.is_empty() {
            overrides.push(turn_off(&servers));
            notices.push(format!(
                "{NAME} starts the MCP servers in its configuration ({}) only under \
                 `dangerously_skip_permissions`",
                servers.join(", ")
            ));
        }
    }
    process.args.extend(overrides.iter().map(config_argument));

    if let Some(model) = &settings.model {
        process.args.push(format!("--model={model}"));
    }
    if let Some(schema) = strict_schema(request)? {
        let path = scratch.file(".json", &schema::to_text(&schema))?;
        process.args.push(format!("--output-schema={path}"));
    }
    add_instructions(request, &config, &setup, &mut process, scratch)?;
    process.args.extend(settings.args.iter().cloned());
    if let Some(id) = request.conversation.continued_id() {
        process.args.extend(["resume", id].map(String::from));
    }
    process.args.push("-".into());
    process.stdin.push_str(&request.prompt);
    let supervision = sandbox::supervision_of_cli(settings, supervision, scratch)?;
    Ok(Invocation { process, supervision, sandbox, notices })
}

/// The overrides other than the sandbox's. A later one wins.
fn overrides(settings: &Settings, setup: &Setup) -> Vec<String> {
    let mut fixed = UNATTENDED.to_vec();
    if settings.isolated {
        fixed.extend(ISOLATED);
    }
    if !settings.dangerously_skip_permissions {
        fixed.extend(CONFINED);
    }
    let mut overrides = setup.overrides.clone();
    overrides.extend(fixed.into_iter().map(str::to_owned));
    if let Some(effort) = &settings.effort {
        overrides.push(format!("model_reasoning_effort={}", to_toml(&effort.as_str().into())));
    }
    overrides
}

/// MCP servers would run outside the sandbox, and can only be turned off by name.
fn turn_off(servers: &[String]) -> String {
    let mut table = serde_json::Map::new();
    for name in servers {
        table.insert(name.clone(), serde_json::json!({"enabled": false}));
    }
    format!("mcp_servers={}", to_toml(&table.into()))
}

/// Adds the step's instructions to the user's own.
fn add_instructions(
    request: &Request,
    config: &Config,
    setup: &Setup,
    process: &mut Process,
    scratch: &mut Scratch,
) -> Result<(), Failure> {
    let settings = &request.settings;
    let layer = config.layer_with(INSTRUCTIONS).filter(|_| !settings.isolated);
    let source = layer.map(|layer| layer.source);
    let users = layer.and_then(|layer| layer.table[INSTRUCTIONS].as_str());
    let (loaded, inherited) = match source {
        Some(Source::MainCheckout) => (None, users),
        _ => (users, None),
    };
    let mut added = Vec::from_iter(inherited);
    added.extend(setup.instructions.iter().chain(&settings.system_prompt).map(String::as_str));
    if added.is_empty() {
        return Ok(());
    }
    let added = added.join("\n\n");
    let home = home(settings);

    // A profile in Codex's own folder is the only way to give instructions from a file. There can
    // be only one, a project's configuration overrides it, and an isolated step ignores it.
    let can_use_profile = !settings.isolated
        && source != Some(Source::Project)
        && profile_in(&settings.args).is_none();
    let mut is_delivered = false;
    if can_use_profile && let Some(home) = &home {
        let all: Vec<&str> = loaded.into_iter().chain([added.as_str()]).collect();
        let profile = format!("{INSTRUCTIONS} = {}\n", to_toml(&all.join("\n\n").into()));
        let path = scratch.file_in(home, PROFILE_SUFFIX, &profile)?;
        let file_name = path.file_name().unwrap_or_default().to_string_lossy();
        process.args.push(format!("--profile={}", file_name.trim_end_matches(PROFILE_SUFFIX)));
        is_delivered = true;
    }
    // A continued conversation keeps the instructions that it began with, and ignores a profile's.
    if let Some(id) = request.conversation.continued_id() {
        is_delivered = home.is_some_and(|home| Rollout::new(&home, id).holds(&added));
    }
    if !is_delivered {
        process.stdin = format!("<instructions>\n{added}\n</instructions>\n\n");
    }
    Ok(())
}
