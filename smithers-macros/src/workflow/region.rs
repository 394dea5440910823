//! Expanding `if`, `match` and `for`. Their conditions and patterns stay ordinary Rust, inside a
//! future that the scheduler polls as far as the chosen arm.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;

use super::ast::{Arm, Choice, Each, Head, Node, only_regions};
use super::code::{Bindings, generated, local};
use super::list::{Expander, ListValue, ValueTarget};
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
    pub fn choice(&mut self, node: &Node, choice: &Choice, target: &ValueTarget) -> TokenStream {
        let keyword = if choice.scrutinee.is_some() { "match" } else { "if" };
        let position = self.shape.push(keyword, None, node.hash, node.span);
        let [probe, list, arm, inner] = ["probe", "list", "arm", "_arm_target"].map(local);
        let optional = choice.is_optional();
        let setup = target.iter().map(|target| {
            if optional {
                quote_spanned!(generated(node.span)=> let #inner = #target.option();)
            } else {
                quote!(let #inner = &*#target;)
            }
        });
        let inner = target.as_ref().map(|_| inner.clone());
        let list_value =
            if choice.arms.len() > 1 { ListValue::LastOrNever } else { ListValue::Last };
        let nothing = quote!(return ::core::result::Result::Ok(::smithers::__private::Value::Null));

        // An arm that binds nothing is run from outside the condition, so a resume can go straight to it.
        let mut inline = Vec::new();
        let mut hoisted = Vec::new();
        let mut hoisted_indices = Vec::new();
        let mut bodies = Vec::new();
        for (index, Arm { head, body }) in choice.arms.iter().enumerate() {
            if body.is_empty() {
                let unit =
                    inner.iter().map(|inner| quote_spanned!(generated(node.span)=> #inner.unit();));
                inline.push(quote!(#(#unit)* #nothing));
                bodies.push(Shape::default().expand());
                continue;
            }
            let (body, shape) = self.list_and_shape(body, inner.clone(), list_value);
            bodies.push(shape);
            let run = quote!({ let #list = #probe.enter(#index).await; #body.await });
            if head.binds() {
                inline.push(quote!(return #run));
            } else {
                inline.push(quote!(#index));
                hoisted.push(run);
                hoisted_indices.push(index);
            }
        }
        let read = choice.expand(inline.into_iter(), &nothing);
        let body = if hoisted.is_empty() {
            read
        } else {
            quote! {
                let #arm = match #probe.forced() {
                    ::core::option::Option::Some(#arm @ (#(#hoisted_indices)|*)) => #arm,
                    _ => #read,
                };
                match #arm { #(#hoisted_indices => #hoisted)* _ => #nothing }
            }
        };
        let heads = choice.arms.iter().map(|arm| arm.head.hash());
        let scrutinee = choice.scrutinee.as_ref().map_or(0, |code| hash(code.to_token_stream()));
        let shape = quote!(&::smithers::__private::ChoiceShape {
            scrutinee: #scrutinee,
            arms: &[#(::smithers::__private::ArmShape { head: #heads, body: #bodies }),*],
        });
        quote! {
            ::smithers::__private::Child::choice(#position, #shape, #optional, ::std::boxed::Box::new(|#probe| {
                let #probe = ::smithers::__private::ForceMove(#probe);
                ::std::boxed::Box::pin(async {
                    #[allow(unused_variables)]
                    let #probe = #probe.take();
                    #(#setup)*
                    #body
                })
            }))
        }
    }

    pub fn each(&mut self, node: &Node, each: &Each, target: &ValueTarget) -> TokenStream {
        let position = self.shape.push("for", None, node.hash, node.span);
        let [server, item, list, inner] = ["server", "item", "list", "_item_target"].map(local);
        let Each { pattern, iterable, key, body } = each;
        let setup = target
            .iter()
            .map(|target| quote_spanned!(generated(node.span)=> let #inner = #target.vec();));
        let run = self.own_list(body, target.as_ref().map(|_| inner.clone()), ListValue::Last);

        let (serve, identity, key_counts_as_use) = match key {
            Some(key) => {
                let whole = if Bindings::of(pattern).needs_value {
                    quote!(::core::clone::Clone::clone(#item))
                } else {
                    quote!(#item)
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
        let iterable = iterable.unmoved();
        let only_regions = only_regions(body);
        quote! {
            ::smithers::__private::Child::each(#position, #source, #only_regions, ::std::boxed::Box::new(|#server| {
                ::std::boxed::Box::pin(async {
                    #(#setup)*
                    #server.#serve(#iterable, #identity, |#item, #list| {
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
