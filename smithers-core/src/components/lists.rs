//! Components that decide the order of their children.

use smithers_macros::component;

use crate::failure::Halt;
use crate::reactive::provide_context;
use crate::schedule::{Children, Flow, ListMode, Workflow};
use crate::step::budget::Width;

/// Runs its children together. Its value is a tuple of theirs, or a lone child's own.
///
/// After a failure, the children that have started finish and no others start.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// # fn _f() -> Workflow {
/// workflow! {
///     let squares = <Parallel max_concurrency=4>
///         for n in 0..10u32 {
///             <Task run={async || Ok(n * n)} />
///         }
///     </Parallel>;
///     assert_eq!(squares[3], 9);
/// }
/// # }
/// # fn main() {}
/// ```
#[component(built_in)]
pub fn Parallel<T>(
    /// The most children and `for` items that run at once. Steps inside them are not counted.
    max_concurrency: Option<usize>,
    /// Runs all that can run despite failures, then fails with the list of them.
    keep_going: bool,
    children: Children<T>,
) -> Workflow<T> {
    Flow::from_future(match max_concurrency.unwrap_or(usize::MAX) {
        0 => Box::pin(async {
            Err(Halt::fail("`max_concurrency` is 0, so nothing could run; make it 1 or more"))
        }),
        limit => {
            provide_context(Width(limit));
            children.run_in(ListMode::Parallel { limit, keep_going })
        }
    })
}

/// The list that never goes back: each of its regions is read once, in order.
#[component(built_in)]
pub fn Sequence<T>(children: Children<T>) -> Workflow<T> {
    Flow::from_future(children.run_in(ListMode::Sequential))
}

/// Gives its children a heading in paths and logs, and changes nothing else.
#[component(built_in)]
pub fn Phase<T>(
    /// The heading.
    name: String,
    #[prop(default = crate::expansion::no_children())] children: Children<T>,
) -> Workflow<T> {
    drop(name);
    Flow::from_future(children.run_in(ListMode::Live))
}
