//! Random graphs and writes, against a model that recomputes everything from plain values.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use smithers::Runner;
use smithers::prelude::*;

const SIGNALS: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Store)]
struct Parts {
    field: u8,
    items: Vec<u8>,
    entries: BTreeMap<u8, u8>,
}

#[derive(Clone, Copy, Debug)]
enum Read {
    Signal(usize),
    Memo(usize),
    Field,
    Item(usize),
    Length,
    Entry(u8),
    Keys,
    Whole,
}

/// Reads the first, and then one of the others, depending on it.
type Formula = [Read; 3];

#[derive(Clone, Copy, Debug)]
enum Write {
    Signal(usize, u8),
    Field(u8),
    Item(usize, u8),
    Push(u8),
    Insert(u8, u8),
    Remove(u8),
    Shrink,
}

fn inputs([first, even, odd]: Formula, read: impl Fn(Read) -> u8) -> (u8, u8) {
    let first = read(first);
    (first, read(if first.is_multiple_of(2) { even } else { odd }))
}

fn combine((a, b): (u8, u8)) -> u8 {
    (a / 2 + b / 2) % 4
}

fn digest(parts: &Parts) -> u8 {
    parts
        .items
        .iter()
        .chain(parts.entries.values())
        .fold(parts.field, |sum, n| sum.wrapping_add(*n))
}

fn shrink(parts: &mut Parts) {
    parts.items.reverse();
    parts.items.pop();
    parts.entries.pop_first();
}

#[derive(Clone, Default)]
struct Model {
    signals: [u8; SIGNALS],
    parts: Parts,
    memos: Vec<Formula>,
}

impl Model {
    fn read(&self, read: Read) -> u8 {
        match read {
            Read::Signal(index) => self.signals[index],
            Read::Memo(index) => combine(inputs(self.memos[index], |read| self.read(read))),
            Read::Field => self.parts.field,
            Read::Item(index) => self.parts.items.get(index).copied().unwrap_or(9),
            Read::Length => self.parts.items.len() as u8,
            Read::Entry(key) => self.parts.entries.get(&key).copied().unwrap_or(9),
            Read::Keys => self.parts.entries.keys().map(|key| 1 << key).sum(),
            Read::Whole => digest(&self.parts),
        }
    }

    fn write(&mut self, write: Write) {
        match write {
            Write::Signal(index, value) => self.signals[index] = value,
            Write::Field(value) => self.parts.field = value,
            Write::Item(index, value) => {
                self.parts.items.get_mut(index).into_iter().for_each(|item| *item = value)
            }
            Write::Push(value) => self.parts.items.push(value),
            Write::Insert(key, value) => _ = self.parts.entries.insert(key, value),
            Write::Remove(key) => _ = self.parts.entries.remove(&key),
            Write::Shrink => shrink(&mut self.parts),
        }
    }
}

#[derive(Clone)]
struct Real {
    signals: [Signal<u8>; SIGNALS],
    parts: Store<Parts>,
    memos: Vec<Memo<u8>>,
}

impl Real {
    fn read(&self, read: Read) -> u8 {
        match read {
            Read::Signal(index) => self.signals[index].get(),
            Read::Memo(index) => self.memos[index].get(),
            Read::Field => self.parts.field().get(),
            Read::Item(index) => self.parts.items().at(index).try_get().unwrap_or(9),
            Read::Length => self.parts.items().len() as u8,
            Read::Entry(key) => self.parts.entries().key(key).try_get().unwrap_or(9),
            Read::Keys => self.parts.entries().keys().iter().map(|key| 1 << key).sum(),
            Read::Whole => self.parts.with(digest),
        }
    }

    fn write(&self, write: Write) {
        match write {
            Write::Signal(index, value) => self.signals[index].set(value),
            Write::Field(value) => self.parts.field().set(value),
            Write::Item(index, _) if index >= self.parts.items().len() => {}
            Write::Item(index, value) => self.parts.items().at(index).set(value),
            Write::Push(value) => self.parts.items().push(value),
            Write::Insert(key, value) => self.parts.entries().insert(key, value),
            Write::Remove(key) => self.parts.entries().remove(key),
            Write::Shrink => self.parts.update(shrink),
        }
    }
}

fn any_read(random: &mut Rng, memos: usize) -> Read {
    match random.u8(..14) {
        0 => Read::Field,
        1 => Read::Item(random.usize(..3)),
        2 => Read::Length,
        3 => Read::Entry(random.u8(..3)),
        4 => Read::Keys,
        5 => Read::Whole,
        8.. if memos > 0 => Read::Memo(random.usize(..memos)),
        _ => Read::Signal(random.usize(..SIGNALS)),
    }
}

