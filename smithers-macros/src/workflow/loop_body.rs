//! What a list would mean as the body of a `<Ralph>`.

use proc_macro2::TokenStream;
use quote::quote;

use super::ast::{Keyword, Kind, Node, only_regions};

/// An expression that gives the list's `BodyTraits`.
pub fn traits(nodes: &[Node]) -> TokenStream {
    let is_state_machine = only_regions(nodes) && !only_exits(nodes) && !always_breaks(nodes);
    let has_break = has_break(nodes);
    quote!(::smithers::__private::BodyTraits {
        is_state_machine: #is_state_machine,
        has_break: #has_break,
    })
}

/// Whether a `<Break>` in `nodes` is sure to belong to the loop around them.
///
/// Any other component may put its children in a loop of its own, so they speak for themselves
/// when they are mounted.
pub fn has_break(nodes: &[Node]) -> bool {
    nodes.iter().any(|node| match &node.kind {
        Kind::Element(_) if node.keyword() == Some(Keyword::Break) => true,
        Kind::Element(element) if !element.is_plain_container() => false,
        _ => node.lists().into_iter().any(has_break),
    })
}

/// Whether `nodes` hold a `<Break>` or a `<Continue>`, and nothing else to run.
fn only_exits(nodes: &[Node]) -> bool {
    let mut leaves = Vec::new();
    collect_leaves(nodes, &mut leaves);
    !leaves.is_empty() && leaves.into_iter().all(is_exit)
}

/// Whether `nodes` are regions that each run nothing or end in a `<Break>`. Such a body can only
/// be waiting for that.
fn always_breaks(nodes: &[Node]) -> bool {
    let ends_in_break = |list: &[Node]| match list.last() {
        Some(last) => last.keyword() == Some(Keyword::Break) || always_breaks(list),
        None => true,
    };
    only_regions(nodes) && has_break(nodes) && nodes.iter().flat_map(Node::lists).all(ends_in_break)
}

fn collect_leaves<'n>(nodes: &'n [Node], leaves: &mut Vec<&'n Node>) {
    for node in nodes {
        let is_transparent =
            matches!(node.kind, Kind::Fragment(_)) || node.keyword() == Some(Keyword::Transparent);
        if node.is_region() || is_transparent {
            for list in node.lists() {
                collect_leaves(list, leaves);
            }
        } else {
            leaves.push(node);
        }
    }
}

fn is_exit(node: &Node) -> bool {
    match (&node.kind, node.keyword()) {
        (_, Some(Keyword::Break)) => true,
        (Kind::Element(element), Some(Keyword::Exit)) => element.tag() == "Continue",
        _ => false,
    }
}
