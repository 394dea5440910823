//! Expanding `if`, `match` and `for`. Their conditions and patterns stay ordinary Rust, inside a
//! future that the scheduler polls as far as the chosen arm.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::ast::{Arm, Choice, Each, Head, Node, only_regions};
use super::code::{Bindings, generated, local};
use super::list::{Expander, Gives, Want};
use super::shape::{Shape, hash};

impl Head {
    fn binds(&self) -> bool {
        match self {
            Head::If(condition) => condition.binds(),
            Head::Else => false,
            Head::Pattern(pattern, guard) => {
                Bindings::of(pattern).any || guard.as_ref().is_some_and(|guard| guard.binds())
            }
        }
    }

    fn hash(&self) -> u64 {
        hash(match self {
            Head::If(condition) => condition.to_token_stream(),
            Head::Else => quote!(else),
            Head::Pattern(pattern, guard) => quote!(#pattern #guard),
        })
    }
}

impl Choice {
    /// The Rust `if` or `match`, with one of `bodies` in each arm and `otherwise` if none is taken.
    pub fn expand(
        &self,
        bodies: impl Iterator<Item = TokenStream>,
        otherwise: &TokenStream,
    ) -> TokenStream {
        let arms = self.arms.iter().zip(bodies).map(|(arm, body)| match &arm.head {
            Head::If(condition) => {
                let condition = condition.condition();
                quote!(if #condition { #body } else)
            }
            Head::Else => quote!({ #body }),
            Head::Pattern(pattern, guard) => {
                let guard = guard.iter().map(|guard| guard.condition());
                quote!(#pattern #(if #guard)* => { #body })
            }
        });
        match &self.scrutinee {
            Some(scrutinee) => {
                let scrutinee = scrutinee.unmoved();
                quote!(match #scrutinee { #(#arms)* })
            }
            None if self.is_optional() => quote!(#(#arms)* { #otherwise }),
            None => quote!(#(#arms)*),
        }
    }
}

impl Expander<'_> {
    pub fn choice(&mut self, node: &Node, choice: &Choice, want: &Want) -> TokenStream {
        let keyword = if choice.scrutinee.is_some() { "match" } else { "if" };
        let position = self.shape.push(keyword, None, node.hash, node.span);
        let [gate, list, arm, inner] = ["gate", "list", "arm", "_arm_want"].map(local);
        let optional = choice.is_optional();
        let setup = want.iter().map(|want| match optional {
            true => quote_spanned!(generated(node.span)=> let #inner = #want.option();),
            false => quote!(let #inner = &*#want;),
        });
        let inner = want.as_ref().map(|_| inner.clone());
        let gives = if choice.arms.len() > 1 { Gives::LastOrNever } else { Gives::Last };
        let nothing = quote!(return ::core::result::Result::Ok(::smithers::__private::Value::Null));

        // An arm that binds nothing is run from outside the condition, so a resume can go straight to it.
        let (mut inline, mut hoisted, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
        let mut bodies = Vec::new();
        for (index, Arm { head, body }) in choice.arms.iter().enumerate() {
            if body.is_empty() {
                let unit =
                    inner.iter().map(|want| quote_spanned!(generated(node.span)=> #want.unit();));
                inline.push(quote!(#(#unit)* #nothing));
                bodies.push(Shape::default().expand());
                continue;
            }
            let (body, shape) = self.list_and_shape(body, inner.clone(), gives);
            bodies.push(shape);
            let run = quote!({ let #list = #gate.enter(#index).await; #body.await });
            if head.binds() {
                inline.push(quote!(return #run));
            } else {
                inline.push(quote!(#index));
                hoisted.push(run);
                numbers.push(index);
            }
        }
        let read = choice.expand(inline.into_iter(), &nothing);
        let body = match numbers.is_empty() {
            true => read,
            false => quote! {
                let #arm = match #gate.forced() {
                    ::core::option::Option::Some(#arm @ (#(#numbers)|*)) => #arm,
                    _ => #read,
                };
                match #arm { #(#numbers => #hoisted)* _ => #nothing }
            },
        };
        let heads = choice.arms.iter().map(|arm| arm.head.hash());
        let scrutinee = choice.scrutinee.as_ref().map_or(0, |code| hash(code.to_token_stream()));
        let shape = quote!(&::smithers::__private::ChoiceShape {
            scrutinee: #scrutinee,
            arms: &[#(::smithers::__private::ArmShape { head: #heads, body: #bodies }),*],
        });
        quote! {
            ::smithers::__private::Child::choice(#position, #shape, #optional, ::std::boxed::Box::new(|#gate| {
                let #gate = ::smithers::__private::Own(#gate);
                ::std::boxed::Box::pin(async {
                    #[allow(unused_variables)]
                    let #gate = #gate.take();
                    #(#setup)*
                    #body
                })
            }))
        }
    }

    pub fn each(&mut self, node: &Node, each: &Each, want: &Want) -> TokenStream {
        let position = self.shape.push("for", None, node.hash, node.span);
        let [pass, item, list, inner] = ["pass", "item", "list", "_item_want"].map(local);
        let Each { pattern, iterable, key, body } = each;
        let setup = want
            .iter()
            .map(|want| quote_spanned!(generated(node.span)=> let #inner = #want.vec();));
        let run = self.own_list(body, want.as_ref().map(|_| inner.clone()), Gives::Last);

        let (serve, identity, key_counts_as_use) = match key {
            Some(key) => {
                let whole = match Bindings::of(pattern).needs_value {
                    true => quote!(::core::clone::Clone::clone(#item)),
                    false => quote!(#item),
                };
                let key = key.parenthesised();
                let text = quote_spanned!(generated(key.span())=> ::smithers::Key::key(&#key));
                let identity = quote! {
                    |#item| {
                        #[allow(unused_variables, unused_mut)]
                        let #pattern = #whole;
                        ::core::result::Result::Ok(#text)
                    },
                    |#item| {
                        #[allow(unused_imports)]
                        use ::smithers::__private::{DebugItem as _, OpaqueItem as _, SerializedItem as _};
                        (&&&::smithers::__private::Item(#item)).smithers_fingerprint()
                    }
                };
                (
                    quote!(serve_keyed),
                    identity,
                    quote!(#[allow(clippy::all)] if false { let _ = &#key; }),
                )
            }
            None => {
                let own =
                    quote_spanned!(generated(pattern.span())=> ::smithers::__private::own_key());
                (quote!(serve), own, quote!())
            }
        };
        let source = hash(iterable.to_token_stream());
        let (iterable, only_regions) = (iterable.unmoved(), only_regions(body));
        quote! {
            ::smithers::__private::Child::each(#position, #source, #only_regions, ::std::boxed::Box::new(|#pass| {
                ::std::boxed::Box::pin(async {
                    #(#setup)*
                    #pass.#serve(#iterable, #identity, |#item, #list| {
                        ::std::boxed::Box::pin(async {
                            let #pattern = #item.take();
                            let #list = #list;
                            #key_counts_as_use
                            #run.await
                        })
                    })?.await
                })
            }))
        }
    }
}
