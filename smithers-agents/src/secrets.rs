//! Keeping credentials out of output, and out of processes that have no use for them.

pub use smithers_process::Secrets;
pub use smithers_secrets::{REDACTED, SecretTooShort, names_a_credential};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::{Agent, ClaudeCode, CodexCli, Secrets};

    #[test]
    fn the_keys_of_the_built_in_agents_are_withheld_by_default() {
        let agents: [&dyn Agent; 2] = [&ClaudeCode, &CodexCli];
        let keys = agents.iter().flat_map(|agent| agent.credential_variables());
        let keys: BTreeSet<&str> = keys.copied().collect();
        assert_eq!(Secrets::from_env().withheld_variables().collect::<BTreeSet<_>>(), keys);
    }
}
