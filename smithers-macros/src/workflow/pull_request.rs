//! What must happen before the first step of a workflow that holds a `<PullRequest>`.
//!
//! The engine learns of an element only when it reaches it, by when agents have been paid and have
//! seen the environment. Only the macro can see it coming.

use proc_macro2::TokenStream;
use quote::quote;

use super::ast::{Element, Kind, Node, is_prompt};

/// Statements for the top of the workflow.
pub fn prologue(nodes: &[Node]) -> TokenStream {
    let mut found = Vec::new();
    find(nodes, true, &mut found);
    let statements = found.into_iter().map(|(Element { path, .. }, is_certain)| {
        quote!(::smithers::agents::git::prepare_for_pull_request!(#path, #is_certain);)
    });
    statements.collect()
}

/// Adds each `<PullRequest>` in `nodes`, and whether the workflow is sure to need it.
fn find<'n>(nodes: &'n [Node], is_certain: bool, found: &mut Vec<(&'n Element, bool)>) {
    for node in nodes {
        let stays_certain = match &node.kind {
            Kind::Element(element) if is_pull_request(element) => {
                found.push((element, is_certain));
                continue;
            }
            Kind::Element(element) => {
                let tag = element.tag();
                element.is_plain_container() || tag == "Ralph" || tag == "SmithersProvider"
            }
            Kind::Choice(_) => false,
            _ => true,
        };
        for list in node.lists() {
            find(list, is_certain && stays_certain, found);
        }
    }
}

/// One with type parameters or with steps for children is a user's own, which could not be named here.
fn is_pull_request(element: &Element) -> bool {
    let children = &element.children[..];
    let has_text =
        matches!(children, [] | [Node { kind: Kind::Braced(_), .. }]) || is_prompt(children);
    element.tag() == "PullRequest" && element.generics.is_none() && has_text
}
