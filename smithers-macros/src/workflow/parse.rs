//! From tokens to nodes: lists, regions, `let`s and statements.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::buffer::Cursor;
use syn::parse::discouraged::Speculative;
use syn::parse::{Parse, ParseStream, Parser as _};
use syn::token::Brace;
use syn::{Error, Expr, LitStr, Pat, Result, Token, Type, braced};

use super::ast::{After, Arm, Choice, Each, Head, Kind, Let, Node};
use super::code::Code;
use super::{lints, shape};

syn::custom_keyword!(key);
syn::custom_keyword!(after);

pub struct Parser<'e> {
    /// Those after which parsing can go on.
    pub errors: &'e mut Vec<Error>,
    /// The tags that are open in the current block. A fragment's is empty.
    pub open: Vec<String>,
}

pub fn parse(input: TokenStream, errors: &mut Vec<Error>) -> Vec<Node> {
    let mut parser = Parser { errors, open: Vec::new() };
    let nodes = (|input: ParseStream| parser.whole(input)).parse2(input);
    nodes.unwrap_or_else(|error| {
        errors.push(error);
        Vec::new()
    })
}

fn between(mut from: Cursor, to: Cursor) -> TokenStream {
    let next = || {
        let (token, rest) = from.token_tree().filter(|_| from < to)?;
        from = rest;
        Some(token)
    };
    std::iter::from_fn(next).collect()
}

fn take_until(input: ParseStream, is_end: impl Fn(ParseStream) -> bool) -> Result<TokenStream> {
    let mut tokens = TokenStream::new();
    while !input.is_empty() && !is_end(input) {
        tokens.extend([input.parse::<TokenTree>()?]);
    }
    Ok(tokens)
}

/// An expression, if one is next and `is_end` accepts what follows it.
fn try_expr(
    input: ParseStream,
    parse: fn(ParseStream) -> Result<Expr>,
    is_end: impl Fn(ParseStream) -> bool,
) -> Option<Code> {
    let ahead = input.fork();
    parse(&ahead).ok().filter(|_| is_end(&ahead))?;
    let code = Code::new(between(input.cursor(), ahead.cursor()));
    input.advance_to(&ahead);
    Some(code)
}

/// What comes between a region's keyword and its block.
fn head(input: ParseStream) -> Result<Code> {
    let is_end = |input: ParseStream| input.peek(Brace) || input.peek(key);
    // Only a whole expression ends at `after`, which half-written code may have as a variable.
    let is_whole = |input: ParseStream| is_end(input) || input.peek(after);
    match try_expr(input, Expr::parse_without_eager_brace, is_whole) {
        Some(code) => Ok(code),
        None => take_until(input, is_end).map(Code::new),
    }
}

pub fn at_closing_tag(input: ParseStream) -> bool {
    input.peek(Token![<]) && input.peek2(Token![/])
}

/// Tells a tag from `a < b` and `Vec::<T>` by its capital, and by what comes before it.
fn tag_follows(before: Option<&TokenTree>, input: ParseStream) -> bool {
    let name = input.cursor().punct().and_then(|(_, rest)| rest.ident());
    let is_capitalised =
        name.is_some_and(|(name, _)| name.to_string().starts_with(char::is_uppercase));
    let after_path = matches!(before, Some(TokenTree::Punct(punct)) if punct.as_char() == ':');
    at_closing_tag(input) || (input.peek(Token![<]) && is_capitalised && !after_path)
}

fn is_unit_in_rust(expr: &Expr) -> bool {
    match expr {
        Expr::If(chain) => chain.else_branch.as_ref().is_none_or(|(_, rest)| is_unit_in_rust(rest)),
        other => matches!(other, Expr::ForLoop(_)),
    }
}

fn braced_code(group: &Group) -> Result<Code> {
    let code = Code::braced(group);
    if code.expr.is_none() {
        lints::no_guarded_element(group.stream())?;
    }
    lints::no_element_inside(code)
}

