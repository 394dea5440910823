//! The arguments, environment and input of one run of `claude`.

use serde_json::json;

use super::config::Config;
use super::tools::ToolRules;
use super::{CREDENTIALS, NAME};
use crate::agent::{Conversation, Failure, Request};
use crate::process::{Env, Process};
use crate::schema;
use crate::scratch::Scratch;

const FIXED_ARGUMENTS: &[&str] = &[
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    // Only partial messages carry true output token counts.
    "--include-partial-messages",
    "--setting-sources=",
    "--strict-mcp-config",
    // Otherwise a continued conversation would ignore a changed system prompt.
    "--system-prompt-snapshot=off",
    // With its variable in `FIXED_VARIABLES`, this loads CLAUDE.md although the project's settings
    // are off.
    "--add-dir=.",
];
const FIXED_VARIABLES: [(&str, &str); 2] = [
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    ("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD", "1"),
];

/// The process for `request`, and the tools that it should turn out to have.
pub(super) fn prepare(
    request: &Request,
    scratch: &mut Scratch,
) -> Result<(Process, ToolRules), Failure> {
    let config = Config::load(&request.settings)?;
    let mut tools = ToolRules::new(&request.settings)?;
    tools.also_disallow(config.deny_rules.clone());

    let mut process = request.settings.process(NAME, CREDENTIALS);
    // It reports its cost on SIGINT, and not on SIGTERM.
    process.interrupt_first = true;
    process.args = arguments(request, &config, &tools, scratch)?;
    process.env = Env::from(FIXED_VARIABLES).then(&config.env);
    let message = json!({
        "type": "user",
        "message": {"role": "user", "content": request.prompt},
        // This keeps the CLI from acting on `/command` and `@path` in the text.
        "client_composed": true,
    });
    process.stdin = format!("{message}\n");
    Ok((process, tools))
}

/// Values are joined to their flags with `=`, so that none can be taken for a flag.
fn arguments(
    request: &Request,
    config: &Config,
    tools: &ToolRules,
    scratch: &mut Scratch,
) -> Result<Vec<String>, Failure> {
    let settings = &request.settings;
    let mut args: Vec<String> = FIXED_ARGUMENTS.iter().map(|&flag| flag.to_owned()).collect();
    args.extend(tools.args());
    match &request.conversation {
        Conversation::New { id: None } => {}
        Conversation::New { id: Some(id) } => args.push(format!("--session-id={id}")),
        Conversation::Continue { id, .. } => args.push(format!("--resume={id}")),
    }
    if let Some(model) = &settings.model {
        args.push(format!("--model={model}"));
    }
    if let Some(turns) = settings.max_turns {
        args.push(format!("--max-turns={turns}"));
    }
    if let Some(usd) = settings.max_cost_usd
        && usd.is_finite()
    {
        args.push(format!("--max-budget-usd={usd}"));
    }
    if let Some(schema) = &request.schema {
        args.push(format!("--json-schema={}", schema::for_claude(schema)));
    }
    if !config.kept.is_empty() {
        let path = scratch.file(".json", &json!(config.kept).to_string())?;
        args.push(format!("--settings={path}"));
    }
    let instructions: Vec<&str> =
        config.instructions.iter().chain(&settings.system_prompt).map(String::as_str).collect();
    if !instructions.is_empty() {
        let path = scratch.file(".md", &instructions.join("\n\n"))?;
        args.push(format!("--append-system-prompt-file={path}"));
    }
    if let Some(servers) = &settings.mcp_config {
        // Inline configuration often holds tokens, and arguments are visible to every user.
        let is_inline = servers.trim_start().starts_with('{');
        let path = if is_inline { scratch.file(".json", servers)? } else { servers.clone() };
        args.push(format!("--mcp-config={path}"));
    }
    Ok(args)
}
