//! Turning off the MCP servers in Codex's configuration, which it would run outside its sandbox.
//!
//! They can only be turned off by name, and only the CLI knows which of its configuration files apply.

use serde_json::Value;

use super::{CONFINED, CREDENTIALS, NAME, config, toml_string};
use crate::agent::{Failure, FailureKind, Settings};
use crate::json;
use crate::process::{Ending, Process, ProcessError, Supervision};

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
        Ok((listing, ending, _)) if ending.success() => json::parse(&listing).ok(),
        Ok((_, ending, stderr)) => {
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
    let off =
        |server: &Value| format!("{}={{enabled=false}}", toml_string(json::text(&server["name"])));
    let off: Vec<_> = servers.iter().map(off).collect();
    Ok((!off.is_empty()).then(|| config(format!("mcp_servers={{{}}}", off.join(",")))))
}

async fn output(
    process: Process,
    supervision: &Supervision,
) -> Result<(String, Ending, String), ProcessError> {
    let (mut lines, mut output) = (process.lines(supervision)?, String::new());
    while let Some(line) = lines.next().await {
        output += &line;
    }
    lines.finish().await.map(|exit| (output, exit.ending, exit.stderr))
}
