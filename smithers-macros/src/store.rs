//! `#[derive(Store)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Data, DataStruct, DeriveInput, Error, Fields, Result, parse_quote};

/// A signal's own methods, which would hide a field's.
const TAKEN: &[&str] = &["get", "try_get", "with", "set", "update", "split", "field"];

pub fn expand(input: TokenStream) -> Result<TokenStream> {
    let DeriveInput { attrs, vis, ident, mut generics, data } = syn::parse2(input)?;
    let Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) = data else {
        let message = "`Store` needs a struct with named fields; any other type is tracked as a \
                       whole, with no derive";
        return Err(Error::new(ident.span(), message));
    };
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::smithers::SignalValue));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let plain_struct = has_plain_json(&attrs);

    let (mut signatures, mut methods) = (Vec::new(), Vec::new());
    for (field, name) in
        fields.named.iter().filter_map(|field| Some((field, field.ident.as_ref()?)))
    {
        let (text, ty) = (name.unraw().to_string(), &field.ty);
        if TAKEN.contains(&text.as_str()) {
            let message = format!(
                "a store's field cannot be named `{text}`, as signals have such a method; rename it"
            );
            return Err(Error::new(name.span(), message));
        }
        let encoder = match plain_struct && has_plain_json(&field.attrs) {
            true => {
                quote!(::smithers::__private::FieldType::<#ty>(::core::marker::PhantomData).encoder())
            }
            false => quote!(::core::option::Option::None),
        };
        let (doc, signature) =
            (format!("The signal of `{text}`."), quote!(fn #name(self) -> ::smithers::Signal<#ty>));
        signatures.push(quote!(#[doc = #doc] #signature;));
        methods.push(quote! {
            #signature {
                #[allow(unused_imports)]
                use ::smithers::__private::NoEncoder as _;
                self.field(#text, |whole| &whole.#name, |whole| &mut whole.#name, || #encoder)
            }
        });
    }

    let fields_trait = format_ident!("{ident}Fields");
    let doc = format!("The fields of a store of [`{ident}`], each as a signal.");
    Ok(quote! {
        #[doc = #doc]
        #[allow(dead_code, clippy::wrong_self_convention)]
        #vis trait #fields_trait #parameters #bounds {
            #(#signatures)*
        }

        impl #parameters #fields_trait #arguments for ::smithers::Signal<#ident #arguments> #bounds {
            #(#methods)*
        }
    })
}

/// Whether serde leaves the names and shapes alone, so that one field can be stored by itself.
fn has_plain_json(attributes: &[Attribute]) -> bool {
    attributes.iter().filter(|attribute| attribute.path().is_ident("serde")).all(|attribute| {
        let harmless = attribute.parse_nested_meta(|meta| {
            if meta.input.peek(syn::Token![=]) {
                meta.value()?.parse::<syn::Lit>()?;
            }
            let harmless = ["default", "deny_unknown_fields", "alias"]
                .iter()
                .any(|name| meta.path.is_ident(name));
            if harmless { Ok(()) } else { Err(meta.error("changes the JSON")) }
        });
        harmless.is_ok()
    })
}
