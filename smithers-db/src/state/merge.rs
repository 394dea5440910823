//! Combining two executions' changes to one remembered value.

use std::collections::HashSet;

use serde_json::{Map, Value};

/// The value with the changes that `earlier` and `later` have each made to `base`. Where they cannot
/// both hold, `later` wins.
///
/// JSON does not tell a set from a tuple, or a map from an enum. So only what has grown is taken for
/// a collection, and the result has the type that both sides have.
pub(super) fn merge(base: &Value, earlier: Value, later: Value) -> Value {
    if later == *base {
        return earlier;
    }
    match (base, earlier, later) {
        (Value::Array(base), Value::Array(earlier), Value::Array(later)) => {
            Value::Array(merge_items(base, earlier, later))
        }
        (Value::Object(base), Value::Object(earlier), Value::Object(later)) => {
            Value::Object(merge_fields(base, earlier, later))
        }
        (_, _, later) => later,
    }
}

fn merge_items(base: &[Value], earlier: Vec<Value>, later: Vec<Value>) -> Vec<Value> {
    if only_adds(base, &earlier) {
        with_additions(later, base, &earlier)
    } else if only_adds(base, &later) && !has_all(&earlier, base) {
        with_additions(earlier, base, &later)
    } else {
        later
    }
}

fn only_adds(base: &[Value], items: &[Value]) -> bool {
    items.len() > base.len() && has_all(items, base)
}

fn has_all(items: &[Value], wanted: &[Value]) -> bool {
    let items: HashSet<_> = items.iter().collect();
    wanted.iter().all(|item| items.contains(item))
}

/// `items`, and then those that `grown` has added to `base`.
fn with_additions(mut items: Vec<Value>, base: &[Value], grown: &[Value]) -> Vec<Value> {
    let known: HashSet<_> = base.iter().chain(&items).collect();
    let added: Vec<_> = grown.iter().filter(|item| !known.contains(item)).cloned().collect();
    items.extend(added);
    items
}

type Fields = Map<String, Value>;

fn merge_fields(base: &Fields, earlier: Fields, mut later: Fields) -> Fields {
    let keeps_all = |fields: &Fields| base.keys().all(|name| fields.contains_key(name));
    if !keeps_all(&earlier) {
        return later;
    }
    // An enum that `later` has given another variant must not get the fields of the old one.
    let is_same_kind = keeps_all(&later);
    for (name, value) in earlier {
        match (base.get(&name), later.get_mut(&name)) {
            (Some(base), Some(field)) if is_same_kind => *field = merge(base, value, field.take()),
            (None, None) => _ = later.insert(name, value),
            _ => {}
        }
    }
    later
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::merge;

    #[test]
    fn additions_are_kept_and_otherwise_the_later_change_wins() {
        // The base, the earlier side, the later side and the result.
        let cases = json!([
            [1, 2, 1, 2],
            [1, 2, 3, 3],
            [["a"], ["a", "b", "d"], ["a", "c", "d"], ["a", "c", "d", "b"]],
            [["a"], ["a", "b"], [], ["b"]],
            [["a"], [], ["a", "b"], ["b"]],
            [["a", "b"], ["b", "a"], ["a", "b", "c"], ["a", "b", "c"]],
            [[1, 1], [1, 2], [3, 1], [3, 1]],
            [{"a": 1}, {"a": 1, "b": 2}, {}, {"b": 2}],
            [{"n": 0, "l": []}, {"n": 1, "l": [1]}, {"n": 0, "l": [2]}, {"n": 1, "l": [2, 1]}],
            [{"Open": 1}, {"Open": 2}, {"Shut": 1}, {"Shut": 1}],
            [{"Open": 1}, {"Shut": 1}, {"Open": 2}, {"Open": 2}],
        ]);
        for case in cases.as_array().unwrap() {
            assert_eq!(merge(&case[0], case[1].clone(), case[2].clone()), case[3], "{case}");
        }
    }
}
