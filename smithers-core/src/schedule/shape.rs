//! What the macro knows about a list, which is how a resume recognises its children.

use std::sync::Arc;

use smithers_db::engine::{Label, LabelKind};

use crate::journal::Outline;

/// A list's children, with those of its `<Phase>`s, `<Sequence>`s and fragments in their place.
pub struct Shape {
    pub hash: i64,
    pub file: &'static str,
    pub slots: &'static [Slot],
}

/// One child of a list.
pub struct Slot {
    /// An element's tag, a region's keyword, or `statement`.
    pub tag: &'static str,
    /// The `name` prop, if it is a literal.
    pub name: Option<&'static str>,
    /// Of the child's source, without its layout.
    pub hash: u64,
    /// How many earlier children have the same tag and name.
    pub repeat: u32,
    pub line: u32,
    /// Those of the `let` that binds it, with spaces between them.
    pub variables: &'static str,
}

impl Shape {
    pub(super) fn outline(&self) -> Vec<Outline> {
        let outline = |slot: &Slot| Outline {
            tag: slot.tag.into(),
            name: slot.name.map(Into::into),
            hash: slot.hash,
        };
        self.slots.iter().map(outline).collect()
    }
}

impl Slot {
    /// `name` is the `name` prop, if that was not a literal.
    pub(super) fn kind<'n>(&self, name: Option<&'n str>) -> LabelKind<'n> {
        if self.is_region() {
            LabelKind::Region(self.tag)
        } else {
            LabelKind::Element { tag: self.tag, name: name.or(self.name) }
        }
    }

    /// What tells this child from earlier ones of the same tag and name, as in `Task~2`.
    pub(super) fn number(&self) -> Option<u64> {
        (self.repeat > 0).then(|| u64::from(self.repeat) + 1)
    }

    pub(super) fn is_region(&self) -> bool {
        matches!(self.tag, "if" | "match" | "for")
    }
}

/// The arms of an `if` or a `match`.
pub struct ChoiceShape {
    /// A hash of the expression that a `match` looks at, or 0.
    pub scrutinee: u64,
    pub arms: &'static [ArmShape],
}

pub struct ArmShape {
    /// A hash of its condition or pattern.
    pub head: u64,
    pub body: &'static Shape,
}

/// Where a node is written.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub shape: &'static Shape,
    pub position: u32,
}

impl Place {
    pub fn slot(self) -> &'static Slot {
        &self.shape.slots[self.position as usize]
    }

    /// The node's part of a path, which no sibling shares.
    pub fn label(self, name: Option<&str>) -> String {
        let slot = self.slot();
        Label { kind: slot.kind(name), repeat: slot.number() }.to_string()
    }

    pub fn variables(self) -> Option<Arc<str>> {
        let variables = self.slot().variables;
        (!variables.is_empty()).then(|| variables.into())
    }

    pub fn location(self) -> String {
        format!("{}:{}", self.shape.file, self.slot().line)
    }
}
