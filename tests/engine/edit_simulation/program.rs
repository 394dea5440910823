//! Random programs that can be edited, and what each would run from the start.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;

pub type Id = u32;

/// A list of children. Its `id` stays with it through every edit, and is no part of its source.
#[derive(Clone, Debug)]
pub struct Block {
    pub id: Id,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug)]
pub enum Part {
    Step {
        id: Id,
        version: u32,
        is_named: bool,
    },
    If {
        condition: Condition,
        then: Block,
        otherwise: Block,
    },
    /// Over one of [`Program::lists`], keyed by the item's index or else by the item.
    For {
        list: usize,
        by_index: bool,
        body: Block,
    },
    /// Two iterations.
    Loop {
        body: Block,
    },
}

#[derive(Clone, Copy, Debug, Hash)]
pub struct Condition {
    seed: u32,
    is_negated: bool,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub body: Block,
    /// What the `for`s iterate over. These are outside the program's source, like files.
    pub lists: [Vec<String>; 2],
    last_id: Id,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    SwapArms,
    Negate,
    SwapArmsAndNegate,
    Reorder,
    Insert,
    Change,
    ShiftItems,
}

pub const EDITS: [Edit; 7] = [
    Edit::SwapArms,
    Edit::Negate,
    Edit::SwapArmsAndNegate,
    Edit::Reorder,
    Edit::Insert,
    Edit::Change,
    Edit::ShiftItems,
];

pub fn hash(source: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    source.hash(&mut hasher);
    hasher.finish()
}

impl Condition {
    /// `context` has the items and iterations around the region.
    pub fn holds(self, context: &str) -> bool {
        hash((self.seed, context)).is_multiple_of(2) != self.is_negated
    }
}

impl Block {
    pub fn source(&self) -> Vec<u64> {
        self.parts.iter().map(Part::source).collect()
    }

    fn for_each_block(&mut self, visit: &mut impl FnMut(&mut Block)) {
        visit(self);
        for part in &mut self.parts {
            match part {
                Part::Step { .. } => {}
                Part::If { then, otherwise, .. } => {
                    then.for_each_block(visit);
                    otherwise.for_each_block(visit);
                }
                Part::For { body, .. } | Part::Loop { body } => body.for_each_block(visit),
            }
        }
    }
}

impl Part {
    pub fn source(&self) -> u64 {
        match self {
            Part::Step { id, version, .. } => hash((id, version)),
            Part::If { condition, then, otherwise } => {
                hash((condition, then.source(), otherwise.source()))
            }
            Part::For { list, by_index, body } => hash((list, by_index, body.source())),
            Part::Loop { body } => hash(("loop", body.source())),
        }
    }
}

impl Program {
    pub fn random(random: &mut Rng) -> Self {
        let lists = [["a", "b", "c"], ["x", "y", "z"]].map(|list| list.map(String::from).to_vec());
        let mut program = Self { body: Block { id: 0, parts: Vec::new() }, lists, last_id: 0 };
        program.body = program.random_block(random, 3, 2);
        program
    }

    fn next_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    fn random_step(&mut self, random: &mut Rng) -> Part {
        Part::Step { id: self.next_id(), version: 0, is_named: random.u8(0..4) == 0 }
    }

    fn random_block(&mut self, random: &mut Rng, depth: u32, shortest: usize) -> Block {
        let mut parts = Vec::new();
        for _ in 0..random.usize(shortest..=3) {
            parts.push(match random.u8(0..10) {
                0..3 if depth > 0 => Part::If {
                    condition: Condition { seed: random.u32(..), is_negated: false },
                    then: self.random_block(random, depth - 1, 1),
                    otherwise: self.random_block(random, depth - 1, 0),
                },
                3 if depth > 0 => Part::For {
                    list: random.usize(0..2),
                    by_index: random.bool(),
                    body: self.random_block(random, depth / 2, 1),
                },
                4 if depth > 0 => Part::Loop { body: self.random_block(random, depth - 1, 1) },
                _ => self.random_step(random),
            });
        }
        Block { id: self.next_id(), parts }
    }

    /// The program with one edit of this kind at a random place, if it has a place for one.
    pub fn edited(&self, edit: Edit, random: &mut Rng) -> Option<Self> {
        let mut program = self.clone();
        if edit == Edit::ShiftItems {
            for list in &mut program.lists {
                match random.u8(0..3) {
                    0 => list.insert(random.usize(0..=3), "new".into()),
                    1 => _ = list.remove(random.usize(0..3)),
                    _ => list.rotate_left(1),
                }
            }
            return Some(program);
        }

        let fits = |block: &Block, index: usize| match (edit, &block.parts[index]) {
            (Edit::Insert, _) | (Edit::Change, Part::Step { .. }) => true,
            (Edit::Reorder, _) => index > 0,
            (Edit::SwapArms | Edit::Negate | Edit::SwapArmsAndNegate, Part::If { .. }) => true,
            _ => false,
        };
        let mut places = Vec::new();
        program.body.for_each_block(&mut |block| {
            let indices = (0..block.parts.len()).filter(|&index| fits(block, index));
            places.extend(indices.map(|index| (block.id, index)));
        });
        let (id, index) = random.choice(places)?;
        let inserted = program.random_step(random);
        program.body.for_each_block(&mut |block| {
            if block.id != id {
                return;
            }
            match (edit, &mut block.parts[index]) {
                (Edit::Insert, _) => block.parts.insert(index, inserted.clone()),
                (Edit::Reorder, _) => block.parts.swap(random.usize(0..index), index),
                (_, Part::Step { version, .. }) => *version += 1,
                (_, Part::If { condition, then, otherwise }) => {
                    condition.is_negated ^= edit != Edit::SwapArms;
                    if edit != Edit::Negate {
                        std::mem::swap(then, otherwise);
                    }
                }
                (_, Part::For { .. } | Part::Loop { .. }) => unreachable!(),
            }
        });
        Some(program)
    }

    /// Every step that the program runs from the start, with the items and iterations around it.
    pub fn steps(&self) -> BTreeSet<String> {
        let mut steps = BTreeSet::new();
        self.collect_steps(&self.body, "", &mut steps);
        steps
    }

    fn collect_steps(&self, block: &Block, context: &str, steps: &mut BTreeSet<String>) {
        for part in &block.parts {
            match part {
                Part::Step { id, .. } => _ = steps.insert(format!("{context}/{id}")),
                Part::If { condition, then, otherwise } => {
                    let arm = if condition.holds(context) { then } else { otherwise };
                    self.collect_steps(arm, context, steps);
                }
                Part::For { list, body, .. } => {
                    for item in &self.lists[*list] {
                        self.collect_steps(body, &format!("{context}/{item}"), steps);
                    }
                }
                Part::Loop { body } => {
                    for iteration in 1..=2 {
                        self.collect_steps(body, &format!("{context}/#{iteration}"), steps);
                    }
                }
            }
        }
    }
}
