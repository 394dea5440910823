//! The arguments, environment and input of one run of `claude`.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use super::config::{Config, path_rule, user_dir};
use super::tools::ToolRules;
use super::worktree::Inherited;
use super::{CREDENTIALS, NAME, sandbox};
use crate::agent::{Conversation, Failure, Request, Settings, record_paths};
use crate::process::{Confinement, Env, Process};
use crate::schema;
use crate::scratch::Scratch;

const FIXED_ARGUMENTS: &[&str] = &[
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    // Only partial messages carry true output token counts.
    "--include-partial-messages",
    "--strict-mcp-config",
    // Otherwise a continued conversation would ignore a changed system prompt.
    "--system-prompt-snapshot=off",
    // Under `CONFINED`, its sandbox lets commands write only to directories that are named.
    "--add-dir=.",
];
/// With this the CLI loads the whole set-up, but takes permissions from its arguments alone: not
/// from allow rules, extra directories, hooks that approve, skills or a subagent's own mode.
/// [`ToolRules::verify_rules`] checks that it does.
const CONFINED: &str = "CLAUDE_CODE_EVAL_CONFINED";

/// One run of the CLI, ready to start.
pub(super) struct Invocation {
    pub process: Process,
    /// The sandbox of the CLI itself, if the step has one.
    pub confinement: Option<Confinement>,
    /// The tools that it should turn out to have.
    pub tools: ToolRules,
    /// The variables that it takes from settings files, which may hold secrets.
    pub settings_env: Env,
    /// What it cannot take from the user's set-up.
    pub notices: Vec<String>,
}

pub(super) fn prepare(
    request: &Request,
    confinement: Option<&Confinement>,
    scratch: &mut Scratch,
) -> Result<Invocation, Failure> {
    let settings = &request.settings;
    let config = Config::load(settings)?;
    let mut tools = ToolRules::new(settings)?;
    tools.expect_less(config.rules("deny", None), config.get("/agent").is_some());
    tools.ask_rules = config.rules("ask", None);
    let mut inherited = Inherited::default();
    if !settings.isolated {
        inherited = Inherited::find(&config, user_dir(&settings.env).as_deref())?;
    }

    let mut process = settings.process(NAME, CREDENTIALS);
    // It reports its cost on SIGINT, and not on SIGTERM.
    process.interrupt_first = true;
    process.env = step_env(settings);
    let mut overrides = settings_overrides(settings, &config, &tools, &process.env);
    if settings.isolated {
        process.env = config.env().then(&process.env);
    }
    process.args = arguments(request, &inherited, &tools, scratch)?;
    if let Some(confinement) = confinement {
        sandbox::check(settings, &config, confinement)?;
        sandbox::confine_shell(&mut process, &mut overrides, &config, confinement, scratch)?;
    }
    let mut overrides = Value::Object(overrides).to_string();
    if !config.files.is_empty() {
        // What comes from those files may be secret, and arguments are visible to every user.
        overrides = scratch.file(".json", &overrides)?;
    }
    process.args.push(format!("--settings={overrides}"));
    process.args.extend(settings.args.iter().cloned());
    process.stdin = input(&request.prompt, !settings.isolated && !config.files.is_empty());

    let mut notices = inherited.notices;
    if !settings.dangerously_skip_permissions {
        notices.extend(config.ignored());
    }
    if !settings.isolated && config.checkout.dir.join(".mcp.json").exists() {
        notices.push(format!(
            "{NAME} starts the servers in `.mcp.json` only for a step that names it in `mcp_config`"
        ));
    }
    let confinement =
        confinement.map(|it| sandbox::confine_cli(&process, it, scratch)).transpose()?;
    Ok(Invocation { process, confinement, tools, settings_env: config.env(), notices })
}

/// The variables that the step decides.
fn step_env(settings: &Settings) -> Env {
    let mut env = Env::from([("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1")]);
    if settings.isolated {
        env = env.set("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1");
    } else if !settings.dangerously_skip_permissions {
        env = env.set(CONFINED, "1");
    }
    // The variable overrides the flag, so one in the environment would win over the prop.
    if let Some(effort) = &settings.effort {
        env = env.set("CLAUDE_CODE_EFFORT_LEVEL", effort);
    }
    env.then(&settings.env)
}

