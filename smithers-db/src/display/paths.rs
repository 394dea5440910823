//! Shorter ways to name a place in a deep tree.

/// What stands between the levels of a shortened path.
pub const JOINT: &str = " › ";

/// The keys, iterations and names that lead to a step, and its own label.
///
/// ```
/// use smithers_db::display::landmarks;
///
/// let path = "Parallel/for/[src/a/b.rs]/Worktree/Ralph/#2/if/Claude(review)";
/// assert_eq!(landmarks(path), ("[src/a/b.rs] › #2 › ".into(), "Claude(review)"));
/// assert_eq!(landmarks("if/Command(src/a.rs)"), (String::new(), "Command(src/a.rs)"));
/// ```
pub fn landmarks(path: &str) -> (String, &str) {
    let mut depth = 0;
    // A key or a name may hold slashes of its own.
    let parts = path.split(|c| {
        depth += i32::from("[(".contains(c)) - i32::from("])".contains(c));
        c == '/' && depth <= 0
    });
    let mut parts: Vec<_> = parts.collect();
    let own = parts.pop().unwrap_or_default();
    let telling = parts.into_iter().filter(|part| is_landmark(part));
    (telling.flat_map(|part| [part, JOINT]).collect(), own)
}

/// Whether `label` is a key, an iteration or a name, which tell one step from its like.
pub fn is_landmark(label: &str) -> bool {
    label.contains(['[', '(', '#'])
}
