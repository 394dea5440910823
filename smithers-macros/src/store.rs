//! `#[derive(Store)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Attribute, Data, DataStruct, DeriveInput, Error, Fields, Result, parse_quote};

/// A signal's own methods, which would hide a field's.
const TAKEN: &[&str] = &["get", "try_get", "with", "set", "update", "split"];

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

    let mut signatures = Vec::new();
    let mut methods = Vec::new();
    let mut errors = Vec::new();
    for (field, name) in
        fields.named.iter().filter_map(|field| Some((field, field.ident.as_ref()?)))
    {
        let text = name.unraw().to_string();
        let ty = &field.ty;
        if TAKEN.contains(&text.as_str()) {
            let message = format!(
                "a store's field cannot be named `{text}`, as signals have such a method; rename it"
            );
            errors.push(Error::new(name.span(), message).into_compile_error());
            continue;
        }
        let encoder = match json_name(&text, &attrs, &field.attrs) {
            Some(stored_as) => quote! {
                ::smithers::__private::FieldType::<#ty>(::core::marker::PhantomData)
                    .encoder()
                    .map(|encode| (#stored_as, encode))
            },
            None => quote!(::core::option::Option::None),
        };
        let doc = format!("The signal of `{text}`.");
        let signature = quote!(fn #name(self) -> ::smithers::Signal<#ty>);
        signatures.push(quote!(#[doc = #doc] #signature;));
        methods.push(quote! {
            #signature {
                #[allow(unused_imports)]
                use ::smithers::__private::NoEncoder as _;
                self.smithers_field(#text, |whole| &whole.#name, |whole| &mut whole.#name, || #encoder)
            }
        });
    }

    let fields_trait = format_ident!("{ident}Fields");
    let doc = format!("The fields of a store of [`{ident}`], each as a signal.");
    Ok(quote! {
        #(#errors)*

        #[doc = #doc]
        #[allow(dead_code, private_interfaces, clippy::wrong_self_convention, clippy::len_without_is_empty)]
        #vis trait #fields_trait #parameters #bounds {
            #(#signatures)*
        }

        #[allow(private_interfaces)]
        impl #parameters #fields_trait #arguments for ::smithers::Signal<#ident #arguments> #bounds {
            #(#methods)*
        }
    })
}

/// What `#[serde(…)]` gives as `option`. An error if it also changes the JSON in other ways, which
/// leaves no way to store one field by itself.
fn renaming(attributes: &[Attribute], option: &str) -> Result<Option<String>> {
    const HARMLESS: &[&str] = &["default", "deny_unknown_fields", "alias", "rename"];
    let mut found = None;
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("serde")) {
        attribute.parse_nested_meta(|meta| {
            let has_value = meta.input.peek(syn::Token![=]);
            let value = has_value.then(|| meta.value()?.parse::<syn::LitStr>()).transpose()?;
            if meta.path.is_ident(option) {
                found = value.map(|value| value.value());
            } else if !HARMLESS.iter().any(|name| meta.path.is_ident(name)) {
                return Err(meta.error("changes the JSON"));
            }
            Ok(())
        })?;
    }
    Ok(found)
}

/// The field's name in the struct's JSON, if its value is plainly there.
fn json_name(name: &str, of_struct: &[Attribute], of_field: &[Attribute]) -> Option<String> {
    let rule = renaming(of_struct, "rename_all").ok()?;
    if let Some(name) = renaming(of_field, "rename").ok()? {
        return Some(name);
    }
    let first_changed = |word: &str, change: fn(&char) -> char| {
        let mut letters = word.chars();
        letters.next().iter().map(change).chain(letters).collect::<String>()
    };
    let pascal = || -> String {
        name.split('_').map(|word| first_changed(word, char::to_ascii_uppercase)).collect()
    };
    Some(match rule.as_deref() {
        None | Some("lowercase" | "snake_case") => name.to_owned(),
        Some("UPPERCASE" | "SCREAMING_SNAKE_CASE") => name.to_ascii_uppercase(),
        Some("kebab-case") => name.replace('_', "-"),
        Some("SCREAMING-KEBAB-CASE") => name.to_ascii_uppercase().replace('_', "-"),
        Some("PascalCase") => pascal(),
        Some("camelCase") => first_changed(&pascal(), char::to_ascii_lowercase),
        Some(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_named_as_serde_names_it_or_not_at_all() {
        let name = |of_struct: TokenStream, of_field: TokenStream| {
            let serde = |options| [parse_quote!(#[serde(#options)])];
            json_name("round_count", &serde(of_struct), &serde(of_field))
        };
        for (rule, expected) in [
            ("camelCase", "roundCount"),
            ("PascalCase", "RoundCount"),
            ("UPPERCASE", "ROUND_COUNT"),
            ("SCREAMING-KEBAB-CASE", "ROUND-COUNT"),
        ] {
            assert_eq!(name(quote!(rename_all = #rule), quote!(default)).unwrap(), expected);
        }
        assert_eq!(name(quote!(rename = "X"), quote!(rename = "n")).unwrap(), "n");
        assert_eq!(name(quote!(transparent), quote!(default)), None);
        assert_eq!(name(quote!(default), quote!(rename(serialize = "n"))), None);
        assert_eq!(name(quote!(default), quote!(with = "custom")), None);
    }
}
