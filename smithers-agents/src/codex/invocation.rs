//! The arguments and input of one run of `codex exec`.

use std::fmt::Display;
use std::path::Path;

use serde_json::Value;

use super::rollout::Rollout;
use super::{CREDENTIALS, NAME, home, mcp};
use crate::agent::{Failure, Request};
use crate::process::{Process, Supervision};
use crate::schema;
use crate::scratch::Scratch;

const PROFILE_SUFFIX: &str = ".config.toml";

const UNATTENDED: &[&str] =
    &["approval_policy=\"never\"", "features.unbounded_connection_retries=false"];
/// Overrides for the ways in which a user's configuration reaches past the sandbox.
pub(super) const CONFINED: &[&str] = &[
    "sandbox_workspace_write.network_access=false",
    "sandbox_workspace_write.writable_roots=[]",
    "web_search=\"disabled\"",
    "features.hooks=false",
    "features.apps=false",
    "features.plugins=false",
    "features.browser_use=false",
    "features.computer_use=false",
];

pub(super) fn strict_schema(request: &Request) -> Result<Option<Value>, Failure> {
    let Some(schema) = &request.schema else { return Ok(None) };
    schema::for_codex(schema).map(Some).map_err(|error| Failure::settings(error.to_string()))
}

pub(super) fn config(setting: impl Display) -> String {
    format!("--config={setting}")
}

/// `text` as a TOML string. That is the same as a JSON string, except that DEL must be escaped.
pub(super) fn toml_string(text: &str) -> String {
    Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

pub(super) async fn prepare(
    request: &Request,
    supervision: &Supervision,
    scratch: &mut Scratch,
) -> Result<Process, Failure> {
    let settings = &request.settings;
    let mut process = settings.process(NAME, CREDENTIALS);
    let args = &mut process.args;

    args.extend(["exec", "--json", "--skip-git-repo-check"].map(String::from));
    args.extend(UNATTENDED.iter().map(config));
    if settings.dangerously_skip_permissions {
        args.push("--sandbox=danger-full-access".into());
    } else {
        let sandbox = if settings.read_only { "read-only" } else { "workspace-write" };
        args.push(format!("--sandbox={sandbox}"));
        // A rule that allows a command also lets it out of the sandbox.
        args.push("--ignore-rules".into());
        args.extend(CONFINED.iter().map(config));
        args.extend(mcp::off_switch(settings, supervision).await?);
    }
    if let Some(model) = &settings.model {
        args.push(format!("--model={model}"));
    }
    if let Some(schema) = strict_schema(request)? {
        args.push(format!("--output-schema={}", scratch.file(".json", &schema.to_string())?));
    }
    if let Some(instructions) = &settings.system_prompt {
        let home = home(settings).ok_or_else(|| {
            Failure::settings("`system_prompt` needs HOME or CODEX_HOME; set one in `env`")
        })?;
        args.push(format!("--profile={}", write_profile(&home, instructions, scratch)?));
        // A continued conversation keeps the instructions that it began with, and ignores the
        // profile's.
        if let Some(id) = request.conversation.continued_id()
            && !Rollout::new(&home, id).holds(instructions)
        {
            process.stdin = format!("<instructions>\n{instructions}\n</instructions>\n\n");
        }
    }
    if let Some(id) = request.conversation.continued_id() {
        args.extend(["resume", id].map(String::from));
    }
    args.push("-".into());
    process.stdin.push_str(&request.prompt);
    Ok(process)
}

/// A profile in Codex's own folder is the only way to add instructions from a file. Gives the
/// profile's name.
fn write_profile(
    home: &Path,
    instructions: &str,
    scratch: &mut Scratch,
) -> Result<String, Failure> {
    let quoted = toml_string(instructions);
    let path =
        scratch.file_in(home, PROFILE_SUFFIX, &format!("developer_instructions = {quoted}\n"))?;
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(file_name.trim_end_matches(PROFILE_SUFFIX).to_owned())
}
