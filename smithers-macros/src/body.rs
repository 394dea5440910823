//! The body of a `#[component]` or `#[smithers::main]` function.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::quote;
use syn::visit::Visit;
use syn::{Block, Expr, Item, Pat, PatIdent, Result, Stmt};

/// Parses the item that an attribute is on.
///
/// A function's body that does not parse is passed on as it is. The compiler has reported that
/// already, and the signature is all that the function's uses and an editor need.
pub fn parse_item(tokens: TokenStream) -> Result<Item> {
    let error = match syn::parse2(tokens.clone()) {
        Ok(item) => return Ok(item),
        Err(error) => error,
    };
    let mut head: Vec<_> = tokens.into_iter().collect();
    let Some(TokenTree::Group(body)) = head.pop() else { return Err(error) };
    let mut empty = Group::new(Delimiter::Brace, TokenStream::new());
    empty.set_span(body.span());
    match syn::parse2(quote!(#(#head)* #empty)) {
        Ok(Item::Fn(mut function)) if body.delimiter() == Delimiter::Brace => {
            function.block.stmts.push(Stmt::Expr(Expr::Verbatim(body.stream()), None));
            Ok(Item::Fn(function))
        }
        _ => Err(error),
    }
}

/// The variables that `pattern` binds, with spaces between them.
pub fn variables(pattern: &Pat) -> String {
    struct Variables(Vec<String>);

    impl Visit<'_> for Variables {
        fn visit_pat_ident(&mut self, pattern: &PatIdent) {
            self.0.push(pattern.ident.to_string());
            syn::visit::visit_pat_ident(self, pattern);
        }
    }

    let mut found = Variables(Vec::new());
    found.visit_pat(pattern);
    found.0.join(" ")
}

/// The statements of `body`, which tell the engine which `let` is running. A signal is known by
/// that, so it keeps its value when an edit moves it.
pub fn statements(body: &Block) -> TokenStream {
    let mut statements = TokenStream::new();
    let mut current = String::new();
    for statement in &body.stmts {
        let next = match statement {
            Stmt::Local(local) => variables(&local.pat),
            Stmt::Item(_) => current.clone(),
            Stmt::Expr(..) | Stmt::Macro(_) => String::new(),
        };
        if next != current {
            statements.extend(quote!(::smithers::__private::begin_let(#next);));
            current = next;
        }
        statements.extend(quote!(#statement));
    }
    statements
}
