use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use smithers_agents::agent::{Reply, Request};
use smithers_agents::schema::{AnswerSchema, for_codex};

/// A review.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
pub struct Review {
    /// What to do.
    verdict: Verdict,
    #[schemars(range(min = 1, max = 5))]
    score: u32,
    findings: Vec<Finding>,
    lines: Option<(u32, String)>,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(tag = "kind")]
enum Verdict {
    /// Land it.
    Approve,
    Reject {
        reason: String,
    },
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
struct Finding {
    text: String,
    /// What led to it.
    cause: Option<Box<Finding>>,
}

pub fn review() -> Value {
    let findings = json!([{"text": "a", "cause": {"text": "b", "cause": null}}]);
    json!({
        "verdict": {"kind": "Reject", "reason": "no"},
        "score": 2,
        "findings": findings,
        "lines": [1, "x"]
    })
}

fn read<T: JsonSchema + DeserializeOwned>(text: &str) -> Result<T, String> {
    AnswerSchema::<T>::new().read(&Reply::new(text)).map_err(|error| error.to_string())
}

#[test]
fn fenced_json_is_accepted_unless_it_is_ambiguous() {
    let fenced =
        format!("Run:\r\n```sh\r\nls\r\n```\r\nSo:\r\n```json\r\n{:#}\r\n```\r\n", review());
    assert_eq!(read::<Review>(&fenced).unwrap().score, 2);
    assert!(read::<Review>(&fenced.repeat(2)).unwrap_err().contains("2 JSON blocks"));
    assert!(read::<Option<u8>>("").unwrap_err().contains("not JSON"));
}

#[test]
fn a_fault_is_located() {
    let cases = [
        ("/score", json!(9), "`answer.score` must be at most 5"),
        ("/verdict", json!({"kind": "Reject"}), "`answer.verdict` lacks the field `reason`"),
        (
            "/findings/0/cause/text",
            json!(1),
            "`answer.findings[0].cause.text` must be of type string",
        ),
        ("/lines/1", json!(1), "`answer.lines[1]` must be of type string"),
        ("", json!([]), "`answer` must be of type object"),
    ];
    for (pointer, value, message) in cases {
        let mut answer = review();
        *answer.pointer_mut(pointer).unwrap() = value;
        assert_eq!(read::<Review>(&answer.to_string()).unwrap_err(), message);
    }
}

#[test]
fn a_pattern_is_checked_or_else_refused_by_name() {
    #[derive(Debug, Deserialize, JsonSchema)]
    struct Ticket(#[schemars(regex(pattern = r"(?i)^bug\-(?!0)\d+ \p{L}+$"))] String);
    assert_eq!(read::<Ticket>(r#""BUG-7 été""#).unwrap().0, "BUG-7 été");
    for wrong in [r#""bug-07 a""#, r#""bug-7 1""#] {
        assert!(read::<Ticket>(wrong).unwrap_err().contains("must match the pattern `(?i)^bug"));
    }
    let strict = for_codex(AnswerSchema::<Ticket>::new().json()).unwrap();
    let sent = &strict["properties"]["value"];
    assert!(sent["pattern"].is_null() && sent["description"].to_string().contains("(?i)^bug"));

    let mut request = Request::new("Work.");
    request.schema = Some(json!({"properties": {"id": {"pattern": "(?x) a b"}}}));
    assert!(request.check().unwrap_err().message.contains("the pattern `(?x) a b`"));
}

#[test]
fn other_roots_are_wrapped_and_unwrapped() {
    assert_eq!(AnswerSchema::<Verdict>::new().json()["required"], json!(["value"]));
    assert_eq!(read(r#"{"value": {"kind": "Approve"}}"#), Ok(Verdict::Approve));
    assert_eq!(read(r#"{"kind": "Approve"}"#), Ok(Verdict::Approve));
    assert_eq!(read(r#"{"value": null}"#), Ok(None::<bool>));
    assert!(read::<Option<bool>>("{}").is_err());
}

#[test]
fn codex_gets_a_strict_schema_or_a_reason() {
    fn assert_strict(node: &Value, root: &Value) {
        if let Some(object) = node.as_object() {
            assert!(
                !["oneOf", "const", "prefixItems", "format"]
                    .iter()
                    .any(|key| object.contains_key(*key)),
                "{node}"
            );
            if let Some(target) = node["$ref"].as_str() {
                assert!(object.len() == 1 && root.pointer(&target[1..]).is_some(), "{node}");
            }
            if let Some(properties) = node["properties"].as_object() {
                let mut required: Vec<String> =
                    serde_json::from_value(node["required"].clone()).unwrap();
                required.sort();
                assert!(required.iter().eq(properties.keys()), "{node}");
                assert_eq!(node["additionalProperties"], false);
            }
            object.values().for_each(|child| assert_strict(child, root));
        }
        node.as_array().into_iter().flatten().for_each(|child| assert_strict(child, root));
    }
    for schema in [
        AnswerSchema::<Review>::new().json(),
        AnswerSchema::<Finding>::new().json(),
        AnswerSchema::<Vec<Verdict>>::new().json(),
    ] {
        let strict = for_codex(schema).unwrap();
        assert_eq!(strict["type"], "object");
        assert_strict(&strict, &strict);
    }
    assert!(
        for_codex(AnswerSchema::<BTreeMap<String, u8>>::new().json())
            .unwrap_err()
            .to_string()
            .contains("a map")
    );
    assert!(
        for_codex(AnswerSchema::<Vec<Value>>::new().json())
            .unwrap_err()
            .to_string()
            .contains("any shape")
    );
}
