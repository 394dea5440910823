//! The bounds on a component's type parameters.

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Generics, Ident, Type, TypeParamBound, parse_quote};

use super::prop::{Prop, outline};
use super::signature::BORROWING;

fn mentions(tokens: TokenStream, name: &Ident) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions(group.stream(), name),
        token => matches!(token, TokenTree::Ident(ident) if ident == *name),
    })
}

/// The type arguments of a callback or of children, which hold no value of those types.
fn signature_types(prop: &Prop) -> Option<Vec<&Type>> {
    outline(&prop.ty).filter(|(name, _)| BORROWING.contains(&name.as_str())).map(|(_, types)| types)
}

/// A prop is shared by the futures of its component's tree, so users need not ask for that.
pub fn make_sendable(generics: &mut Generics, props: &[Prop]) {
    let is_held = |name: &Ident| {
        let held = props.iter().filter(|prop| !prop.is_hidden() && signature_types(prop).is_none());
        held.into_iter().any(|prop| mentions(prop.ty.to_token_stream(), name))
    };
    let held: Vec<_> = generics.type_params().map(|p| p.ident.clone()).filter(is_held).collect();
    for name in held {
        let sendable = parse_quote!(#name: ::core::marker::Send + ::core::marker::Sync);
        generics.make_where_clause().predicates.push(sendable);
    }
}

pub fn is_recordable(bound: &TypeParamBound) -> bool {
    matches!(bound, TypeParamBound::Trait(bound)
        if bound.path.segments.last().is_some_and(|last| last.ident == "Recordable"))
}

/// Leaves `Recordable` to the builder's last call, where no prop's type can need it. On the builder
/// itself, a result that is not would also make each later setter an error.
pub fn for_builder(generics: &Generics, props: &[Prop]) -> Generics {
    let mut generics = generics.clone();
    let is_alone = generics.type_params().count() == 1;
    for parameter in generics.type_params_mut().filter(|_| is_alone) {
        let name = &parameter.ident;
        let is_harmless = |ty: &Type| {
            matches!(ty, Type::Path(ty) if ty.path.is_ident(name))
                || !mentions(ty.to_token_stream(), name)
        };
        if props.iter().all(|prop| {
            signature_types(prop).unwrap_or_else(|| vec![&prop.ty]).into_iter().all(is_harmless)
        }) {
            let bounds = std::mem::take(&mut parameter.bounds);
            parameter.bounds = bounds.into_iter().filter(|bound| !is_recordable(bound)).collect();
        }
    }
    generics
}