/// The settings for `--settings`, which override those of every file.
fn settings_overrides(
    settings: &Settings,
    config: &Config,
    tools: &ToolRules,
    step_env: &Env,
) -> Map<String, Value> {
    let mut overrides = if settings.isolated { config.login_settings() } else { Map::new() };

    let home = settings.env.get("HOME").map(PathBuf::from);
    let mut deny = config.rules("deny", home.as_deref());
    let mut permissions = json!({"ask": config.rules("ask", home.as_deref())});
    if !settings.dangerously_skip_permissions {
        permissions["blockFileToolReadsOutsideWorkingDirectories"] = true.into();
        permissions["blockWritesOutsideWorkingDirectories"] = true.into();
        for path in record_paths(settings, &config.checkout.dir) {
            let pattern = if path.is_dir() { path.join("**") } else { path };
            deny.push(path_rule("Edit", &pattern));
        }
    }

    let mut sandbox = json!({"autoAllowBashIfSandboxed": false});
    if tools.has_shell() && config.get("/sandbox/enabled") == Some(&Value::Bool(true)) {
        // Left to itself, the CLI runs commands with no sandbox if it cannot make one.
        if config.get("/sandbox/failIfUnavailable").is_none() {
            sandbox["failIfUnavailable"] = true.into();
        }
        // Leaving the sandbox needs approval, which allowing `Bash` would give.
        if !settings.dangerously_skip_permissions {
            deny.push("Bash(dangerouslyDisableSandbox:true)".to_owned());
        }
    }
    permissions["deny"] = deny.into();
    overrides.insert("permissions".into(), permissions);
    overrides.insert("sandbox".into(), sandbox);

    let variables = contested_variables(&config.env(), step_env);
    if !settings.isolated && !variables.is_empty() {
        overrides.insert("env".into(), variables.into());
    }
    overrides
}

/// The step's values for the variables that settings files set too, since the CLI puts a file's
/// `env` above its environment. An empty value stands for a variable that the step removes.
fn contested_variables(from_files: &Env, from_step: &Env) -> Map<String, Value> {
    let merged = from_files.clone().then(from_step);
    let mut variables = Map::new();
    for name in from_files.names() {
        if merged.get(name) != from_files.get(name) {
            variables.insert(name.to_owned(), merged.get(name).unwrap_or_default().into());
        }
    }
    variables
}

fn input(prompt: &str, has_settings_files: bool) -> String {
    let message = json!({
        "type": "user",
        "message": {"role": "user", "content": prompt},
        // This keeps the CLI from acting on `/command` and `@path` in the text.
        "client_composed": true,
    });
    if !has_settings_files {
        return format!("{message}\n");
    }
    // The answer comes before any model call, and says what the CLI made of those files.
    let question = json!({
        "type": "control_request",
        "request_id": "rules",
        "request": {"subtype": "list_permission_rules"},
    });
    format!("{question}\n{message}\n")
}

/// Values are joined to their flags with `=`, so that none can be taken for a flag.
fn arguments(
    request: &Request,
    inherited: &Inherited,
    tools: &ToolRules,
    scratch: &mut Scratch,
) -> Result<Vec<String>, Failure> {
    let settings = &request.settings;
    let mut args: Vec<String> = FIXED_ARGUMENTS.iter().map(|&flag| flag.to_owned()).collect();
    args.extend(tools.args());
    if settings.isolated {
        args.push("--setting-sources=".into());
        if !settings.dangerously_skip_permissions {
            args.push("--restricted".into());
        }
    }
    if let Some(root) = &inherited.config_root {
        args.push(format!("--project-config-root={}", root.display()));
    }
    match &request.conversation {
        Conversation::New { id: None } => {}
        Conversation::New { id: Some(id) } => args.push(format!("--session-id={id}")),
        Conversation::Continue { id, .. } => args.push(format!("--resume={id}")),
    }
    if let Some(model) = &settings.model {
        args.push(format!("--model={model}"));
    }
    if let Some(effort) = &settings.effort {
        args.push(format!("--effort={effort}"));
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
        args.push(format!("--json-schema={}", schema::to_text(&schema::for_claude(schema))));
    }
    let instructions: Vec<&str> =
        inherited.instructions.iter().chain(&settings.system_prompt).map(String::as_str).collect();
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
