//! The defaults that props and settings replace. The manual's page on limits lists the fixed ones.

use std::time::Duration;

pub use smithers_process::limits::{COMMAND_TIMEOUT, MAX_OUTPUT_BYTES};

use crate::Price;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// How many agents run at once.
pub const MAX_AGENTS: usize = 4;
/// How often a silent agent is tried again, and one that cannot be reached before its fallback is.
pub const RETRIES: u32 = 3;
/// The price of tokens whose cost was not reported, until their model has reported one.
pub const CEILING_PRICE: Price = Price::per_million(15.0, 75.0).cache_write(18.75).cache_read(1.5);
/// How often an agent is asked to correct an answer that cannot be used.
pub const REPAIRS: u32 = 2;
/// The first wait before a retry. Later ones grow, and each is up to half shorter, at random.
pub const BACKOFF: Duration = Duration::from_secs(15);
/// How long one attempt of an agent may take.
pub const AGENT_TIMEOUT: Duration = Duration::from_secs(4 * 60 * 60);
/// How long an agent may print nothing. A tool call is silent while it runs.
pub const AGENT_IDLE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
/// The tools that Claude Code gets when none are named.
pub const CLAUDE_DEFAULT_TOOLS: &[&str] = &["Read", "Glob", "Grep", "Edit", "Write"];
/// The tools that Claude Code gets in a read-only step.
pub const CLAUDE_READ_ONLY_TOOLS: &[&str] = &["Read", "Glob", "Grep"];

/// How long connection and server errors are waited out while no model call goes through.
pub(crate) const MAX_OUTAGE: Duration = Duration::from_secs(6 * 60 * 60);
/// How many attempts of one step may end in such an error after spending something.
pub(crate) const MAX_PAID_FAILURES: u32 = 20;
/// The fewest input tokens charged for the model call that a killed attempt may have been making.
pub(crate) const UNSEEN_CALL_TOKENS: u64 = 20_000;
/// Every wait before a retry when a script stands in for the agents.
pub(crate) const SCRIPTED_BACKOFF: Duration = Duration::from_millis(10);
/// How much longer each wait before a retry is than the last.
pub(crate) const BACKOFF_FACTOR: u32 = 4;
/// The longest wait before a retry, and the wait for a usage limit that gives no reset time.
pub(crate) const MAX_BACKOFF: Duration = Duration::from_secs(15 * 60);
/// How many usage limits one step waits out on one agent.
pub(crate) const MAX_USAGE_LIMITS: u32 = 1000;

/// How many lines of its output end the message of a command's failure.
pub(crate) const FAILURE_LINES: usize = 20;
/// How much of those lines is shown, and of the command itself.
pub(crate) const MAX_FAILURE_BYTES: usize = 4 * KIB;
/// How much of one message or tool result goes into a transcript.
pub(crate) const MAX_ENTRY_BYTES: usize = MIB;
/// How much of one attempt goes into its transcript.
pub(crate) const MAX_TRANSCRIPT_BYTES: usize = 64 * MIB;

/// How long an agent that has given its result may take to exit or to carry on.
pub(crate) const RESULT_GRACE: Duration = Duration::from_secs(3);
/// How often usage is looked up for a vendor that does not stream it.
pub(crate) const USAGE_POLL_INTERVAL: Duration = Duration::from_millis(500);
/// How often a hook that waits for Smithers' verdict on a tool call is looked for.
pub(crate) const HOOK_POLL_INTERVAL: Duration = Duration::from_millis(25);
/// Refused logins after which a CLI is stopped. The first may only be a token that needs
/// refreshing.
pub(crate) const LOGIN_ATTEMPTS: u64 = 2;

/// The longest message of an agent that speaks the Agent Client Protocol.
pub(crate) const ACP_MAX_MESSAGE_BYTES: usize = 64 * MIB;
/// How many tool calls such an agent may have open, and how many of its denials an attempt lists.
pub(crate) const ACP_MAX_TOOL_CALLS: usize = 1000;
/// How often in one attempt it is told to carry on after a denial has ended its turn.
pub(crate) const ACP_PROMPTS_AFTER_DENIALS: u32 = 10;
/// How often OpenCode may retry a model call by itself.
pub(crate) const OPENCODE_RETRIES: u64 = 2;
/// How long it may wait to do so.
pub(crate) const OPENCODE_MAX_RETRY_WAIT: Duration = Duration::from_secs(60);

/// The longest prompt for Claude Code.
pub(crate) const CLAUDE_MAX_PROMPT_BYTES: usize = 10_000_000;
/// The longest answer schema for Claude Code, which takes it as one argument.
pub(crate) const CLAUDE_MAX_SCHEMA_BYTES: usize = 120 * KIB;
/// The longest prompt for Codex.
pub(crate) const CODEX_MAX_PROMPT_CHARS: usize = MIB;
