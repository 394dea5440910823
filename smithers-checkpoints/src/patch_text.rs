//! Taking a patch apart, and keeping secrets out of it.

use smithers_secrets::Redactor;

/// Begins the part of each file in a patch.
const HEADER: &str = "diff --git ";

/// The part of a patch that is about one file.
#[derive(Clone, Copy)]
pub struct FilePatch<'p>(pub &'p [u8]);

impl<'p> FilePatch<'p> {
    /// The parts of `patch`, in order.
    pub fn all(patch: &'p [u8]) -> Vec<Self> {
        let mut parts = Vec::new();
        let mut start = 0;
        let mut end = 0;
        for line in patch.split_inclusive(|byte| *byte == b'\n') {
            if line.starts_with(HEADER.as_bytes()) && end > start {
                parts.push(Self(&patch[start..end]));
                start = end;
            }
            end += line.len();
        }
        if end > start {
            parts.push(Self(&patch[start..]));
        }
        parts
    }

    /// For reading. Bytes that are not UTF-8 are replaced.
    pub fn text(self) -> String {
        String::from_utf8_lossy(self.0).into_owned()
    }

    /// The file's old and new names, as its first line gives them.
    pub fn names(self) -> String {
        self.text().lines().next().unwrap_or_default().trim_start_matches(HEADER).to_owned()
    }

    /// Whether any of its lines shows a secret, or part of one that has several.
    pub fn holds_secret(self, secrets: &Redactor) -> bool {
        let text = self.text();
        // The sign before each line hides a secret that has several. Each side is one version.
        let is_in_side = |other_side: char| {
            let side = text.split_inclusive('\n').filter(|line| !line.starts_with(other_side));
            secrets.finds(&side.filter_map(|line| line.get(1..)).collect::<String>())
        };
        secrets.finds(&text) || is_in_side('+') || is_in_side('-')
    }
}

/// A patch for reading, without its secrets. It may no longer apply.
pub fn redact_patch(patch: &[u8], secrets: &Redactor) -> String {
    let mut clean = String::new();
    for part in FilePatch::all(patch) {
        let mut text = part.text();
        secrets.redact(&mut text);
        let redacted = FilePatch(text.as_bytes());
        if redacted.holds_secret(secrets) {
            let names = redacted.names();
            clean +=
                &format!("{HEADER}{names}\n[This change is left out, as it holds a secret.]\n");
        } else {
            clean += &text;
        }
    }
    clean
}
