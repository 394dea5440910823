//! `#[smithers::main]`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, FnArg, Item, ItemFn, Pat, Result, parse_quote};

pub fn expand(arguments: TokenStream, function: TokenStream) -> Result<TokenStream> {
    if !arguments.is_empty() {
        return Err(Error::new_spanned(arguments, "`#[smithers::main]` takes no arguments"));
    }
    let Item::Fn(mut function) = crate::body::parse_item(function)? else {
        let message = "`#[smithers::main]` goes on a function that returns `Workflow`";
        return Err(Error::new(Span::call_site(), message));
    };
    let name = function.sig.ident.to_string();
    if name == "main" {
        function.sig.ident = format_ident!("main_workflow", span = function.sig.ident.span());
    }

    let mut fields = Vec::new();
    let mut names = Vec::new();
    for input in &mut function.sig.inputs {
        let FnArg::Typed(parameter) = input else {
            return Err(Error::new_spanned(input, "a workflow's function cannot take `self`"));
        };
        let Pat::Ident(pattern) = &*parameter.pat else {
            let message = "each parameter becomes a flag, so it needs a plain name";
            return Err(Error::new_spanned(&parameter.pat, message));
        };
        let mut attributes = std::mem::take(&mut parameter.attrs);
        if attributes.iter().all(|attribute| attribute.path().is_ident("doc")) {
            attributes.push(parse_quote!(#[arg(long)]));
        }
        let field = &pattern.ident;
        let ty = &parameter.ty;
        fields.push(quote!(#(#attributes)* #field: #ty));
        names.push(field.clone());
    }

    let docs = function.attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let ident = &function.sig.ident;
    let wait = function.sig.asyncness.map(|_| quote!(.await));
    let tree = quote_spanned! {function.sig.output.span()=>
        ::smithers::__private::Tree::into_future(#ident(#(parameters.#names),*) #wait)
    };
    let parameters = syn::Ident::new("parameters", function.sig.output.span());
    let ItemFn { attrs, vis, sig, block, .. } = &function;
    let statements = crate::body::statements(block);
    let body = quote_spanned!(block.span()=> { #statements });
    Ok(quote! {
        #(#attrs)*
        #vis #sig #body

        pub(crate) fn main() -> ::std::process::ExitCode {
            use ::smithers::__private::clap;

            #(#docs)*
            #[derive(clap::Parser)]
            #[command(name = ::core::env!("CARGO_CRATE_NAME"))]
            struct SmithersParameters {
                #(#fields),*
            }

            ::smithers::__private::launch(
                ::core::concat!(::core::module_path!(), "::", #name),
                |#[allow(unused_variables)] #parameters: SmithersParameters| {
                    ::std::boxed::Box::pin(async move { #tree })
                },
            )
        }
    })
}

/// So that a missing `main` is not reported as a second error.
pub fn with_empty_main(error: Error) -> TokenStream {
    let error = error.into_compile_error();
    quote!(#error fn main() {})
}
