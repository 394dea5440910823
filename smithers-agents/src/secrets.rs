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
        let keys = agents.iter().flat_map(|agent| agent.credential_variables().to_vec());
        let keys: BTreeSet<&str> = keys.collect();
        let secrets = Secrets::from_env();
        assert!(keys.contains("ANTHROPIC_API_KEY") && keys.contains("OPENAI_API_KEY"));
        assert!(keys.is_subset(&secrets.withheld_variables().collect()));
    }
}
