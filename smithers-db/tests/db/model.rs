//! Random changes, checked against a plain map with a log.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use smithers_db::engine::*;
use smithers_db::json::{Edit, Op, Segment};
use smithers_db::*;

use crate::fixtures::*;

type Keys = BTreeMap<String, Value>;

fn key(random: &mut Rng) -> String {
    random.char('a'..='d').into()
}

fn text(random: &mut Rng, most: usize) -> String {
    let letters = ['a', 'b', 'é', 'è', '©', '語', '誌', '"', '\n', '\0', '🦀'];
    (0..random.usize(..most)).map(|_| random.choice(letters).unwrap()).collect()
}

fn value(random: &mut Rng, depth: u8) -> Value {
    match random.u8(if depth == 0 { 0..5 } else { 3..8 }) {
        0 => Value::Null,
        1 => random.bool().into(),
        2 => random.f64().into(),
        3 => random.i8(-2..3).into(),
        4 => text(random, 120).into(),
        5 => (0..random.u8(..5)).map(|_| (key(random), value(random, depth - 1))).collect(),
        _ => (0..random.u8(..12)).map(|_| value(random, depth - 1)).collect(),
    }
}

/// A small change, so that history stores a patch.
fn mutate(random: &mut Rng, target: &mut Value) {
    match target {
        Value::Array(items) if !items.is_empty() => {
            let (at, other) = (random.usize(..items.len()), random.usize(..items.len()));
            match random.u8(..6) {
                0 => drop(items.remove(at)),
                1 => items.insert(at, value(random, 1)),
                2 => items.push(items[other].clone()),
                3 => items.swap(at, other),
                _ => mutate(random, &mut items[at]),
            }
        }
        Value::Object(fields) if random.u8(..5) == 0 => drop(fields.remove(&key(random))),
        Value::Object(fields) => {
            let field = fields.entry(key(random)).or_insert(Value::Null);
            mutate(random, field);
        }
        Value::String(old) => {
            let from = old.floor_char_boundary(random.usize(..=old.len()));
            let to = old.ceil_char_boundary(from + random.usize(..4));
            old.replace_range(from..to, &text(random, 3));
        }
        _ => *target = value(random, 2),
    }
}

fn next_value(random: &mut Rng, old: Option<&Value>) -> Value {
    let Some(mut new) = old.filter(|_| random.u8(..12) > 0).cloned() else {
        return value(random, 3);
    };
    (0..random.u8(..4)).for_each(|_| mutate(random, &mut new));
    new
}

#[tokio::test]
async fn the_state_api_matches_a_map_with_a_log() {
    for seed in 0..12 {
        let (random, folder) = (&mut Rng::with_seed(seed), Folder::new());
        let mut db = folder.open().await;
        let mut keys = Keys::new();
        // The state after each transaction, and each change with the transaction that made it.
        let mut states = vec![keys.clone()];
        let mut log: Vec<(String, Option<Value>, Option<Value>, usize)> = Vec::new();
        for _ in 0..120 {
            let (state, name) = (db.state(), key(random));
            match random.u8(..20) {
                0 => {
                    state.delete(&name).await.unwrap();
                    keys.remove(&name);
                }
                1 => {
                    keys = random.choice(&states).unwrap().clone();
                    state.restore(&keys.clone().into(), None).await.unwrap();
                }
                2 if !log.is_empty() => {
                    let place = random.usize(..log.len());
                    state.replay_to(place as Seq + 1).await.unwrap();
                    keys = states[log[place].3].clone();
                }
                3 => {
                    db.close().await.unwrap();
                    db = folder.open().await;
                }
                4..8 => {
                    let names = [name, key(random)];
                    let many =
                        Keys::from(names.map(|k| (k.clone(), next_value(random, keys.get(&k)))));
                    state.set_many(&many).await.unwrap();
                    keys.extend(many);
                }
                _ => {
                    let new = next_value(random, keys.get(&name));
                    state.set(&name, &new).await.unwrap();
                    keys.insert(name, new);
                }
            }
            for name in ["a", "b", "c", "d"] {
                let (old, new) = (states.last().unwrap().get(name), keys.get(name));
                if old != new {
                    log.push((name.into(), old.cloned(), new.cloned(), states.len()));
                }
            }
            states.push(keys.clone());
            assert_eq!(db.state().get_all().await.unwrap(), keys, "seed {seed}");
        }
        for name in ["a", "b", "c", "d"] {
            let history = db.state().history(name).await.unwrap();
            let stored = history.iter().map(|t| (&t.old_value, &t.new_value));
            let logged = log.iter().rev().filter(|entry| entry.0 == name);
            assert!(stored.eq(logged.map(|entry| (&entry.1, &entry.2))), "seed {seed}, key {name}");
        }
    }
}

/// An edit whose path usually fits.
fn edit(random: &mut Rng, mut target: &Value) -> Edit {
    let mut path = Vec::new();
    while random.u8(..8) > 0 && (target.is_array() || target.is_object()) {
        let (index, name) = (random.usize(..4), key(random));
        let (segment, inner) = match target {
            Value::Array(_) => (Segment::Index(index), &target[index]),
            _ => (Segment::Field(name.clone()), &target[name]),
        };
        path.push(segment);
        target = inner;
    }
    let op = match random.u8(..4) {
        0 => Op::Remove,
        1 => Op::Push(value(random, 1)),
        _ => Op::Set(next_value(random, Some(target))),
    };
    Edit { path, op }
}

#[tokio::test]
async fn a_ledger_reads_back_at_any_cursor_and_after_any_crash() {
    for seed in 0..20 {
        let (random, db) = (&mut Rng::with_seed(seed), memory().await);
        let mut attached = db.attach(None).await.unwrap();
        let mut states = vec![Keys::new()];
        for id in 1..200 {
            let (mut keys, name) = (states.last().unwrap().clone(), key(random));
            let change = match (random.u8(..20), keys.get_mut(&name)) {
                (0, _) => {
                    keys.remove(&name);
                    Change::Delete
                }
                (1..12, Some(target)) => {
                    let edits = [edit(random, target), edit(random, target)];
                    for edit in &edits {
                        let before = target.clone();
                        assert!(edit.apply(target) || *target == before);
                    }
                    Change::Edit(edits.into())
                }
                (_, old) => {
                    let new = next_value(random, old.as_deref());
                    keys.insert(name.clone(), new.clone());
                    Change::Set(new)
                }
            };
            let row = attached.ledger.apply(&name, change, stamp(id));
            drop(attached.journal.commit(of_transitions(row.into_iter().collect())));
            if random.u8(..20) == 0 {
                drop(attached);
                attached = db.attach(None).await.unwrap();
            }
            let mirrored: BTreeMap<_, _> = attached.ledger.iter().collect();
            assert_eq!(json!(mirrored), json!(keys), "seed {seed}");
            states.push(keys);
        }
        let cursors: Vec<Seq> = (0..random.u8(1..40)).map(|_| random.i64(0..200)).collect();
        let past = attached.journal.past(&cursors).await.unwrap();
        for cursor in cursors {
            let (then, expected) = (BTreeMap::from_iter(past.at(cursor)), &states[cursor as usize]);
            assert_eq!(json!(then), json!(expected), "seed {seed}, cursor {cursor}");
            assert_eq!(past.get("a", cursor), expected.get("a"));
        }
    }
}
