//! `#[component]`: a type to name in tags, and a builder with one method for each prop.

mod bounds;
mod prop;
mod signature;

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Error, FnArg, GenericParam, Generics, Index, ItemFn, Result, Type, parse_quote};

use crate::workflow::Keyword;
pub use prop::field_of_prop;
use prop::{Presence, Prop};

struct Component {
    function: ItemFn,
    props: Vec<Prop>,
    /// How many of the props the function takes. An implicit `name` comes after them.
    parameters: usize,
    /// The generics as the user wrote them, which a tag may name.
    written: Generics,
    implied: Vec<syn::TypeParam>,
    /// The builder's, which may ask for less than the function's.
    generics: Generics,
    workflow: Type,
}

pub fn expand(arguments: TokenStream, function: TokenStream) -> Result<TokenStream> {
    let function = match crate::body::parse_item(function)? {
        syn::Item::Fn(function) => function,
        _ => {
            let message = "`#[component]` goes on a function that returns `Workflow`";
            return Err(Error::new(proc_macro2::Span::call_site(), message));
        }
    };
    let component = Component::parse(&arguments, function)?;
    let tag = component.tag();
    let builder = component.builder();
    Ok(quote! {
        #tag
        #[allow(dead_code, missing_docs, non_camel_case_types, private_bounds, private_interfaces)]
        #[allow(unused_qualifications, clippy::type_complexity, clippy::wrong_self_convention)]
        const _: () = { #builder };
    })
}

fn argument(parameter: &GenericParam) -> TokenStream {
    match parameter {
        GenericParam::Lifetime(syn::LifetimeParam { lifetime, .. }) => quote!(#lifetime),
        GenericParam::Type(syn::TypeParam { ident, .. })
        | GenericParam::Const(syn::ConstParam { ident, .. }) => quote!(#ident),
    }
}

fn phantom(generics: &Generics) -> TokenStream {
    let types = generics.type_params().map(|parameter| &parameter.ident);
    let lifetimes = generics.lifetimes().map(|parameter| &parameter.lifetime);
    quote!(::core::marker::PhantomData<fn() -> (#(&#lifetimes (),)* #(*const #types,)*)>)
}

impl Component {
    fn parse(arguments: &TokenStream, mut function: ItemFn) -> Result<Self> {
        let name = function.sig.ident.clone();
        match arguments.to_string().as_str() {
            "built_in" => {}
            "" if Keyword::named(&name.to_string()).is_some() => {
                let message =
                    format!("`<{name}>` is part of `workflow!`'s syntax; choose another name");
                return Err(Error::new(name.span(), message));
            }
            "" => {}
            _ => return Err(Error::new_spanned(arguments, "`#[component]` takes no arguments")),
        }

        let mut written = function.sig.generics.clone();
        written.params = written
            .params
            .into_iter()
            .filter(|p| !matches!(p, GenericParam::Lifetime(_)))
            .collect();
        let signature::Rewritten { implied, workflow } = signature::rewrite(&mut function.sig);
        let Some(workflow) = workflow else {
            let message =
                "a component returns `Workflow`, `Workflow<T>` or an `anyhow::Result` of one";
            return Err(Error::new(name.span(), message));
        };
        let props = function.sig.inputs.iter_mut().map(|input| match input {
            FnArg::Typed(parameter) => Prop::from_parameter(parameter),
            FnArg::Receiver(_) => Err(Error::new_spanned(input, "a component cannot take `self`")),
        });
        let mut props = props.collect::<Result<Vec<_>>>()?;
        let parameters = props.len();
        if props.iter().all(|prop| prop.name != "name") {
            props.push(Prop::implicit_name());
        }
        bounds::make_sendable(&mut function.sig.generics, &props);
        let generics = bounds::for_builder(&function.sig.generics, &props);
        Ok(Self { function, props, parameters, written, implied, generics, workflow })
    }

    /// The public item, which carries the documentation.
    fn tag(&self) -> TokenStream {
        let ItemFn { attrs, vis, sig, .. } = &self.function;
        let docs = attrs.iter().filter(|attribute| attribute.path().is_ident("doc"));
        let name = &sig.ident;
        let marker = phantom(&self.written);
        let mut generics = self.written.clone();
        generics.type_params_mut().for_each(|parameter| parameter.bounds.clear());
        let props = self.props.iter().filter_map(Prop::summary);
        quote! {
            #(#docs)*
            ///
            /// # Props
            #(#[doc = #props])*
            #[allow(non_camel_case_types)]
            #vis struct #name #generics { _generics: #marker }
        }
    }

    fn builder(&self) -> TokenStream {
        let ItemFn { vis, sig, .. } = &self.function;
        let builder = format_ident!("{}Props", sig.ident);
        let parameters = &self.generics.params;
        let bounds = &self.generics.where_clause;
        let parameters: Vec<_> = parameters.iter().collect();
        let arguments: Vec<_> = parameters.iter().copied().map(argument).collect();
        let required: Vec<_> =
            self.props.iter().filter(|p| matches!(p.presence, Presence::Required)).collect();
        let states: Vec<_> =
            (0..required.len()).map(|index| format_ident!("State{index}")).collect();
        let types = self.props.iter().map(|prop| &prop.ty);
        let marker = phantom(&sig.generics);

        let setters = self.props.iter().enumerate().map(|(index, prop)| {
            let index = Index::from(index);
            let name = &prop.name;
            let ty = &prop.ty;
            let (generics, accepted, stored) = prop.setter();
            let states = states.iter().zip(&required).map(|(state, other)| match other.name == *name {
                true => quote!(::smithers::__private::Given),
                false => quote!(#state),
            });
            let maybe = format_ident!("maybe_{}", name.unraw());
            let maybe = (!matches!(prop.presence, Presence::Required)).then(|| {
                quote! {
                    pub fn #maybe(mut self, value: ::core::option::Option<#ty>) -> Self {
                        self.values.#index = value;
                        self
                    }
                }
            });
            quote! {
                pub fn #name #generics(mut self, value: #accepted) -> #builder<#(#arguments,)* #(#states),*> {
                    self.values.#index = ::core::option::Option::Some(#stored);
                    #builder { names: self.names, values: self.values, generics: self.generics, states: ::core::marker::PhantomData }
                }
                #maybe
            }
        });

        let needs: Vec<_> =
            required.iter().map(|prop| format_ident!("Has_{}", prop.name.unraw())).collect();
        let complaints = required.iter().map(|prop| self.complaint(prop));
        let missing = required.iter().map(|_| quote!(::smithers::__private::Missing));
        let unset = quote!(#builder<#(#arguments,)* #(#missing),*>);
        let constructors = self.constructors(&builder, &unset);
        let build = self.build();
        let value =
            prop::outline(&self.workflow).and_then(|(_, types)| types.first().copied().cloned());
        let value = value.unwrap_or_else(|| parse_quote!(()));
        let body = self.body();
        let names = self.names_type();
        let list = self.list_of_names();
        let recordable =
            sig.generics.type_params().map(|syn::TypeParam { ident, bounds, .. }| {
                let bounds = bounds.iter().filter(|bound| bounds::is_recordable(bound));
                quote!(#ident: #(#bounds)+*)
            });
        quote! {
            #list

            #[doc(hidden)]
            #vis struct #builder<#(#parameters,)* #(#states),*> #bounds {
                pub names: #names,
                values: (#(::core::option::Option<#types>,)*),
                generics: #marker,
                states: ::core::marker::PhantomData<(#(#states,)*)>,
            }

            #(
                #complaints
                #[doc(hidden)]
                pub trait #needs {}
                #[diagnostic::do_not_recommend]
                impl #needs for ::smithers::__private::Given {}
            )*

            #constructors

            impl<#(#parameters,)* #(#states),*> #builder<#(#arguments,)* #(#states),*> #bounds {
                #(#setters)*

                pub fn smithers_build(self) -> ::smithers::Flow<'props, #value> where #(#states: #needs,)* #(#recordable,)* {
                    #build
                }
            }

            #body
        }
    }

    fn names_type(&self) -> syn::Ident {
        format_ident!("PropsOf{}", self.function.sig.ident)
    }

    /// A struct with a field for each prop, for the compiler to check a tag's props against.
    fn list_of_names(&self) -> TokenStream {
        let vis = &self.function.vis;
        let names = self.names_type();
        let mut fields = Vec::new();
        let mut kinds = Vec::new();
        for prop in self.props.iter().filter(|prop| !prop.is_hidden()) {
            let field = field_of_prop(&prop.name);
            if !fields.contains(&field) {
                fields.push(field);
                kinds.push(if prop.is_callback() { quote!(KnownCallback) } else { quote!(Known) });
            }
        }
        quote! {
            #[doc(hidden)]
            #[derive(Clone, Copy, Default)]
            #vis struct #names { #(pub #fields: ::smithers::__private::#kinds,)* }
        }
    }

    fn complaint(&self, prop: &Prop) -> TokenStream {
        let tag = &self.function.sig.ident;
        let name = prop.name.unraw();
        let (message, label) = match (name == "children", prop.is_text()) {
            (true, true) => {
                (format!("`<{tag}>` needs a prompt"), format!("write `<{tag}>\"…\"</{tag}>`"))
            }
            (true, false) => {
                (format!("`<{tag}>` needs children"), format!("write `<{tag}>…</{tag}>`"))
            }
            (false, _) => (
                format!("`<{tag}>` is missing its prop `{name}`"),
                format!("add `{name}={{{{…}}}}`"),
            ),
        };
        quote!(#[diagnostic::on_unimplemented(message = #message, label = #label)])
    }

    /// `props_of` is for a tag that names its generics, and `props` for one that does not. Rust
    /// would not apply their defaults in an expression.
    fn constructors(&self, builder: &syn::Ident, unset: &TokenStream) -> TokenStream {
        let sig = &self.function.sig;
        let name = &sig.ident;
        let lifetimes = sig.generics.lifetimes();
        let implied = self.implied.iter().map(|parameter| &parameter.ident);
        let own = quote!(<#(#lifetimes,)* #(#implied),*>);
        let mut bare = self.written.clone();
        bare.type_params_mut().for_each(|parameter| parameter.bounds.clear());
        let (parameters, arguments, _) = bare.split_for_impl();

        let mut bounds = self.generics.where_clause.clone().unwrap_or_else(|| parse_quote!(where));
        for syn::TypeParam { ident, bounds: own, .. } in self.generics.type_params() {
            bounds.predicates.push(parse_quote!(#ident: #own));
        }
        let nones = self.props.iter().map(|_| quote!(::core::option::Option::None));
        let phantom = quote!(::core::marker::PhantomData);
        let empty = quote!(#builder { names: ::core::default::Default::default(), values: (#(#nones,)*), generics: #phantom, states: #phantom });

        let defaults: Vec<_> =
            bare.type_params().filter_map(|p| Some((&p.ident, &p.default.as_ref()?.1))).collect();
        let open = bare.params.iter().filter(|parameter| match parameter {
            GenericParam::Type(parameter) => parameter.default.is_none(),
            _ => true,
        });
        let (aliases, types): (Vec<_>, Vec<_>) = defaults.into_iter().unzip();
        quote! {
            impl #parameters #name #arguments {
                #[doc(hidden)]
                pub fn props_of #own() -> #unset #bounds { #empty }
            }

            const _: () = {
                #(type #aliases = #types;)*
                impl<#(#open),*> #name #arguments {
                    #[doc(hidden)]
                    pub fn props #own() -> #unset #bounds { #empty }
                }
            };
        }
    }

    fn build(&self) -> TokenStream {
        let values = self.props.iter().enumerate().take(self.parameters).map(|(index, prop)| {
            let index = Index::from(index);
            match &prop.presence {
                Presence::Required => quote!(::smithers::__private::given(values.#index)),
                Presence::Optional => quote!(values.#index),
                Presence::Default(default) => quote! {
                    match values.#index {
                        ::core::option::Option::Some(value) => value,
                        ::core::option::Option::None => #default,
                    }
                },
            }
        });
        let name = self
            .props
            .iter()
            .position(|prop| prop.name == "name" && prop.is_text())
            .map(Index::from);
        let name = name.map_or_else(
            || quote!(::core::option::Option::None),
            |index| quote!(values.#index.as_ref().map(::std::string::ToString::to_string)),
        );
        let scopes_keys = self.props.iter().all(|prop| prop.name != "children");
        let sig = &self.function.sig;
        let generics = sig
            .generics
            .params
            .iter()
            .filter(|p| !matches!(p, GenericParam::Lifetime(_)))
            .map(argument);
        let wait = sig.asyncness.map(|_| quote!(.await));
        quote! {
            let values = self.values;
            let about = ::smithers::__private::About { name: #name, scopes_keys: #scopes_keys };
            ::smithers::__private::component(about, ::std::boxed::Box::pin(async move {
                ::smithers::__private::Tree::into_future(smithers_body::<#(#generics),*>(#(#values),*) #wait)
            }))
        }
    }

    fn body(&self) -> TokenStream {
        let ItemFn { attrs, sig, block, .. } = &self.function;
        let attributes = attrs.iter().filter(|attribute| !attribute.path().is_ident("doc"));
        let mut sig = sig.clone();
        let statements = crate::body::statements(block);
        let workflow = &self.workflow;
        sig.ident = format_ident!("smithers_body");
        quote! {
            #(#attributes)*
            #[allow(clippy::too_many_arguments, clippy::needless_lifetimes, clippy::multiple_bound_locations)]
            #sig {
                // The signature no longer names it, but the user's import should still count as used.
                let _ = ::core::marker::PhantomData::<#workflow>;
                #statements
            }
        }
    }
}
