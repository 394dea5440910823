//! Keeping the declared order of fields, in which a model writes its answer. A verdict that comes
//! before its reasoning is not informed by it.
//!
//! `serde_json` sorts keys, and its feature for keeping their order would change the user's whole
//! program. So the order is read from `required`, which is a list.

use serde_json::{Map, Value};

use crate::json::{items, text};

/// Lists an object's fields in order, where some are optional and so are not in `required`.
const ORDER: &str = "propertyOrdering";
/// The keywords whose value has a schema under each name.
const NAMED_SCHEMAS: [&str; 3] = ["properties", "patternProperties", "$defs"];

/// Notes the order of fields in `schema`. `written` is the schema of the same type as it is
/// serialised, in which optional fields are required too.
pub(super) fn note_order(schema: &mut Value, written: &Value) {
    match schema {
        Value::Array(parts) => {
            for (index, part) in parts.iter_mut().enumerate() {
                note_order(part, &written[index]);
            }
        }
        Value::Object(object) => {
            for (key, part) in object.iter_mut() {
                note_order(part, &written[key]);
            }
            let required = object.get("required").map_or(0, |names| items(names).len());
            if items(&written["required"]).len() > required.max(1) {
                object.insert(ORDER.into(), written["required"].clone());
            }
        }
        _ => {}
    }
}

/// The names of an object's fields, in their declared order as far as that is known.
pub(super) fn field_names(schema: &Map<String, Value>) -> Vec<&str> {
    let Some(Value::Object(properties)) = schema.get("properties") else { return Vec::new() };
    let listed = [ORDER, "required"].into_iter().filter_map(|key| schema.get(key)).flat_map(items);
    let mut names = Vec::new();
    for name in listed.map(text).chain(properties.keys().map(String::as_str)) {
        if properties.contains_key(name) && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// A schema as JSON text, with each object's fields in their declared order.
pub fn to_text(schema: &Value) -> String {
    let object = match schema {
        Value::Object(object) => object,
        Value::Array(parts) => {
            return format!("[{}]", parts.iter().map(to_text).collect::<Vec<_>>().join(","));
        }
        scalar => return scalar.to_string(),
    };
    let mut entries = Vec::new();
    for (key, value) in object {
        let value_text = match value.as_object() {
            _ if key == ORDER => continue,
            Some(named) if NAMED_SCHEMAS.contains(&key.as_str()) => {
                let names = match key.as_str() {
                    "properties" => field_names(object),
                    _ => named.keys().map(String::as_str).collect(),
                };
                braces(names.into_iter().map(|name| (name, to_text(&value[name]))))
            }
            _ => to_text(value),
        };
        entries.push((key.as_str(), value_text));
    }
    braces(entries)
}

fn braces<'a>(entries: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let entries: Vec<String> =
        entries.into_iter().map(|(key, value)| format!("{}:{value}", Value::from(key))).collect();
    format!("{{{}}}", entries.join(","))
}
