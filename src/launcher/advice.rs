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
        Remedy::MoreIterations => "--more-iterations N".into(),
        Remedy::MaxCalls => "--max-calls".into(),
    };
    format!("`{flag}`")
}
