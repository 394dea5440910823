//! How a loop learns of a `<Break>` that is not written in its own body.
//!
//! The macro sees those in the body. One in a component, or in `{children}`, is known only once the
//! list that holds it is mounted, which is also when it is clear which loop it belongs to.

use std::sync::{Arc, Weak};

use super::node::Node;
use crate::journal::facts;
use crate::reactive::{provide_context, use_context};

/// The nearest loop. `None` if it has no need to be told.
#[derive(Clone)]
struct NearestLoop(Option<Weak<Node>>);

/// Makes `node` the loop of the `<Break>`s below it. They are recorded only if `listens`.
pub(crate) fn claim_breaks(node: &Arc<Node>, listens: bool) {
    provide_context(NearestLoop(listens.then(|| Arc::downgrade(node))));
}

/// Tells the nearest loop that a list with a `<Break>` is being mounted.
pub fn note_break() {
    if let Some(NearestLoop(Some(node))) = use_context()
        && let Some(node) = node.upgrade()
    {
        // A resume does not mount a finished component again, so this must be stored.
        node.remember(facts::HAS_BREAK, &true);
    }
}
