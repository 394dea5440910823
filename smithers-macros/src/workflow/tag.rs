//! Parsing elements.

use proc_macro2::Span;
use quote::{ToTokens, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::ParseStream;
use syn::parse::discouraged::Speculative;
use syn::token::Brace;
use syn::{AngleBracketedGenericArguments, Error, Ident, Lit, Path, Result, Token};

use super::ast::{Element, Kind, Node, Prop};
use super::code::Code;
use super::lints::no_element_inside;
use super::parse::{Parser, at_closing_tag};

fn name_of(path: Option<&Path>) -> String {
    path.to_token_stream().to_string().replace(' ', "")
}

fn generics(input: ParseStream) -> Result<Option<AngleBracketedGenericArguments>> {
    let follow = input.peek(Token![<]) && !at_closing_tag(input);
    follow.then(|| input.parse()).transpose()
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for (index, letter) in name.char_indices() {
        if letter.is_uppercase() && name[..index].ends_with(|before: char| !before.is_uppercase()) {
            snake.push('_');
        }
        snake.extend(letter.to_lowercase());
    }
    snake
}

impl Parser<'_> {
    pub fn element(&mut self, input: ParseStream) -> Result<Kind> {
        let start = input.parse::<Token![<]>()?.span;
        if input.parse::<Option<Token![>]>>()?.is_some() {
            return self.children(input, None, start).map(Kind::Fragment);
        }
        let path = Path::parse_mod_style(input)?;
        let mut element =
            Element { path, generics: generics(input)?, props: Vec::new(), children: Vec::new() };
        while input.peek(Ident::peek_any) {
            let prop = self.prop(input)?;
            if element.props.iter().any(|earlier| earlier.name == prop.name) {
                let message = format!("the prop `{}` is given twice; remove one", prop.name);
                self.errors.push(Error::new(prop.name.span(), message));
            }
            element.props.push(prop);
        }

        if input.peek(Token![/]) && input.peek2(Token![>]) {
            input.parse::<Token![/]>()?;
            input.parse::<Token![>]>()?;
        } else if input.parse::<Option<Token![>]>>()?.is_some() {
            element.children = self.children(input, Some(&element.path), element.tag().span())?;
        } else if input.is_empty() || input.peek(Token![<]) {
            let message = "this tag is not finished; end it with `/>` or `>`";
            self.errors.push(Error::new_spanned(&element.path, message));
        } else {
            return Err(input.error(
                "expected a prop such as `name=\"…\"`, or the end of the tag: `/>` or `>`",
            ));
        }
        Ok(Kind::Element(element))
    }

    fn children(
        &mut self,
        input: ParseStream,
        path: Option<&Path>,
        opening: Span,
    ) -> Result<Vec<Node>> {
        let name = name_of(path);
        self.open.push(name.clone());
        let children = self.list(input)?;
        self.open.pop();

        let closing = input.fork();
        let closed = (!input.is_empty()).then(|| closing_tag(&closing)).transpose()?;
        match closed.map(|(path, span)| (name_of(path.as_ref()), span)) {
            Some((closed, span)) if closed == name || !self.open.contains(&closed) => {
                if closed != name {
                    let message =
                        format!("`</{closed}>` does not close `<{name}>`; write `</{name}>`");
                    self.errors.push(Error::new(span, message));
                }
                input.advance_to(&closing);
            }
            _ => {
                let message = format!(
                    "`<{name}>` is never closed; add `</{name}>`, or end the tag with `/>`"
                );
                self.errors.push(Error::new(opening, message));
            }
        }
        Ok(children)
    }

    fn prop(&mut self, input: ParseStream) -> Result<Prop> {
        let mut name = Ident::parse_any(input)?;
        let mut written = name.unraw().to_string();
        while input.peek(Token![-]) && input.peek2(Ident::peek_any) {
            input.parse::<Token![-]>()?;
            written = format!("{written}-{}", Ident::parse_any(input)?);
        }
        let spelling = snake_case(&written).replace('-', "_");
        if spelling != written {
            self.errors
                .push(Error::new(name.span(), format!("props are snake_case; write `{spelling}`")));
        }
        let is_keyword = syn::parse_str::<Ident>(&name.to_string()).is_err();
        if is_keyword && !matches!(written.as_str(), "self" | "Self" | "super" | "crate" | "_") {
            name = Ident::new_raw(&written, name.span());
        }

        if input.parse::<Option<Token![=]>>()?.is_none() {
            return Ok(Prop { value: Code::new(quote_spanned!(name.span()=> true)), name });
        }
        if input.peek(Brace) {
            return Ok(Prop { name, value: no_element_inside(Code::braced(&input.parse()?))? });
        }
        let start = input.span();
        let literal = input.parse::<Lit>().ok().map(ToTokens::into_token_stream);
        let tag_goes_on = input.is_empty()
            || input.peek(Ident::peek_any)
            || (input.peek(Token![>]) && !is_comparison(input))
            || at_closing_tag(input)
            || (input.peek(Token![/]) && input.peek2(Token![>]));
        match literal.filter(|_| tag_goes_on) {
            Some(literal) => Ok(Prop { name, value: Code::new(literal) }),
            None => {
                let message =
                    format!("a value that is not a literal needs braces; write `{spelling}={{…}}`");
                Err(Error::new(start, message))
            }
        }
    }
}

/// Whether the `>` that is next compares, as in `flag=3 > limit />`.
fn is_comparison(input: ParseStream) -> bool {
    (input.peek2(Ident) || input.peek2(syn::LitInt))
        && (input.peek3(Token![>]) || input.peek3(Token![/]))
}

fn closing_tag(input: ParseStream) -> Result<(Option<Path>, Span)> {
    input.parse::<Token![<]>()?;
    input.parse::<Token![/]>()?;
    let span = input.span();
    let path = (!input.peek(Token![>])).then(|| Path::parse_mod_style(input)).transpose()?;
    generics(input)?;
    input.parse::<Token![>]>()?;
    Ok((path, span))
}
