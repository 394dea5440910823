//! The flags by which a user asks for what the engine's messages advise.

use smithers_core::engine::Remedy;
use smithers_report::shell::quote;

pub(super) fn as_flag(remedy: Remedy<'_>) -> String {
    let flag = match remedy {
        Remedy::Fresh => "--fresh".into(),
        Remedy::From(path) => format!("--from {}", quote(path)),
        Remedy::Retry(path) => format!("--retry {}", quote(path)),
        Remedy::Skip(path) => format!("--skip {}", quote(path)),
        Remedy::Restart => "--restart".into(),
        Remedy::AcceptChanges => "--accept-changes".into(),
        Remedy::Forget => "--forget".into(),
        Remedy::MoreIterations => "--more-iterations N".into(),
        Remedy::MaxCalls => "--max-calls".into(),
        _ => return remedy.to_string(),
    };
    format!("`{flag}`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_word_when_it_is_pasted_into_a_shell() {
        let advice = as_flag(Remedy::Retry("for/[it's $(x)]/Task"));
        assert_eq!(advice, r"`--retry 'for/[it'\''s $(x)]/Task'`");
    }
}
