//! Gives a component's signature the one lifetime that its props and its tree share.

use quote::format_ident;
use syn::visit_mut::{self, VisitMut};
use syn::{
    GenericArgument, GenericParam, Lifetime, PathArguments, PathSegment, ReturnType, Signature,
    Type, TypeParam, TypeReference, parse_quote,
};

/// Props whose lifetime users leave out.
pub const BORROWING: &[&str] = &["Children", "Callback", "Action", "Condition"];

/// What was changed.
pub struct Rewritten {
    /// The parameters that stand for `impl Trait`s.
    pub implied: Vec<TypeParam>,
    /// The return type's `Workflow<T>`, as it was written.
    pub workflow: Option<Type>,
}

pub fn rewrite(signature: &mut Signature) -> Rewritten {
    let mut props = PropTypes { implied: Vec::new() };
    signature.inputs.iter_mut().for_each(|input| props.visit_fn_arg_mut(input));
    let mut output = Output(None);
    if let ReturnType::Type(_, ty) = &mut signature.output {
        output.visit_type_mut(ty);
    }

    let generics = &mut signature.generics;
    generics.params.extend(props.implied.iter().cloned().map(GenericParam::Type));
    generics.lifetimes_mut().for_each(|parameter| parameter.bounds.push(parse_quote!('props)));
    let names: Vec<_> = generics.type_params().map(|parameter| parameter.ident.clone()).collect();
    generics.type_params_mut().for_each(|parameter| parameter.default = None);
    for name in names {
        generics.make_where_clause().predicates.push(parse_quote!(#name: 'props));
    }
    generics.params.insert(0, parse_quote!('props));
    Rewritten { implied: props.implied, workflow: output.0 }
}

fn insert_lifetime(segment: &mut PathSegment) {
    match &mut segment.arguments {
        PathArguments::None => {
            segment.arguments = PathArguments::AngleBracketed(parse_quote!(<'props>))
        }
        PathArguments::AngleBracketed(angled) => {
            if !matches!(angled.args.first(), Some(GenericArgument::Lifetime(_))) {
                angled.args.insert(0, parse_quote!('props));
            }
        }
        PathArguments::Parenthesized(_) => {}
    }
}

struct PropTypes {
    implied: Vec<TypeParam>,
}

impl VisitMut for PropTypes {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        // Lifetimes that are left out of a function's type are its own.
        if let Type::FnPtr(_) = ty {
            return;
        }
        visit_mut::visit_type_mut(self, ty);
        match ty {
            Type::ImplTrait(opaque) => {
                let name = format_ident!("Impl{}", self.implied.len());
                let bounds = &opaque.bounds;
                self.implied.push(parse_quote!(#name: #bounds));
                *ty = parse_quote!(#name);
            }
            Type::Path(path) => {
                let last = path.path.segments.last_mut();
                last.filter(|last| BORROWING.iter().any(|name| last.ident == name))
                    .map(insert_lifetime);
            }
            _ => {}
        }
    }

    fn visit_parenthesized_generic_arguments_mut(
        &mut self,
        _: &mut syn::ParenthesizedGenericArguments,
    ) {
    }

    fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
        reference.lifetime.get_or_insert_with(|| parse_quote!('props));
        visit_mut::visit_type_reference_mut(self, reference);
    }

    fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
        if lifetime.ident == "_" {
            *lifetime = parse_quote!('props);
        }
    }
}

struct Output(Option<Type>);

impl VisitMut for Output {
    fn visit_type_mut(&mut self, ty: &mut Type) {
        let last = if let Type::Path(path) = &*ty { path.path.segments.last() } else { None };
        match last.filter(|last| last.ident == "Workflow").cloned() {
            Some(mut flow) => {
                flow.ident = syn::Ident::new("Flow", flow.ident.span());
                insert_lifetime(&mut flow);
                self.0 = Some(std::mem::replace(ty, parse_quote!(::smithers::#flow)));
            }
            None => visit_mut::visit_type_mut(self, ty),
        }
    }
}
