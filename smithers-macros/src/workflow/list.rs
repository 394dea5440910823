//! Expanding a list into calls on the scheduler's `List`.
//!
//! Each child becomes a boxed closure that borrows from the workflow's one `async move` block.
//! Types stay flat however deep the tree is, and a `let` is a real `let` between two runs of them.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, Ident};

use super::ast::{Keyword, Kind, Let, Node};
use super::code::{Code, generated, local, local_at};
use super::loop_body::has_break;
use super::shape::Shape;

/// The most children whose values a `<Parallel>` can give.
const MAX_TUPLE: usize = 12;

/// Checking one block's borrows takes time that grows with the square of its `await`s.
const LETS_PER_BLOCK: usize = 16;
const CHILDREN_PER_BODY: usize = 16;

/// What a node's value is checked against: a `&Keep<T>` or a `&Discard`, or nothing at all.
pub type Want = Option<Ident>;

/// How a list makes its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Gives {
    /// Its last child's, or `()` if that child never gives one.
    Last,
    /// Its last child's, or any type if that child never gives one: another arm will tell.
    LastOrNever,
    Tuple,
}

pub struct Expander<'e> {
    pub errors: &'e mut Vec<Error>,
    /// Of the innermost list that is not transparent.
    pub shape: Shape,
}

pub fn workflow(nodes: &[Node], errors: &mut Vec<Error>) -> TokenStream {
    let [expected, want, list, tree] = ["expected", "_want", "list", "tree"].map(local);
    let body = Expander { errors, shape: Shape::default() }.own_list(
        nodes,
        Some(want.clone()),
        Gives::LastOrNever,
    );
    let note_break = has_break(nodes).then(|| quote!(::smithers::__private::note_break();));
    quote! {
        ::smithers::__private::workflow(::core::marker::PhantomData, move |#[allow(unused_mut)] mut #expected| {
            #[allow(unused_imports)]
            use ::smithers::__private::{
                CloneProp as _, LoneIgnored as _, LoneValue as _, WantNothing as _,
                WantUnrecordable as _, WantValue as _,
            };
            let #want = #expected.want();
            #[deny(unused_must_use)]
            let #tree = ::std::boxed::Box::pin(async move {
                #note_break
                let #list = ::smithers::__private::List::ordinary();
                #body.await
            });
            #tree
        })
    }
}

