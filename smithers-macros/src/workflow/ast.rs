//! The syntax of a workflow.

use proc_macro2::{Span, TokenStream};
use syn::{AngleBracketedGenericArguments, Ident, LitStr, Pat, Path};

use super::code::Code;

pub struct Node {
    pub kind: Kind,
    /// Of its first token.
    pub span: Span,
    /// Of its source, without the layout.
    pub hash: u64,
}

pub enum Kind {
    /// `<Name prop=1>…</Name>`
    Element(Element),
    /// `<>…</>`
    Fragment(Vec<Node>),
    /// `if a { … } else { … }` or `match a { … }`
    Choice(Choice),
    /// `for x in xs key x.id after &x.needs { … }`
    Each(Each),
    /// `let x: T = …;`, whose value is any of the above or `Code`
    Let(Let),
    /// `done.set(true);`, or the plain expression of a `let`
    Code(Code),
    /// `{children}`, or an expression that ends a block
    Braced(Code),
    /// `"Fix {file}."`
    Text(LitStr),
}

pub struct Element {
    pub path: Path,
    pub generics: Option<AngleBracketedGenericArguments>,
    pub props: Vec<Prop>,
    pub children: Vec<Node>,
}

pub struct Prop {
    pub name: Ident,
    pub value: Code,
}

pub struct Choice {
    /// `None` for an `if`.
    pub scrutinee: Option<Code>,
    pub arms: Vec<Arm>,
}

pub struct Arm {
    pub head: Head,
    pub body: Vec<Node>,
}

pub enum Head {
    If(Code),
    Else,
    Pattern(Box<Pat>, Option<Code>),
}

pub struct Each {
    pub pattern: Box<Pat>,
    pub iterable: Code,
    pub key: Option<Code>,
    pub after: Option<After>,
    pub body: Vec<Node>,
}

/// `after &x.needs`
pub struct After {
    pub keyword: Span,
    pub needs: Code,
}

pub struct Let {
    pub pattern: Box<Pat>,
    pub ty: Option<TokenStream>,
    pub value: Box<Node>,
}

/// The elements that the macro must know, because they bear on types or on identity. They always
/// mean the built-in component, so a user's `enum Phase` does not hide `<Phase>`.
#[derive(Clone, Copy, PartialEq)]
pub enum Keyword {
    Ralph,
    Parallel,
    /// `<Phase>` and `<Sequence>`.
    Transparent,
    Break,
    /// `<Continue>`, `<Fail>` and `<Stop>`, which like `<Break>` never give a value.
    Exit,
    Prompt,
}

impl Keyword {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "Ralph" => Self::Ralph,
            "Parallel" => Self::Parallel,
            "Phase" | "Sequence" => Self::Transparent,
            "Break" => Self::Break,
            "Continue" | "Fail" | "Stop" => Self::Exit,
            "Prompt" => Self::Prompt,
            _ => return None,
        })
    }
}

impl Element {
    pub fn tag(&self) -> &Ident {
        &self.path.segments.last().expect("a path has a segment").ident
    }

    pub fn keyword(&self) -> Option<Keyword> {
        let segments = &self.path.segments;
        let is_ours = segments.len() == 1 || segments[0].ident == "smithers";
        Keyword::named(&self.tag().to_string()).filter(|_| is_ours)
    }

    /// Whether it is built in, and runs its children once and in no loop of its own.
    pub fn is_plain_container(&self) -> bool {
        const OTHERS: &[&str] = &["Orchestration", "Remote", "Sandbox", "Try", "Using", "Worktree"];
        match self.keyword() {
            Some(keyword) => matches!(keyword, Keyword::Parallel | Keyword::Transparent),
            None => OTHERS.iter().any(|name| self.tag() == name),
        }
    }

    pub fn prop(&self, name: &str) -> Option<&Prop> {
        self.props.iter().find(|prop| prop.name == name)
    }
}

impl Choice {
    /// Whether it is an `if` with no `else`.
    pub fn is_optional(&self) -> bool {
        matches!(self.arms.last(), Some(Arm { head: Head::If(_), .. }))
    }
}

impl Node {
    pub fn is_region(&self) -> bool {
        matches!(self.kind, Kind::Choice(_) | Kind::Each(_))
    }

    pub fn keyword(&self) -> Option<Keyword> {
        if let Kind::Element(element) = &self.kind { element.keyword() } else { None }
    }

    /// What a region evaluates to find its work: its scrutinee, its conditions or its iterable.
    pub fn heads(&self) -> Vec<&Code> {
        match &self.kind {
            Kind::Choice(choice) => {
                let conditions = choice.arms.iter().filter_map(|arm| match &arm.head {
                    Head::If(condition) => Some(condition),
                    Head::Pattern(_, guard) => guard.as_ref(),
                    Head::Else => None,
                });
                choice.scrutinee.iter().chain(conditions).collect()
            }
            Kind::Each(each) => vec![&each.iterable],
            _ => Vec::new(),
        }
    }

    /// The lists directly inside this node.
    pub fn lists(&self) -> Vec<&[Node]> {
        match &self.kind {
            Kind::Element(Element { children: list, .. })
            | Kind::Fragment(list)
            | Kind::Each(Each { body: list, .. }) => vec![list],
            Kind::Choice(choice) => choice.arms.iter().map(|arm| &arm.body[..]).collect(),
            Kind::Let(binding) => vec![std::slice::from_ref(&binding.value)],
            Kind::Code(_) | Kind::Braced(_) | Kind::Text(_) => Vec::new(),
        }
    }
}

pub fn only_regions(nodes: &[Node]) -> bool {
    !nodes.is_empty() && nodes.iter().all(Node::is_region)
}

/// Whether an element's children are a prompt and not a list.
pub fn is_prompt(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| {
        matches!(node.kind, Kind::Text(_))
            || node.keyword() == Some(Keyword::Prompt)
            || (node.is_region() && node.lists().into_iter().any(is_prompt))
    })
}
