//! Persisted signals that start from what an earlier execution left in them.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use parking_lot::Mutex;
use serde_json::Value;
use smithers_db::engine::RememberedKey;
use smithers_db::json;

use super::persisted::create_lasting;
use crate::failure::Halt;
use crate::journal::facts;
use crate::reactive::{Signal, SignalValue, raise};
use crate::remedy::Remedy;
use crate::schedule::{Node, Recordable};

/// Creates a [persisted](crate::create_persisted) signal that starts from what the workflow's earlier
/// executions left in it, whatever their parameters and however they ended.
///
/// `value` applies the first time, and after [`Runner::forget`](crate::Runner::forget). A fresh
/// mount does not reset it. Scripted runs and real runs remember apart.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::*;
/// #[component]
/// fn Nightly() -> Workflow {
///     let nights = create_remembered("nights", 0);
///     workflow! { nights.update(|nights| *nights += 1); }
/// }
/// # fn main() {}
/// ```
#[track_caller]
pub fn create_remembered<T: SignalValue + Recordable>(name: &str, value: T) -> Signal<T> {
    let node = Node::required("create_remembered");
    let prefix = node.key_prefix().unwrap_or_else(|halt| raise(halt.into_error()));
    let key = [&prefix, name].concat();
    let is_first_use = node.run.local::<Recalled>().0.lock().insert(key.clone());
    let start = recall(&node, &key, is_first_use).unwrap_or_else(|error| raise(error));
    let signal = create_lasting(name, start.unwrap_or(value));

    if is_first_use && let Some(value) = node.session().keys.get(&key) {
        let scope = node.execution.memory.scope.clone();
        let used = RememberedKey { scope, key, value };
        node.session().queue.push(|batch| batch.remembered.push(used));
    }
    signal
}

/// The value that this execution starts `key` from, if an earlier one left any.
fn recall<T: Recordable>(node: &Arc<Node>, key: &str, is_first_use: bool) -> Result<Option<T>> {
    node.require_recorded()?;
    let session = node.session();
    let fact = facts::shared(node.execution.since, facts::remembered_start(key));
    let left = node.execution.memory.values.get(key);

    let Some(current) = session.keys.get(key) else {
        let Some(left) = left else { return Ok(None) };
        let start = decode(node, key, left)?;
        // A resume runs the component's body again, which must see the same value.
        session.remember_json(&fact, left.to_string());
        return Ok(Some(start));
    };

    if is_first_use && left.is_some_and(|left| *left != current) {
        let text = format!(
            "another execution has left the remembered `{key}` with another value; this one goes \
             on with its own"
        );
        node.notice(text, true);
    }
    match session.recall(fact).map_err(Halt::into_error)? {
        Some(start) => decode(node, key, &start).map(Some),
        None => Ok(None),
    }
}

fn decode<T: Recordable>(node: &Node, key: &str, value: &Value) -> Result<T> {
    json::decode(value).map_err(|cause| {
        anyhow!(
            "the remembered value of `{key}` is not a `{}`: {cause}; change the type back, or \
             start without it with {}",
            std::any::type_name::<T>(),
            node.session().advise(Remedy::Forget)
        )
    })
}

/// The keys that this run has created a remembered signal for.
#[derive(Default)]
struct Recalled(Mutex<HashSet<String>>);