/// Turns a `Flow` into the scheduler's future, checking its value's type on the way.
pub fn erase(flow: &TokenStream, want: &Want, span: Span) -> TokenStream {
    match want {
        Some(want) => quote_spanned!(generated(span)=> #want.element(#flow)),
        None => quote_spanned!(generated(span)=> ::smithers::__private::Discard.element(#flow)),
    }
}

/// An expression that gives a `Vec` of `children`. A long one is built in parts, as a tree of
/// closures, since checking one body's borrows takes far more than linear time.
fn gather(children: &[TokenStream]) -> TokenStream {
    if children.len() <= CHILDREN_PER_BODY {
        return quote!(::std::vec![#(#children),*]);
    }
    let size = children.len().div_ceil(CHILDREN_PER_BODY).max(CHILDREN_PER_BODY);
    let parts = children.chunks(size).map(gather);
    quote!(::smithers::__private::Child::join(
        ::std::vec![#(::smithers::__private::Child::part(|| #parts)),*]
    ))
}

impl Expander<'_> {
    /// A list with a shape of its own.
    pub fn own_list(&mut self, nodes: &[Node], want: Want, gives: Gives) -> TokenStream {
        let (body, shape) = self.list_and_shape(nodes, want, gives);
        let list = local("list");
        quote!({ let #list = #list.of(#shape); #body })
    }

    /// A list that is given its shape by other means, and that shape.
    pub fn list_and_shape(
        &mut self,
        nodes: &[Node],
        want: Want,
        gives: Gives,
    ) -> (TokenStream, TokenStream) {
        let outer = std::mem::take(&mut self.shape);
        let body = self.list(nodes, want, gives);
        (body, std::mem::replace(&mut self.shape, outer).expand())
    }

    /// An expression that takes the variable `list` and gives the list's future.
    pub fn list(&mut self, nodes: &[Node], want: Want, gives: Gives) -> TokenStream {
        let list = local("list");
        let nothing = quote!(::smithers::__private::Gives::Nothing);
        let is_let = |node: &Node| matches!(node.kind, Kind::Let(_));
        let parts = nodes.split_inclusive(is_let).filter(|part| part.last().is_some_and(is_let));
        let parts: Vec<_> = parts.take(LETS_PER_BLOCK).collect();
        let rest = &nodes[parts.iter().map(|part| part.len()).sum()..];
        if parts.is_empty() {
            return self.last_part(rest, want, gives);
        }

        let mut statements = Vec::new();
        for part in parts {
            let [before @ .., Node { kind: Kind::Let(binding), .. }] = part else { continue };
            if !before.is_empty() {
                let children: Vec<_> =
                    before.iter().map(|node| self.child(node, &None, false)).collect();
                let children = gather(&children);
                statements.push(quote!(#list.run(#nothing, #children).await?;));
            }
            statements.push(self.binding(binding));
        }
        let rest = self.list(rest, want, gives);
        quote!({
            let #list = ::smithers::__private::Own(#list);
            ::std::boxed::Box::pin(async {
                let #list = #list.take();
                #(#statements)*
                #rest.await
            })
        })
    }

    /// The children after a list's last `let`, which make its value.
    fn last_part(&mut self, nodes: &[Node], want: Want, gives: Gives) -> TokenStream {
        let (setup, wants, given) = match want {
            Some(want) => Self::share_want(&want, nodes, gives),
            None => {
                (quote!(), vec![None; nodes.len()], quote!(::smithers::__private::Gives::Nothing))
            }
        };
        let children = nodes.iter().zip(&wants).enumerate().map(|(index, (node, want))| {
            self.child(node, want, index + 1 == nodes.len() || gives == Gives::Tuple)
        });
        let (list, children) = (local("list"), gather(&children.collect::<Vec<_>>()));
        quote!({ #setup #list.run(#given, #children) })
    }

    /// Hands what is wanted of a list to the children that make its value.
    fn share_want(
        want: &Ident,
        tail: &[Node],
        gives: Gives,
    ) -> (TokenStream, Vec<Want>, TokenStream) {
        let mut wants = vec![None; tail.len()];
        let given = |gives| quote!(#want.gives(::smithers::__private::Gives::#gives));
        let unit = |want: &Ident, span| {
            let want = local_at(want, span);
            quote_spanned!(generated(span)=> #want.unit();)
        };
        let is_unit = |node: &Node| match node.keyword() {
            Some(Keyword::Break | Keyword::Exit) => gives != Gives::LastOrNever,
            _ => matches!(node.kind, Kind::Code(_)),
        };
        match tail {
            [_, _, ..] if gives == Gives::Tuple && tail.len() <= MAX_TUPLE => {
                let parts: Vec<_> =
                    (0..tail.len()).map(|index| local(&format!("_want{index}"))).collect();
                let units = tail.iter().zip(&parts).filter(|(node, _)| is_unit(node));
                let units = units.map(|(node, part)| unit(part, node.span));
                let split = local(&format!("tuple{}", tail.len()));
                let setup = quote!(let (#(#parts),*) = #want.#split(); #(#units)*);
                let wants =
                    tail.iter().zip(parts).map(|(node, part)| (!is_unit(node)).then_some(part));
                (setup, wants.collect(), given(quote!(All)))
            }
            [.., last] if !is_unit(last) && (gives != Gives::Tuple || tail.len() == 1) => {
                wants[tail.len() - 1] = Some(want.clone());
                (quote!(), wants, given(quote!(Last)))
            }
            _ => {
                let span = tail.last().map_or_else(Span::call_site, |last| last.span);
                (unit(want, span), wants, given(quote!(Nothing)))
            }
        }
    }

    fn binding(&mut self, Let { pattern, ty, value }: &Let) -> TokenStream {
        let (list, want, ty) =
            (local("list"), local("_bound"), ty.clone().unwrap_or_else(|| quote!(_)));
        let position = self.shape.len();
        let child = self.child(value, &Some(want.clone()), true);
        self.shape.bind(position, &crate::body::variables(pattern));
        // The value's own error, if it cannot be recorded, has this span too, and so is not repeated.
        let span = if let Kind::Element(element) = &value.kind {
            element.tag().span()
        } else {
            value.span
        };
        let [want, recorded] = [want, local("recorded")].map(|name| local_at(&name, span));
        let decoded = quote_spanned!(generated(span)=> #want.decode(#recorded)?);
        quote_spanned! {generated(pattern.span())=>
            let #want = ::smithers::__private::keep::<#ty>();
            let #recorded = ::smithers::__private::bind(&#list, #child).await?;
            let #pattern = #decoded;
        }
    }

    /// An expression that gives a `Child`. `may_be_value` is for a place where `{5}` makes sense.
    fn child(&mut self, node: &Node, want: &Want, may_be_value: bool) -> TokenStream {
        match &node.kind {
            Kind::Element(element) => self.element(node, element, want),
            Kind::Fragment(children) => self.fragment(children, want),
            Kind::Choice(choice) => self.choice(node, choice, want),
            Kind::Each(each) => self.each(node, each, want),
            Kind::Braced(code) if !code.awaits() => self.braced(node, code, want, may_be_value),
            Kind::Code(code) | Kind::Braced(code) => self.statement(node, code, want),
            // These have been reported.
            Kind::Let(_) | Kind::Text(_) => quote!(::smithers::__private::invalid()),
        }
    }

    fn braced(&mut self, node: &Node, code: &Code, want: &Want, may_be_value: bool) -> TokenStream {
        let position = self.shape.push("{…}", None, node.hash, node.span);
        let fallback = if may_be_value { quote!(EmbedValue) } else { quote!(EmbedStray) };
        let code = code.parenthesised();
        let flow = erase(
            &quote_spanned!(generated(code.span())=> #code.smithers_embed()),
            want,
            node.span,
        );
        quote!(::smithers::__private::Child::braced(#position, ::std::boxed::Box::new(|| {
            #[allow(unused_imports)]
            use ::smithers::__private::#fallback as _;
            ::core::result::Result::Ok(#flow)
        })))
    }

    fn statement(&mut self, node: &Node, code: &Code, want: &Want) -> TokenStream {
        let position = self.shape.push("statement", None, node.hash, node.span);
        let value = code.catching_bail();
        let body = match want {
            Some(want) => {
                let want = local_at(want, node.span);
                quote_spanned!(generated(node.span)=> #want.value(&(#value)))
            }
            None => quote!({
                #value;
                #[allow(unreachable_code)]
                ::core::result::Result::Ok(::smithers::__private::Value::Null)
            }),
        };
        if code.awaits() {
            quote!(::smithers::__private::Child::async_statement(#position, ::std::boxed::Box::pin(async { #body })))
        } else {
            quote!(::smithers::__private::Child::statement(#position, ::std::boxed::Box::new(|| #body)))
        }
    }
}
