//! The macros of Smithers workflows. Use them through the `smithers-workflow` package.

mod body;
mod component;
mod entry;
mod store;
mod workflow;

use proc_macro::TokenStream;

/// Writes a workflow as a tree of elements, regions, `let`s and statements.
///
/// ```text
/// workflow! {
///     let tests = <Command run="cargo test" allow_failure />;
///     if !tests.success() {
///         <Claude>"Fix this: {tests.tail(50)}"</Claude>
///     }
/// }
/// ```
///
/// The workflow owns what it captures, and everything inside borrows from it, so callbacks need no
/// `move` and no clones. `docs/syntax.md` has the whole syntax.
#[proc_macro]
pub fn workflow(input: TokenStream) -> TokenStream {
    workflow::expand(input.into()).into()
}

/// Makes a function that returns `Workflow` usable as an element. Its parameters are the props.
///
/// | Parameter | As a prop |
/// |---|---|
/// | `Option<T>` | Optional, and takes a `T`. `maybe_x={option}` passes the `Option` itself. |
/// | `bool` | A flag, false unless written. |
/// | `String`, `PathBuf`, or marked `#[prop(into)]` | Takes whatever converts into it. |
/// | Marked `#[prop(default)]` or `#[prop(default = value)]` | Optional. |
/// | `Callback<A>`, `Action` | Takes a plain or `async` closure, with one argument or none. |
/// | `Condition` | Takes a closure, a signal or a memo. |
/// | `children: Children`, `children: String` | The elements, or the prompt, between the tags. |
///
/// The function may be `async` or generic, borrow its props, and return `anyhow::Result<Workflow>`.
/// Every component also takes a `name`, which shows in paths and identifies it across edits.
#[proc_macro_attribute]
pub fn component(arguments: TokenStream, function: TokenStream) -> TokenStream {
    component::expand(arguments.into(), function.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Makes a function that returns `Workflow` the program's `main`.
///
/// Its parameters become flags, configured with clap's `#[arg(…)]`. Running the same command again
/// resumes an unfinished execution. The function itself stays, for tests to call.
#[proc_macro_attribute]
pub fn main(arguments: TokenStream, function: TokenStream) -> TokenStream {
    entry::expand(arguments.into(), function.into()).unwrap_or_else(entry::with_empty_main).into()
}

/// Gives a store of this struct one method for each field, which returns that field's signal.
///
/// The methods belong to a trait named after the struct, such as `ProgressFields`.
#[proc_macro_derive(Store)]
pub fn derive_store(input: TokenStream) -> TokenStream {
    store::expand(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