fn any_write(random: &mut Rng) -> Write {
    let (place, value) = (random.u8(..3), random.u8(..4));
    match random.u8(..9) {
        0 => Write::Field(value),
        1 => Write::Item(place.into(), value),
        2 => Write::Push(value),
        3 => Write::Insert(place, value),
        4 => Write::Remove(place),
        5 => Write::Shrink,
        _ => Write::Signal(place.into(), value),
    }
}

struct Trial {
    random: Rng,
    model: Model,
    real: Real,
    /// Each effect's formula, and what it has seen in each run since the last check.
    effects: Vec<(Formula, Seen)>,
}

type Seen = Arc<Mutex<Vec<(u8, u8)>>>;

impl Trial {
    fn new(seed: u64, parts: Store<Parts>) -> Self {
        let (mut random, mut model) = (Rng::with_seed(seed), Model::default());
        let mut real = Real { signals: [0; SIGNALS].map(create_signal), parts, memos: Vec::new() };
        for count in 0..random.usize(..8) {
            let (formula, earlier) = ([(); 3].map(|()| any_read(&mut random, count)), real.clone());
            real.memos
                .push(create_memo(move || combine(inputs(formula, |read| earlier.read(read)))));
            model.memos.push(formula);
        }
        let effects = (0..5).map(|_| {
            let formula = [(); 3].map(|()| any_read(&mut random, model.memos.len()));
            let (real, seen) = (real.clone(), Seen::default());
            let record = Arc::clone(&seen);
            create_effect(move || record.lock().push(inputs(formula, |read| real.read(read))));
            (formula, seen)
        });
        Self { effects: effects.collect(), random, model, real }
    }

    /// Makes some writes, checks reads among them, and gives the model that they lead to.
    fn write(&mut self, count: usize) -> Model {
        self.effects.iter().for_each(|(_, seen)| seen.lock().clear());
        let mut model = self.model.clone();
        for _ in 0..count {
            let (write, read) =
                (any_write(&mut self.random), any_read(&mut self.random, model.memos.len()));
            self.real.write(write);
            model.write(write);
            assert_eq!(self.real.read(read), model.read(read), "{read:?} after {write:?}");
        }
        model
    }

    /// An effect whose inputs changed ran once, and saw the final values. Any other did not run,
    /// unless `may_rerun`, or it reads the whole store, of which the model keeps only a digest.
    fn check(&mut self, after: Model, may_rerun: bool) {
        for (formula, seen) in &self.effects {
            let [old, new] =
                [&self.model, &after].map(|model| inputs(*formula, |read| model.read(read)));
            let seen = seen.lock();
            let may_rerun = may_rerun || formula.iter().any(|read| matches!(read, Read::Whole));
            let expected =
                if old != new || (may_rerun && !seen.is_empty()) { vec![new] } else { vec![] };
            assert_eq!(*seen, expected, "{formula:?}");
        }
        assert_eq!(self.real.parts.get(), after.parts);
        self.model = after;
    }
}

#[test]
#[ignore = "slow"]
fn writes_and_batches_match_the_model() {
    for seed in 0..300 {
        println!("seed {seed}");
        let mut trial = Trial::new(seed, create_store(Parts::default()));
        for round in 0..30 {
            let count = [1, 1, 3, 1, 2, 1, 1, 4, 1, 60][round % 10];
            let after = if count == 1 { trial.write(1) } else { batch(|| trial.write(count)) };
            // A part that a batch changes and changes back counts as written.
            trial.check(after, count > 1);
        }
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn kept_and_discarded_callbacks_match_the_model_in_memory_and_in_the_database() {
    for seed in 0..40 {
        println!("seed {seed}");
        let (db, parts) =
            (Db::in_memory().await.unwrap(), create_persisted_store("parts", Parts::default()));
        let (trial, after) = (Mutex::new(Trial::new(seed, parts)), Mutex::new(Model::default()));
        let tree = workflow! {
            for round in 0..20_usize {
                let result = <Try><Task run={async || {}} on_finished={|()| {
                    *after.lock() = trial.lock().write(1 + round % 5);
                    anyhow::ensure!(trial.lock().random.bool(), "discarded");
                    Ok(())
                }} /></Try>;
                {
                    let mut trial = trial.lock();
                    assert!(result.as_ref().err().is_none_or(|failure| failure.message() == "discarded"), "{result:?}");
                    let after = if result.is_ok() { after.lock().clone() } else { trial.model.clone() };
                    trial.check(after, result.is_ok());
                };
                assert_eq!(use_db().state().get("parts").await?, Some(parts.get()));
            }
        };
        Runner::new().db(db.clone()).run(tree).await.unwrap();
        assert_eq!(db.state().get("parts").await.unwrap(), Some(parts.get()));
    }
}