impl Parser<'_> {
    /// A list that takes up all of `input`.
    fn whole(&mut self, input: ParseStream) -> Result<Vec<Node>> {
        let outer = std::mem::take(&mut self.open);
        let nodes = self.list(input)?;
        self.open = outer;
        if input.is_empty() {
            return Ok(nodes);
        }
        // After crossed tags, this is the mistake that has just been reported.
        if !self.errors.is_empty() {
            return input.parse::<TokenStream>().map(|_| nodes);
        }
        let tag = take_until(input, |input| input.peek(Token![>]))?;
        Err(Error::new_spanned(
            tag,
            "this closing tag has no opening tag in the same block; remove it",
        ))
    }

    fn block(&mut self, input: ParseStream) -> Result<Vec<Node>> {
        let content;
        braced!(content in input);
        self.whole(&content)
    }

    /// Nodes up to the end of `input` or a closing tag.
    pub fn list(&mut self, input: ParseStream) -> Result<Vec<Node>> {
        let mut nodes = Vec::new();
        while !input.is_empty() && !at_closing_tag(input) {
            if input.parse::<Option<Token![;]>>()?.is_none() {
                nodes.push(self.node(input, Self::child)?);
            }
        }
        nodes.retain(|node| !matches!(&node.kind, Kind::Braced(code) if code.is_nothing()));
        Ok(nodes)
    }

    fn node(
        &mut self,
        input: ParseStream,
        parse: fn(&mut Self, ParseStream) -> Result<Kind>,
    ) -> Result<Node> {
        let span = input.span();
        let begin = input.cursor();
        let kind = parse(self, input)?;
        Ok(Node { kind, span, hash: shape::hash(between(begin, input.cursor())) })
    }

    /// What can stand anywhere: in a list, after `let x =`, or as a `match` arm.
    fn element_or_region(&mut self, input: ParseStream) -> Option<Result<Kind>> {
        Some(if input.peek(Token![<]) {
            self.element(input)
        } else if input.peek(Token![if]) {
            self.if_chain(input).map(Kind::Choice)
        } else if input.peek(Token![match]) {
            self.match_arms(input).map(Kind::Choice)
        } else if input.peek(Token![for]) {
            self.each(input).map(Kind::Each)
        } else if input.peek(Token![while]) || input.peek(Token![loop]) {
            Err(input.error(
                "only `<Ralph>` repeats, as it has a limit; write `<Ralph until={|| …}>…</Ralph>`",
            ))
        } else {
            return None;
        })
    }

    fn child(&mut self, input: ParseStream) -> Result<Kind> {
        if let Some(kind) = self.element_or_region(input) {
            kind
        } else if input.peek(Token![let]) {
            self.binding(input).map(Kind::Let)
        } else if input.peek(LitStr) && !input.peek2(Token![.]) {
            input.parse().map(Kind::Text)
        } else if input.peek(Brace) && !input.peek2(Token![;]) {
            braced_code(&input.parse()?).map(Kind::Braced)
        } else if let Some(code) = try_expr(input, Expr::parse, |rest| rest.peek(Token![;])) {
            Ok(Kind::Code(code))
        } else if let Some(code) = try_expr(input, Expr::parse, |rest| rest.is_empty()) {
            Ok(Kind::Braced(code))
        } else {
            self.unparsed(input).map(Kind::Code)
        }
    }

    /// Half-typed Rust is passed on. Anything else is one of a few familiar mistakes.
    fn unparsed(&mut self, input: ParseStream) -> Result<Code> {
        let rest_of_statement =
            take_until(&input.fork(), |input| input.peek(Token![;]) || at_closing_tag(input))?;
        lints::no_guarded_element(rest_of_statement)?;
        let mut tokens = Vec::new();
        while !input.is_empty() && !input.peek(Token![;]) && !tag_follows(tokens.last(), input) {
            tokens.push(input.parse::<TokenTree>()?);
        }
        let is_word =
            |token: &TokenTree| matches!(token, TokenTree::Ident(_) | TokenTree::Literal(_));
        let has_call = tokens.iter().any(
            |token| matches!(token, TokenTree::Group(g) if g.delimiter() == Delimiter::Parenthesis),
        );
        let starts_as_prose = tokens.len() > 1 && tokens[..2].iter().all(is_word);
        let code = lints::no_element_inside(Code::new(tokens.into_iter().collect()))?;
        if !starts_as_prose && (input.peek(Token![;]) || (input.is_empty() && self.open.is_empty()))
        {
            Ok(code)
        } else if has_call && code.expr.is_some() {
            Err(Error::new_spanned(code, "a statement ends with `;`; add one after this"))
        } else {
            let message = "text must be quoted, as Rust cannot read it bare; write \"like this\"";
            Err(Error::new_spanned(code, message))
        }
    }

    fn binding(&mut self, input: ParseStream) -> Result<Let> {
        input.parse::<Token![let]>()?;
        let pattern = Box::new(Pat::parse_single(input)?);
        let ty = match input.parse::<Option<Token![:]>>()? {
            Some(_) => Some(input.parse::<Type>()?.into_token_stream()),
            None => None,
        };
        input.parse::<Token![=]>()?;
        let value = Box::new(self.node(input, Self::bound_value)?);
        if input.parse::<Option<Token![;]>>()?.is_none() {
            return Err(Error::new_spanned(pattern, "this `let` needs a `;` after its value"));
        }
        Ok(Let { pattern, ty, value })
    }

    fn bound_value(&mut self, input: ParseStream) -> Result<Kind> {
        let at_end = |input: ParseStream| input.peek(Token![;]);
        if input.peek(Brace) && input.peek2(Token![;]) {
            return braced_code(&input.parse()?).map(Kind::Braced);
        }
        let ahead = input.fork();
        if try_expr(&ahead, Expr::parse, |rest| rest.peek(Token![else])).is_some()
            && !input.peek(Token![if])
        {
            return Err(ahead.error(
                "a workflow's `let` cannot have an `else`; write `if let … { … } else { … }`",
            ));
        }
        // With no element in it, an `if` or a `match` is plain Rust, unless that gave it no value.
        let ahead = input.fork();
        let plain = try_expr(&ahead, Expr::parse, at_end);
        match plain.filter(|code| !code.expr.as_deref().is_some_and(is_unit_in_rust)) {
            Some(code) => {
                input.advance_to(&ahead);
                Ok(Kind::Code(code))
            }
            None => self
                .element_or_region(input)
                .unwrap_or_else(|| self.unparsed(input).map(Kind::Code)),
        }
    }

    fn if_chain(&mut self, input: ParseStream) -> Result<Choice> {
        let mut arms = Vec::new();
        loop {
            let head = match input.parse::<Option<Token![if]>>()? {
                Some(_) => Head::If(head(input)?),
                None => Head::Else,
            };
            let is_last = matches!(head, Head::Else);
            arms.push(Arm { head, body: self.block(input)? });
            if is_last || input.parse::<Option<Token![else]>>()?.is_none() {
                return Ok(Choice { scrutinee: None, arms });
            }
        }
    }

    fn match_arms(&mut self, input: ParseStream) -> Result<Choice> {
        input.parse::<Token![match]>()?;
        let scrutinee = Some(head(input)?);
        let mut arms = Vec::new();
        let content;
        braced!(content in input);
        let input = &content;
        while !input.is_empty() {
            let pattern = Box::new(Pat::parse_multi_with_leading_vert(input)?);
            let guard = match input.parse::<Option<Token![if]>>()? {
                Some(_) => Some(Code::new(take_until(input, |input| input.peek(Token![=>]))?)),
                None => None,
            };
            input.parse::<Token![=>]>()?;
            let mut body = if input.peek(Brace) {
                self.block(input)?
            } else {
                vec![self.node(input, Self::arm_body)?]
            };
            body.retain(|node| !matches!(&node.kind, Kind::Braced(code) if code.is_nothing()));
            input.parse::<Option<Token![,]>>()?;
            arms.push(Arm { head: Head::Pattern(pattern, guard), body });
        }
        Ok(Choice { scrutinee, arms })
    }

    fn arm_body(&mut self, input: ParseStream) -> Result<Kind> {
        let at_end = |input: ParseStream| input.is_empty() || input.peek(Token![,]);
        if let Some(kind) = self.element_or_region(input) {
            kind
        } else if input.peek(LitStr) && !input.peek2(Token![.]) {
            input.parse().map(Kind::Text)
        } else {
            let code = try_expr(input, Expr::parse, at_end);
            code.map_or_else(|| take_until(input, at_end).map(Code::new), Ok).map(Kind::Braced)
        }
    }

    fn each(&mut self, input: ParseStream) -> Result<Each> {
        input.parse::<Token![for]>()?;
        let pattern = Box::new(Pat::parse_multi_with_leading_vert(input)?);
        input.parse::<Token![in]>()?;
        let iterable = head(input)?;
        let key = input.parse::<Option<key>>()?.map(|_| head(input)).transpose()?;
        let mut after = None;
        if let Some(keyword) = input.parse::<Option<after>>()? {
            if key.is_none() {
                return Err(Error::new(
                    keyword.span,
                    "`after` names other items by their keys, so `key` must come before it: \
                     `for t in &tickets key t.id after &t.needs { … }`",
                ));
            }
            after = Some(After { keyword: keyword.span, needs: head(input)? });
        }
        Ok(Each { pattern, iterable, key, after, body: self.block(input)? })
    }
}
