//! Scripted agents for the tests.

use smithers::prelude::*;

/// Gives these replies, in order.
pub fn replying(replies: &[&str]) -> ScriptedAgent {
    ScriptedAgent::new(replies.iter().copied().map(Turn::reply))
}

/// Says "ok" for ever.
pub fn tireless() -> ScriptedAgent {
    ScriptedAgent::new([Turn::reply("ok").repeat()])
}

/// Its prompts so far, as one line.
pub fn asked(agent: &ScriptedAgent) -> String {
    agent.prompts().join(", ")
}
