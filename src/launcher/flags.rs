//! The flags that every workflow has.

use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, RangedU64ValueParser};
use clap::value_parser;
use smithers_agents::limits::MAX_AGENTS;
use smithers_agents::{Agents, ScriptedAgent};
use smithers_core::Runner;
use smithers_report::arguments::Flag;

use super::budgets::{self, Budget};
use super::notify;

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

    /// Stop once the execution has cost this many US dollars. A resume keeps it; `none` lifts it
    #[arg(id = ":max-cost", long = "max-cost", value_name = "USD", value_parser = budgets::cost)]
    pub max_cost: Option<Budget>,

    /// Stop once the execution has used this many tokens, or `none`
    #[arg(id = ":max-tokens", long = "max-tokens", value_name = "N")]
    #[arg(value_parser = budgets::tokens)]
    pub max_tokens: Option<Budget>,

    /// Stop after this many agent calls, or `none`
    /// [default: 1000, without a budget of cost or tokens]
    #[arg(id = ":max-calls", long = "max-calls", value_name = "N", value_parser = budgets::calls)]
    pub max_calls: Option<Budget>,

    /// Stop once the execution has run this long, such as 90s or 1h30m, or `none`
    #[arg(id = ":timeout", long = "timeout", value_name = "TIME", value_parser = budgets::time)]
    pub timeout: Option<Budget>,

    /// Do not record what steps do to the files; it then cannot be shown or taken back
    #[arg(id = ":no-checkpoints", long = "no-checkpoints")]
    pub no_checkpoints: bool,

    /// Go on in the background, and print the run's id
    #[arg(id = ":detach", long = "detach")]
    pub detach: bool,

    /// This is the process that `--detach` has started
    #[arg(id = ":background", long = "smithers-background", hide = true, requires = ":detach")]
    pub is_background: bool,

    /// Run this with JSON on its input when the run ends, dies, asks or waits long. A resume keeps
    /// it; `none` lifts it
    #[arg(id = ":notify", long = "notify", value_name = "COMMAND", value_parser = notify::parse)]
    pub notify: Option<String>,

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

    /// Start a new execution, without what earlier ones left in remembered signals
    #[arg(id = ":forget", long = "forget")]
    #[arg(conflicts_with_all = [":resume", ":more-iterations", ":retry", ":skip"])]
    #[arg(conflicts_with_all = [":restart", ":accept-changes", ":from"])]
    pub forget: bool,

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

    /// Repeat a `once` step that may have had its effect
    #[arg(id = ":retry", long = "retry", value_name = "STEP")]
    pub retry: Vec<String>,

    /// Count a `once` step that may have had its effect as done, without its callbacks
    #[arg(id = ":skip", long = "skip", value_name = "STEP")]
    pub skip: Vec<String>,

    /// Start from the top if the execution cannot go on where it was, repeating its finished steps
    #[arg(id = ":restart", long = "restart")]
    pub restart: bool,

    /// Resume although a started `for` item has changed, or signals may have changed places
    #[arg(id = ":accept-changes", long = "accept-changes")]
    pub accept_changes: bool,

    /// Fork the execution just before this step, and take back the file changes from there on
    #[arg(id = ":from", long = "from", value_name = "STEP")]
    pub from: Option<String>,

    /// With --from, leave the files as they are
    #[arg(id = ":keep-files", long = "keep-files", requires = ":from")]
    pub keep_files: bool,
}

impl Flags {
    /// The flags that were given and that apply to this start alone.
    pub fn one_offs(&self) -> Vec<Flag<'static>> {
        let flags = [
            (Flag::with_value("--more-iterations"), self.more_iterations.is_some()),
            (Flag::with_value("--retry"), !self.retry.is_empty()),
            (Flag::with_value("--skip"), !self.skip.is_empty()),
            (Flag::switch("--restart"), self.restart),
            (Flag::switch("--accept-changes"), self.accept_changes),
            (Flag::switch("--fresh"), self.fresh),
            (Flag::switch("--forget"), self.forget),
            (Flag::with_value("--resume"), self.resume.is_some()),
            (Flag::switch("--same-branch"), self.same_branch),
            (Flag::with_value("--from"), self.from.is_some()),
            (Flag::switch("--keep-files"), self.keep_files),
        ];
        flags.into_iter().filter_map(|(flag, given)| given.then_some(flag)).collect()
    }

    /// Whether an unfinished execution is to be passed over.
    pub fn starts_anew(&self) -> bool {
        self.fresh || self.forget
    }

    /// A runner with these agents, budgets and decisions.
    pub fn runner(&self) -> anyhow::Result<Runner> {
        let mut agents =
            Agents::new().max_agents(self.max_agents).checkpoints(!self.no_checkpoints);
        if let Some(script) = &self.agent_script {
            agents = agents.scripted(ScriptedAgent::from_file(script)?);
        }
        let mut runner = agents.runner().forget(self.forget);
        let budgets = [&self.max_cost, &self.max_tokens, &self.max_calls, &self.timeout];
        for budget in budgets.into_iter().flatten() {
            runner = budget.apply(runner);
        }
        for step in &self.retry {
            runner = runner.retry(step);
        }
        for step in &self.skip {
            runner = runner.skip(step);
        }
        let runner = runner.restart(self.restart).accept_changes(self.accept_changes);
        Ok(runner.more_iterations(self.more_iterations.unwrap_or(0)))
    }
}
