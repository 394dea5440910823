//! The body of a `#[component]` or `#[smithers::main]` function.

use proc_macro2::TokenStream;
use quote::quote;
use syn::visit::Visit;
use syn::{Block, Pat, PatIdent, Stmt};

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
