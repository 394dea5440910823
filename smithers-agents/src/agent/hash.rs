//! Hashes that are stored, and so must be the same in every build.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

/// SipHash-1-3 with zero keys, over the text and a closing `0xff`. This is part of the database's
/// format.
pub(crate) fn stable_hash(text: &str) -> u64 {
    let mut hasher = SipHasher13::new();
    hasher.write(text.as_bytes());
    hasher.write(&[0xff]);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::Account;

    #[test]
    fn hashes_are_those_that_the_first_release_stored() {
        assert_eq!(stable_hash("Work."), 2238871009972996911);
        assert_eq!(
            stable_hash("Translate 語, which takes more than one block."),
            14639322661787911581
        );
        let account = Account::from_variable("claude", "ANTHROPIC_API_KEY", "test-key");
        assert_eq!(account.id, "claude:ANTHROPIC_API_KEY:4b7aae");
    }
}
