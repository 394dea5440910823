//! Short runs of the CLI that call no model, for what only it can tell.

use serde_json::Value;

use super::config::{Config, Source, profile_in};
use super::errors::sandbox_failure;
use super::invocation::{CONFINED, config_argument};
use super::{CREDENTIALS, NAME};
use crate::agent::{Failure, FailureKind, Settings};
use crate::json;
use crate::process::{Ending, Exit, Process, ProcessError, Supervision};

/// The names of the MCP servers that it would start.
pub(super) async fn mcp_servers(
    settings: &Settings,
    config: &Config,
    supervision: &Supervision,
) -> Result<Vec<String>, Failure> {
    if settings.isolated {
        // The listing cannot be told to ignore the user's configuration.
        let system = config.layers.iter().filter(|layer| layer.source == Source::System);
        let tables = system.filter_map(|layer| layer.table["mcp_servers"].as_object());
        return Ok(tables.flat_map(|servers| servers.keys().cloned()).collect());
    }
    let mut process = settings.process(NAME, CREDENTIALS);
    if let Some(profile) = profile_in(&settings.args) {
        process.args.push(format!("--profile={profile}"));
    }
    process.args.extend(["mcp", "list", "--json"].map(String::from));
    process.args.extend(CONFINED.iter().map(config_argument));
    let refusal = |kind, cause: String| {
        Failure::new(
            kind,
            format!("`{NAME} mcp list`, which finds the servers to turn off, {cause}"),
        )
    };
    let servers = match output(process, supervision).await {
        // The attempt fails in the same way, and gives the remedy.
        Err(ProcessError::NotFound(_) | ProcessError::NoDirectory(_)) => return Ok(Vec::new()),
        Err(error) => return Err(refusal(FailureKind::Other, format!("failed: {error}"))),
        Ok((listing, exit)) if exit.ending.success() => json::parse(&listing).ok(),
        Ok((_, Exit { ending, stderr, .. })) => {
            let kind = match ending {
                Ending::Stopped => FailureKind::Stopped,
                Ending::Exited(..=128) => FailureKind::Settings,
                _ => FailureKind::Transient,
            };
            return Err(refusal(kind, format!("{ending}: {}", stderr.trim())));
        }
    };
    let Some(Value::Array(servers)) = servers else {
        return Err(refusal(FailureKind::Other, format!("gave no list; update `{NAME}`")));
    };
    Ok(servers.iter().map(|server| json::text(&server["name"]).to_owned()).collect())
}

/// Fails if the sandbox that these overrides make cannot start. Unless Codex has files to read
/// as it starts, it tells that only to the model.
pub(super) async fn check_sandbox(
    settings: &Settings,
    overrides: &[String],
    supervision: &Supervision,
) -> Result<(), Failure> {
    let mut process = settings.process(NAME, CREDENTIALS);
    process.args.push("sandbox".into());
    process.args.extend(overrides.iter().map(config_argument));
    process.args.extend(["--", "/bin/sh", "-c", ":"].map(String::from));
    match output(process, supervision).await {
        Ok((_, Exit { ending: Ending::Exited(1..=128), stderr, .. })) => {
            Err(sandbox_failure(&stderr))
        }
        _ => Ok(()),
    }
}

async fn output(
    process: Process,
    supervision: &Supervision,
) -> Result<(String, Exit), ProcessError> {
    let mut lines = process.lines(supervision)?;
    let mut output = String::new();
    while let Some(line) = lines.next().await {
        output += &line;
    }
    Ok((output, lines.finish().await?))
}
