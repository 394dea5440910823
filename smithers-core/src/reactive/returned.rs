//! What users' closures may return.

/// Marks the implementations for plain closures.
#[doc(hidden)]
pub struct Plain;

/// Marks the implementations for `async` closures.
#[doc(hidden)]
pub struct Async;

/// What a closure may return where a `T` is wanted: `anyhow::Result<T>`, or `()` for `()`.
#[diagnostic::on_unimplemented(
    message = "this closure must return `()` or `anyhow::Result<_>`, not `{Self}`",
    note = "end it with `;` to return nothing, or wrap its value in `Ok(…)`"
)]
pub trait Returned<T> {
    #[doc(hidden)]
    fn into_result(self) -> anyhow::Result<T>;
}

impl Returned<()> for () {
    fn into_result(self) -> anyhow::Result<()> {
        Ok(())
    }
}

impl<T> Returned<T> for anyhow::Result<T> {
    fn into_result(self) -> Self {
        self
    }
}
