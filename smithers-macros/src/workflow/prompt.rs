//! Expanding a prompt into code that builds a `String`.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Error, LitStr};

use super::ast::{Each, Element, Kind, Let, Node, Prop};
use super::code::{generated, local, local_at};
use super::list::Expander;
use super::shape;
use super::text::{Piece, dedent, pieces};

/// Has names inside a literal resolve, and be reported, where the literal is.
fn respan(tokens: TokenStream, span: Span) -> TokenStream {
    let respan_one = |mut token: TokenTree| {
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), respan(group.stream(), span)).into();
        }
        token.set_span(span);
        token
    };
    tokens.into_iter().map(respan_one).collect()
}

fn push_value(value: &TokenStream, format: &str, span: Span) -> TokenStream {
    let prompt = local("prompt");
    let template = LitStr::new(&format!("{{:{format}}}"), span);
    match format {
        "json" => {
            quote_spanned!(generated(span)=> ::smithers::__private::push_json(&mut #prompt, &(#value))?;)
        }
        _ => push_formatted(&quote_spanned!(generated(span)=> #template, (#value)), span),
    }
}

fn push_formatted(arguments: &TokenStream, span: Span) -> TokenStream {
    let prompt = local("prompt");
    quote_spanned! {generated(span)=>
        ::smithers::__private::push_formatted(&mut #prompt, ::core::format_args!(#arguments))?;
    }
}

/// Whether it has values, and `format!` would read them all as we do.
fn is_plain_format(pieces: &[Piece]) -> bool {
    let is_name = |code: &str| {
        !code.starts_with("r#") && syn::parse_str::<syn::Ident>(code).is_ok_and(|name| name == code)
    };
    pieces.iter().any(|piece| matches!(piece, Piece::Value { .. }))
        && pieces.iter().all(|piece| match piece {
            Piece::Text(_) => true,
            Piece::Value { code, format } => is_name(code) && format != "json",
        })
}

fn text(literal: &LitStr) -> syn::Result<TokenStream> {
    let prompt = local("prompt");
    let span = literal.span();
    let source = literal.token().to_string();
    let text = syn::parse_str::<LitStr>(&dedent(&source, shape::start(span).1 - 1))?.value();
    if source.starts_with('r') {
        return Ok(quote!(#prompt.push_str(#text);));
    }
    let expand = |piece| match piece {
        Piece::Text(text) => Ok(quote!(#prompt.push_str(#text);)),
        Piece::Value { code, format } => match syn::parse_str::<syn::Expr>(&code) {
            Ok(value) => Ok(push_value(&respan(quote!(#value), span), &format, span)),
            Err(_) => Err(format!("`{{{code}}}` is not a name or an expression")),
        },
    };
    let expanded = pieces(&text).and_then(|pieces| {
        // The compiler can point inside a literal only if it is given that very literal.
        if text == literal.value() && is_plain_format(&pieces) {
            return Ok(push_formatted(&quote!(#literal), span));
        }
        pieces.into_iter().map(expand).collect()
    });
    expanded.map_err(|problem: String| {
        let remedy = "write a brace as `{{` or `}}`, or use a raw string, r#\"…\"#, which never interpolates";
        Error::new(span, format!("{problem}; {remedy}"))
    })
}

fn template(element: &Element) -> TokenStream {
    let prompt = local("prompt");
    let file = element.prop("file").map(|file| file.value.parenthesised());
    let values = element.props.iter().filter(|prop| prop.name != "file").map(|Prop { name, value }| {
        let span = name.span();
        let name = name.unraw().to_string();
        let value = value.parenthesised();
        quote_spanned!(generated(span)=> (#name, ::smithers::__private::template_value(&#value)?))
    });
    quote! {
        ::smithers::__private::push_template(&mut #prompt, ::std::path::Path::new(&#file), ::std::vec![#(#values),*])?;
    }
}

impl Expander<'_> {
    pub fn prompt(&mut self, nodes: &[Node]) -> TokenStream {
        let prompt = local("prompt");
        let parts = self.prompt_parts(nodes);
        let prompt = local_at(&prompt, nodes[0].span);
        quote_spanned!(generated(nodes[0].span)=> {
            let mut #prompt = ::std::string::String::new();
            #parts
            #prompt
        })
    }

    fn prompt_parts(&mut self, nodes: &[Node]) -> TokenStream {
        nodes.iter().map(|node| self.prompt_part(node)).collect()
    }

    fn prompt_part(&mut self, node: &Node) -> TokenStream {
        match &node.kind {
            Kind::Text(literal) => text(literal).unwrap_or_else(|error| {
                self.errors.push(error);
                quote!()
            }),
            Kind::Braced(code) => push_value(&quote!(#code), "", node.span),
            Kind::Element(element) => template(element),
            Kind::Choice(choice) => {
                let bodies: Vec<_> =
                    choice.arms.iter().map(|arm| self.prompt_parts(&arm.body)).collect();
                choice.expand(bodies.into_iter(), &quote!())
            }
            Kind::Each(Each { pattern, iterable, body, .. }) => {
                let iterable = iterable.unmoved();
                let body = self.prompt_parts(body);
                quote!(for #pattern in #iterable { #body })
            }
            Kind::Let(Let { pattern, ty, value }) => match &value.kind {
                Kind::Code(code) | Kind::Braced(code) => {
                    let ty = ty.iter();
                    let value = code.unmoved();
                    quote!(let #pattern #(: #ty)* = #value;)
                }
                _ => quote!(),
            },
            // These have been reported.
            Kind::Fragment(_) | Kind::Code(_) => quote!(),
        }
    }
}
