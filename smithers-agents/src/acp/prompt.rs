//! The text of a prompt. The protocol has no field for instructions or for an answer's schema.

use crate::agent::Request;

pub(super) const AFTER_DENIAL: &str = "That tool call is not permitted, and nobody is here to \
    approve it. Carry on without it, and then give your final answer.";
pub(super) const AFTER_SILENCE: &str =
    "Your turn ended without a message. Finish the task, and then give your final answer.";

/// `inherited` are the user's instructions that the agent's worktree lacks.
pub(super) fn text_of(request: &Request, inherited: Vec<String>) -> String {
    let mut instructions = inherited;
    instructions.extend(request.settings.system_prompt.clone());
    let mut text = String::new();
    if !instructions.is_empty() {
        let instructions = instructions.join("\n\n");
        text.push_str(&format!("<instructions>\n{instructions}\n</instructions>\n\n"));
    } else if !request.prompt.trim_start().starts_with(char::is_alphanumeric) {
        // Agents take a leading `/`, and some a `$` or a `!`, for one of their own commands.
        text.push_str("Your task:\n\n");
    }
    text.push_str(&request.prompt);
    if let Some(schema) = request.schema_text() {
        text.push_str(&format!(
            "\n\nYour final message must be one JSON value that fits this JSON Schema, and \
             nothing else:\n\n{schema}"
        ));
    }
    text
}
