//! Redacting output as it arrives.

use memchr::memmem;

use crate::{REDACTED, Redactor};

/// Redacts a stream, with the same result wherever it is cut into chunks.
pub struct StreamRedactor {
    secrets: Redactor,
    /// The end of the stream so far, which may be the start of a secret.
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that was already replaced.
    covered: usize,
}

impl StreamRedactor {
    /// Begins a stream.
    pub fn new(secrets: Redactor) -> Self {
        Self { secrets, held: Vec::new(), covered: 0 }
    }

    /// Takes the next chunk, and gives as much of the stream as is settled.
    pub fn feed(&mut self, chunk: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        let text = self.held.as_slice();
        let mut settled = text.len();
        let mut found = Vec::new();
        for secret in self.secrets.spellings.iter().map(String::as_bytes) {
            let finder = memmem::Finder::new(secret);
            let mut from = 0;
            while let Some(start) = finder.find(&text[from..]).map(|at| from + at) {
                found.push((start, start + secret.len()));
                from = start + 1;
            }
            if !is_last {
                let earliest = (text.len() + 1).saturating_sub(secret.len());
                settled = (earliest..settled)
                    .find(|&at| secret.starts_with(&text[at..]))
                    .unwrap_or(settled);
            }
        }
        found.sort_unstable();

        let mut clean = Vec::with_capacity(settled);
        let mut cursor = self.covered;
        for (start, end) in found.into_iter().filter(|&(start, _)| start < settled) {
            if start >= cursor {
                clean.extend_from_slice(&text[cursor..start]);
                clean.extend_from_slice(REDACTED.as_bytes());
            }
            cursor = cursor.max(end);
        }
        clean.extend_from_slice(&text[cursor.min(settled)..settled]);
        self.covered = cursor.saturating_sub(settled);
        self.held.drain(..settled);
        clean
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunk_borders_change_nothing() {
        let values = ["abababab", "ababababcc", "ccaabbcc"];
        let mut secrets = Redactor::default();
        values.iter().for_each(|value| secrets.add(value).unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..12)
                .map(|_| random.choice(["ab", "abab", "cc", "aabb", " ", "abababab"]).unwrap())
                .collect();
            let mut redactor = StreamRedactor::new(secrets.clone());
            let mut clean: Vec<u8> = text
                .as_bytes()
                .chunks(random.usize(1..12))
                .flat_map(|c| redactor.feed(c, false))
                .collect();
            clean.extend(redactor.feed(&[], true));
            let clean = String::from_utf8(clean).unwrap();
            let mut whole = text.clone();
            secrets.redact(&mut whole);
            assert_eq!(clean, whole, "{text}");
            assert!(values.iter().all(|value| !clean.contains(value)), "{clean}");
        }
    }
}
