//! The flags that every workflow has.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use clap::value_parser;
use smithers_agents::limits::MAX_AGENTS;
use smithers_agents::{Agents, ScriptedAgent};
use smithers_core::{Runner, StopCondition};

// Each id has a prefix that no parameter's name can have, so only the flags themselves can collide.
// A doc comment here would replace the workflow's own in `--help`.
#[derive(clap::Args)]
#[command(next_help_heading = "Smithers options")]
#[group(skip)]
pub struct Flags {
    /// The database [default: in the git folder, or else in .smithers/]
    #[arg(id = ":db", long = "db", value_name = "PATH")]
    pub db: Option<PathBuf>,

    /// Play this script in place of every agent. Commands, edits and merges are real
    #[arg(id = ":agent-script", long = "agent-script", value_name = "FILE")]
    pub agent_script: Option<PathBuf>,

    /// How many agents may run at once
    #[arg(id = ":max-agents", long = "max-agents", value_name = "N", default_value_t = MAX_AGENTS)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    pub max_agents: usize,

    /// Stop once the execution has cost this many US dollars
    #[arg(id = ":max-cost", long = "max-cost", value_name = "USD", value_parser = dollars)]
    pub max_cost: Option<f64>,

    /// Stop once the execution has used this many tokens
    #[arg(id = ":max-tokens", long = "max-tokens", value_name = "N")]
    #[arg(value_parser = value_parser!(u64).range(1..))]
    pub max_tokens: Option<u64>,

    /// Stop once the execution has run this long, such as 90s or 1h30m
    #[arg(id = ":timeout", long = "timeout", value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,

    /// Print events as JSON lines on stdout
    #[arg(id = ":json", long = "json")]
    pub json: bool,

    /// Print only questions, lasting notices and what went wrong
    #[arg(id = ":quiet", long = "quiet")]
    pub quiet: bool,

    /// Start a new execution, even if there is one to resume
    #[arg(id = ":fresh", long = "fresh")]
    #[arg(conflicts_with_all = [":resume", ":more-iterations", ":retry", ":skip"])]
    #[arg(conflicts_with_all = [":restart", ":accept-changes"])]
    pub fresh: bool,

    /// Resume this execution, even with changed parameters or on another branch
    #[arg(id = ":resume", long = "resume", value_name = "ID")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub resume: Option<String>,

    /// With --resume, refuse if the directory is on another branch than the run left it on
    #[arg(id = ":same-branch", long = "same-branch", requires = ":resume")]
    pub same_branch: bool,

    /// Give an exhausted loop this many more iterations
    #[arg(id = ":more-iterations", long = "more-iterations", value_name = "N")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    pub more_iterations: Option<u32>,

    /// Run a `once` step that was cut short again
    #[arg(id = ":retry", long = "retry", value_name = "STEP")]
    pub retry: Vec<String>,

    /// Count a `once` step that was cut short as done
    #[arg(id = ":skip", long = "skip", value_name = "STEP")]
    pub skip: Vec<String>,

    /// Start from the top if the execution cannot go on where it was, repeating its finished steps
    #[arg(id = ":restart", long = "restart")]
    pub restart: bool,

    /// Resume although a started `for` item has changed, or signals may have changed places
    #[arg(id = ":accept-changes", long = "accept-changes")]
    pub accept_changes: bool,

    /// Fork the execution just before this step; files are not restored
    #[arg(id = ":from", long = "from", value_name = "STEP")]
    pub from: Option<String>,
}

impl Flags {
    /// The flags that were given and that apply to this start alone.
    pub fn one_offs(&self) -> Vec<&'static str> {
        let flags = [
            ("--more-iterations", self.more_iterations.is_some()),
            ("--retry", !self.retry.is_empty()),
            ("--skip", !self.skip.is_empty()),
            ("--restart", self.restart),
            ("--accept-changes", self.accept_changes),
            ("--fresh", self.fresh),
            ("--resume", self.resume.is_some()),
            ("--same-branch", self.same_branch),
            ("--from", self.from.is_some()),
        ];
        flags.into_iter().filter_map(|(flag, given)| given.then_some(flag)).collect()
    }

    /// A runner with these agents, budgets and decisions.
    pub fn runner(&self) -> anyhow::Result<Runner> {
        let script = self.agent_script.as_ref().map(ScriptedAgent::from_file).transpose()?;
        let agents = Agents::new().max_agents(self.max_agents);
        let runner = script.into_iter().fold(agents, Agents::scripted).runner();
        let budgets = [
            self.max_cost.map(StopCondition::Cost),
            self.max_tokens.map(StopCondition::TotalTokens),
            self.timeout.map(StopCondition::Time),
        ];
        let runner = budgets.into_iter().flatten().fold(runner, Runner::limit);
        let runner = runner.restart(self.restart).accept_changes(self.accept_changes);
        let runner = self.retry.iter().fold(runner, Runner::retry);
        let runner = self.skip.iter().fold(runner, Runner::skip);
        Ok(runner.more_iterations(self.more_iterations.unwrap_or(0)))
    }
}

fn dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.strip_prefix('$').unwrap_or(text).parse::<f64>().ok();
    let amount = amount.filter(|amount| amount.is_finite() && *amount > 0.0);
    amount.ok_or("give an amount above zero, such as 5 or 0.50")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let length = text.parse::<jiff::Span>().ok().and_then(|span| {
        span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    });
    let length = length.filter(|length: &Duration| !length.is_zero());
    length.ok_or("give a time above zero with its unit, such as 90s, 45m, 1h30m or 2d")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_a_unit_and_a_length() {
        let seconds = |text| duration(text).ok().map(|length| length.as_secs_f64());
        let good = ["500ms", "90s", "45m", "1h30m", "1.5h", "2d"].map(seconds);
        assert_eq!(good, [0.5, 90.0, 2700.0, 5400.0, 5400.0, 172_800.0].map(Some));
        assert_eq!(["90", "0s", "-1h", "", "soon", "1 month"].map(seconds), [None; 6]);
    }

    #[test]
    fn a_cost_limit_is_a_real_amount() {
        assert_eq!(["5", "$0.50"].map(dollars), [Ok(5.0), Ok(0.5)]);
        assert!(["0", "-1", "NaN", "inf", "5,00", ""].iter().all(|text| dollars(text).is_err()));
    }
}
