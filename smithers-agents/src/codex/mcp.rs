//! Turning off the MCP servers in Codex's configuration, which it would run outside its sandbox.
//!
//! They can only be turned off by name, and only the CLI knows which of its configuration files
//! apply.

use serde_json::Value;

use super::invocation::{CONFINED, config, toml_string};
use super::{CREDENTIALS, NAME};
use crate::agent::{Failure, FailureKind, Settings};
use crate::json;
use crate::process::{Ending, Exit, Process, ProcessError, Supervision};

/// The argument that turns them all off, if there are any.
pub(super) async fn off_switch(
    settings: &Settings,
    supervision: &Supervision,
) -> Result<Option<String>, Failure> {
    let mut process = settings.process(NAME, CREDENTIALS);
    process.args.extend(["mcp", "list", "--json"].map(String::from));
    process.args.extend(CONFINED.iter().map(config));
    let refusal = |kind, cause: String| {
        Failure::new(
            kind,
            format!("`{NAME} mcp list`, which finds the servers to turn off, {cause}"),
        )
    };
    let servers = match output(process, supervision).await {
        // The attempt fails in the same way, and gives the remedy.
        Err(ProcessError::NotFound(_) | ProcessError::NoDirectory(_)) => return Ok(None),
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
    if servers.is_empty() {
        return Ok(None);
    }
    let mut entries = Vec::new();
    for server in &servers {
        entries.push(format!("{}={{enabled=false}}", toml_string(json::text(&server["name"]))));
    }
    Ok(Some(config(format!("mcp_servers={{{}}}", entries.join(",")))))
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
