//! One parameter of a component, as a prop.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::ext::IdentExt;
use syn::{
    Attribute, Error, Expr, ExprLit, GenericArgument, Ident, Lit, Meta, Pat, PatType,
    PathArguments, Result, Token, Type, parse_quote,
};

pub struct Prop {
    pub name: Ident,
    /// What the setter stores. For an `Option<T>` parameter, `T`.
    pub ty: Type,
    pub presence: Presence,
    into: bool,
    /// `None` if it is hidden.
    doc: Option<String>,
}

pub enum Presence {
    Required,
    Optional,
    Default(Expr),
}

/// The last name of a type's path, with its type arguments.
pub fn outline(ty: &Type) -> Option<(String, Vec<&Type>)> {
    let last = match ty {
        Type::Path(path) => path.path.segments.last()?,
        Type::Group(group) => return outline(&group.elem),
        _ => return None,
    };
    let mut types = Vec::new();
    if let PathArguments::AngleBracketed(angled) = &last.arguments {
        types.extend(angled.args.iter().filter_map(|argument| match argument {
            GenericArgument::Type(ty) => Some(ty),
            _ => None,
        }));
    }
    Some((last.ident.to_string(), types))
}

/// The field that stands for a prop, and for its `maybe_` form, in a component's list of props.
pub fn field_of_prop(name: &Ident) -> Ident {
    let text = name.unraw().to_string();
    match text.trim_start_matches("maybe_") {
        rest if rest != text && syn::parse_str::<Ident>(&format!("r#{rest}")).is_ok() => {
            Ident::new_raw(rest, name.span())
        }
        _ => name.clone(),
    }
}

fn is(ty: &Type, name: &str) -> bool {
    outline(ty).is_some_and(|(last, _)| last == name)
}

fn doc_line(attribute: &Attribute) -> Option<String> {
    match &attribute.meta {
        Meta::NameValue(pair) => match &pair.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
            _ => Some(String::new()),
        },
        _ => None,
    }
}

impl Prop {
    /// Takes the prop's attributes off the parameter.
    pub fn from_parameter(parameter: &mut PatType) -> Result<Self> {
        let Pat::Ident(pattern) = &*parameter.pat else {
            let message = "each parameter is a prop, so it needs a plain name";
            return Err(Error::new_spanned(&parameter.pat, message));
        };
        let name = pattern.ident.clone();
        let ty = (*parameter.ty).clone();
        let mut prop =
            Self { name, ty, presence: Presence::Required, into: false, doc: Some(String::new()) };
        for attribute in std::mem::take(&mut parameter.attrs) {
            if attribute.path().is_ident("prop") {
                prop.read_options(&attribute)?;
            } else if attribute.path().is_ident("doc") {
                prop.doc = prop.doc.zip(doc_line(&attribute)).map(|(doc, line)| doc + &line);
            } else {
                parameter.attrs.push(attribute);
            }
        }
        if let Presence::Required = prop.presence {
            match outline(&parameter.ty) {
                Some((name, inner)) if name == "Option" && inner.len() == 1 => {
                    (prop.ty, prop.presence) = (inner[0].clone(), Presence::Optional);
                }
                _ if is(&prop.ty, "bool") => prop.presence = Presence::Default(parse_quote!(false)),
                _ => {}
            }
        }
        Ok(prop)
    }

    /// The prop that every component has.
    pub fn implicit_name() -> Self {
        let name = format_ident!("name");
        let ty = parse_quote!(::std::string::String);
        let doc = Some(" Shows in paths and logs, and identifies the element across edits.".into());
        Self { name, ty, presence: Presence::Optional, into: true, doc }
    }

    fn read_options(&mut self, attribute: &Attribute) -> Result<()> {
        attribute.parse_nested_meta(|option| {
            if option.path.is_ident("into") {
                self.into = true;
            } else if option.path.is_ident("default") && option.input.peek(Token![=]) {
                self.presence = Presence::Default(option.value()?.parse()?);
            } else if option.path.is_ident("default") {
                self.presence =
                    Presence::Default(parse_quote!(::core::default::Default::default()));
            } else {
                return Err(option.error("expected `into`, `default` or `default = …`"));
            }
            Ok(())
        })
    }

    pub fn is_hidden(&self) -> bool {
        self.doc.is_none()
    }

    pub fn is_callback(&self) -> bool {
        is(&self.ty, "Callback") || is(&self.ty, "Action")
    }

    pub fn is_text(&self) -> bool {
        is(&self.ty, "String") || matches!(&self.ty, Type::Reference(to) if is(&to.elem, "str"))
    }

    /// The setter's generics, the type of its `value`, and the expression that converts that.
    ///
    /// Most are not generic, since a generic setter could not infer `n={text.parse()?}`.
    pub fn setter(&self) -> (TokenStream, TokenStream, TokenStream) {
        let ty = &self.ty;
        let (name, types) = outline(ty).unwrap_or_default();
        let closure = |argument: Option<&&Type>, output: Option<&&Type>, wrapper| {
            let output = output.map_or_else(|| quote!(()), ToTokens::to_token_stream);
            (
                quote!(<Returned: ::smithers::CallbackOutput<'props, #output, Marker>, Marker>),
                quote!(impl Fn(#argument) -> Returned + ::core::marker::Send + ::core::marker::Sync + 'props),
                quote!(::smithers::#wrapper::new(value)),
            )
        };
        match name.as_str() {
            "Callback" => closure(types.first(), types.get(1), quote!(Callback)),
            "Action" => closure(None, types.first(), quote!(Action)),
            "Condition" => (
                quote!(<Marker>),
                quote!(impl ::smithers::IntoCondition<'props, Marker>),
                quote!(value.into_condition()),
            ),
            _ if self.into
                || (self.name != "children" && matches!(name.as_str(), "String" | "PathBuf")) =>
            {
                let accepted = quote!(impl ::smithers::__private::IntoProp<#ty>);
                (quote!(), accepted, quote!(value.into_prop()))
            }
            _ => (quote!(), quote!(#ty), quote!(value)),
        }
    }

    /// The prop's line in the component's documentation.
    pub fn summary(&self) -> Option<String> {
        let ty = self.ty.to_token_stream().to_string().replace(' ', "");
        let ty = ty.replace("<'props>", "").replace("'props,", "").replace("'props", "");
        let ty = ty.replace("::std::string::", "").replace(',', ", ");
        let need = if let Presence::Required = self.presence { ", required" } else { "" };
        let doc = self.doc.as_ref()?;
        let colon = if doc.is_empty() { "" } else { ":" };
        Some(format!(" - `{}` (`{ty}`{need}){colon}{doc}", self.name.unraw()))
    }
}
