//! Shorter ways to name places in a deep tree.

use smithers_db::display::{JOINT, landmarks};
use smithers_db::inspect::OutlineNode;

/// Containers that hold only one another, as one label and the innermost of them.
pub fn chain(mut branch: &OutlineNode) -> (String, &OutlineNode) {
    let mut label = branch.label.clone();
    while let ([only], 0) = (&branch.children[..], branch.hidden)
        && only.standing == branch.standing
        && !only.children.is_empty()
    {
        label.extend([JOINT, &only.label]);
        branch = only;
    }
    (label, branch)
}

/// Why a run ended, with the path that it may begin with cut down to its [`landmarks`].
pub fn brief_reason(reason: &str) -> String {
    match reason.split_once(": ") {
        Some((path, cause)) if path.starts_with(char::is_uppercase) && !path.contains(' ') => {
            let (above, own) = landmarks(path);
            format!("{above}{own}: {cause}")
        }
        _ => reason.into(),
    }
}

#[test]
fn only_a_leading_path_is_shortened() {
    assert_eq!(brief_reason("Ralph/#2/if/Command: exit 1"), "#2 › Command: exit 1");
    assert_eq!(brief_reason("cannot use /a/b: full"), "cannot use /a/b: full");
}
