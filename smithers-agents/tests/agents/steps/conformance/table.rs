//! The manual's table of what each agent supports, held to the suite and to what steps refuse.

use smithers_agents::*;
use smithers_core::*;
use smithers_testkit::Cli;

use super::{CASES, work};
use crate::steps::{Trial, cause};

const MANUAL: &str = include_str!("../../../../../docs/agents.md");
const HEADER: &str = "| | Claude Code | Codex | Gemini CLI | OpenCode | Copilot CLI | `acp(…)` |";

/// Each row's label, and its cells for [`Cli::ALL`] and then for `acp(…)`.
fn rows() -> Vec<(&'static str, Vec<&'static str>)> {
    let (_, table) = MANUAL.split_once(HEADER).expect("the table's header");
    let mut rows = Vec::new();
    for line in table.lines().skip(2).take_while(|line| line.starts_with('|')) {
        let mut cells = line.trim_matches('|').split('|').map(str::trim);
        rows.push((cells.next().unwrap(), cells.collect()));
    }
    rows
}

pub fn says_yes(label: &str, cli: Cli) -> bool {
    let (_, cells) = rows().into_iter().find(|row| row.0 == label).expect(label);
    cells[Cli::ALL.iter().position(|&other| other == cli).unwrap()] == "Yes"
}

/// Whether a step with `agent` gets as far as a call, for which a script stands in.
async fn is_accepted(label: &str, agent: ConfiguredAgent) -> bool {
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::reply("Done.")]);
    let runner = trial.with(Agents::new().checkpoints(false).scripted(script));
    let ended = match label {
        "A cost budget" | "Reports its cost" => {
            runner.limit(StopCondition::Cost(1.0)).run(work(agent)).await
        }
        "Stops at a token budget" => {
            runner.limit(StopCondition::TotalTokens(1000)).run(work(agent)).await
        }
        _ => runner.run(work(agent)).await,
    };
    if ended.is_ok() {
        return true;
    }
    let failure = cause(ended);
    assert_eq!(failure.kind, AgentFailureKind::Settings, "{failure}");
    false
}

fn with_feature(label: &str, agent: ConfiguredAgent) -> ConfiguredAgent {
    match label {
        "Reports its cost" | "Stops at a token budget" => agent,
        "A cost budget" => agent.price(Price::per_million(1.0, 1.0)),
        "`model`, `system_prompt`, `program`, `args`" => {
            agent.model("m").system_prompt("s").program("p").args(["a"])
        }
        "`effort`" => agent.effort("high"),
        "`read_only`" => agent.read_only(),
        "`allowed_tools`" => agent.allowed_tools(["Read", "Bash(cargo *)"]),
        "`disallowed_tools`" => agent.disallowed_tools(["Write"]),
        "`dangerously_skip_permissions`" => agent.dangerously_skip_permissions(),
        "`max_turns`" => agent.max_turns(3),
        "`mcp_config`" => agent.mcp_config("{}").dangerously_skip_permissions(),
        "`isolated`" => agent.isolated(),
        _ => panic!("nothing tests the row `{label}`"),
    }
}

#[tokio::test]
async fn the_manual_says_what_the_suite_shows_and_what_steps_accept() {
    for case in CASES {
        assert!(Cli::ALL.into_iter().all(|cli| says_yes(case, cli)), "{case}");
    }
    for (label, cells) in rows() {
        if CASES.contains(&label) && !cells.contains(&"Refused") {
            continue;
        }
        if label.contains("<Sandbox>") {
            // A real one needs bubblewrap, so this asks what a step below it would ask.
            let vendors: [&dyn Agent; 6] = [
                &ClaudeCode,
                &CodexCli,
                &AcpAgent::gemini(),
                &AcpAgent::opencode(),
                &AcpAgent::copilot(),
                &AcpAgent::new("other", ["other"]),
            ];
            assert_eq!(
                cells,
                vendors.map(|it| if it.can_be_confined() { "Yes" } else { "Refused" })
            );
            continue;
        }
        let agents = [claude(), codex(), gemini(), opencode(), copilot(), acp("other", ["other"])];
        assert_eq!(cells.len(), agents.len(), "{label}");
        for (cell, agent) in cells.into_iter().zip(agents) {
            let is_promised = !matches!(cell, "Refused" | "No" | "Only to add tools");
            let message = format!("{label}: {cell}, for {agent:?}");
            assert_eq!(
                is_accepted(label, with_feature(label, agent)).await,
                is_promised,
                "{message}"
            );
        }
    }
}
