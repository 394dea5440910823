use std::collections::BTreeMap;
use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use smithers_db::json::{decode, encode, some};

#[track_caller]
fn returns<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T) {
    let encoded = encode(&value).unwrap();
    assert_eq!(encode(&Some(&value)).unwrap(), some(encoded.clone()));
    let parsed: Value = serde_json::from_str(&encoded.to_string()).unwrap();
    assert_eq!(decode::<T>(&parsed).unwrap(), value);
    // `get_all` gives `Value`s, which must pass through again as they are.
    assert_eq!(decode::<Value>(&parsed).unwrap(), encoded);
    assert_eq!(encode(&parsed).unwrap(), encoded);
}

#[track_caller]
fn refused(value: impl Serialize, cause: &str) {
    let error = encode(&value).unwrap_err().to_string();
    assert!(error.contains(cause), "{error}");
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Id(u32);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Shape {
    Unit,
    One(Option<()>),
    Two(u8, char),
    Named { id: Id },
}

#[test]
fn ordinary_values_have_the_shapes_of_serde_json() {
    let shapes = [Shape::Unit, Shape::One(None), Shape::Two(1, 'é'), Shape::Named { id: Id(2) }];
    let value = (shapes, Some("text".to_owned()), Ok::<(), u8>(()), BTreeMap::from([(-1, 0.5)]));
    assert_eq!(encode(&value).unwrap(), serde_json::to_value(&value).unwrap());
    returns(value);
}

#[test]
fn options_return_at_any_depth() {
    for value in [None, Some(None), Some(Some(None)), Some(Some(Some(())))] {
        returns(value);
        returns(vec![BTreeMap::from([(1, value)])]);
    }
    returns(Shape::One(Some(())));
    returns(Some(Value::Null));
    assert_eq!(encode(&Some(())).unwrap(), json!({"$some": null}));
}

#[test]
fn options_return_through_tagged_enums_and_flattened_fields() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Event {
        Changed { to: Option<Option<u8>> },
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Outer {
        #[serde(flatten)]
        event: Event,
    }
    for to in [None, Some(None), Some(Some(1))] {
        returns(Outer { event: Event::Changed { to } });
    }
}

#[test]
fn data_that_looks_like_a_wrapper_returns() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Odd {
        #[serde(rename = "$some")]
        field: (),
    }
    for value in [json!({"$some": null}), json!({"$some": {"$some": 1}})] {
        returns(Some(value.clone()));
        returns(value);
    }
    returns(Some(BTreeMap::from([("$some".to_owned(), None::<u8>)])));
    returns(Some(Odd { field: () }));
}

#[test]
fn numbers_and_keys_return() {
    returns((u64::MAX, i64::MIN, 7_u128, -7_i128, 0.1_f32, f32::MAX, f64::MIN_POSITIVE, 1.0));
    returns(BTreeMap::from([(u64::MAX, 1)]));
    returns(BTreeMap::from([(Id(3), true)]));
    returns(BTreeMap::from([(true, 'x')]));
    returns(BTreeMap::from([(Shape::Unit, ())]));
    returns(BTreeMap::from([("12".to_owned(), 1)]));
}

#[test]
fn what_would_not_return_is_refused() {
    #[derive(Serialize)]
    struct Clash {
        id: u8,
        #[serde(flatten)]
        rest: BTreeMap<&'static str, u8>,
    }
    refused(vec![Some(f64::NAN)], "NaN");
    refused(f32::NEG_INFINITY, "-inf");
    refused(u128::MAX, "340282366920938463463374607431768211455");
    refused(BTreeMap::from([((1, 2), 3)]), "map key [1,2]");
    refused(Clash { id: 1, rest: [("id", 2)].into() }, "\"id\" occurs twice");

    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    returns(nested(100));
    refused(nested(101), "100 levels");
}

#[test]
fn a_wrong_type_says_what_was_found() {
    let error = decode::<u8>(&json!("ten")).unwrap_err();
    assert_eq!(error.to_string(), "invalid type: string \"ten\", expected u8");
    assert!(decode::<u8>(&json!(256)).is_err());
    assert!(decode::<(u8, u8)>(&json!([1, 2, 3])).is_err());
    assert!(decode::<Shape>(&json!({"Unit": null, "One": null})).is_err());
}
