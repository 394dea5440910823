//! Shorter ways to name places in a deep tree.

use smithers_db::inspect::Branch;

const JOINT: &str = " › ";

/// Containers that hold only one another, as one label and the innermost of them.
pub fn chain(mut branch: &Branch) -> (String, &Branch) {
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

/// The keys, iterations and names that lead to a step, and its own label.
pub fn landmarks(path: &str) -> (String, &str) {
    let (above, own) = path.rsplit_once('/').unwrap_or(("", path));
    let mut depth = 0;
    // A key or a name may hold slashes of its own.
    let parts = above.split(|c| {
        depth += i32::from("[(".contains(c)) - i32::from("])".contains(c));
        c == '/' && depth <= 0
    });
    let telling = parts.filter(|part| part.contains(['[', '(', '#']));
    (telling.flat_map(|part| [part, JOINT]).collect(), own)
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
fn landmarks_keep_what_tells_steps_apart() {
    let path = "Parallel/for/[src/a/b.rs]/Worktree/Ralph/#2/if/Claude(review)";
    assert_eq!(landmarks(path), ("[src/a/b.rs] › #2 › ".into(), "Claude(review)"));
    assert_eq!(brief_reason("Ralph/#2/if/Command: exit 1"), "#2 › Command: exit 1");
    assert_eq!(brief_reason("cannot use /a/b: full"), "cannot use /a/b: full");
    assert_eq!(landmarks("Command"), (String::new(), "Command"));
}
