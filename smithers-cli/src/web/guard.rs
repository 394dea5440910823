//! Keeping other users of this machine, and other sites in the browser, out.

use anyhow::{Result, anyhow};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; \
    frame-ancestors 'none'";

#[derive(Clone)]
pub struct Guard {
    port: u16,
    /// The token between slashes. A cookie would go to every other port of this machine too.
    base: String,
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        let mut token = [0; 16];
        getrandom::fill(&mut token).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        Ok(Self { port, base: format!("/{:032x}/", u128::from_ne_bytes(token)) })
    }

    pub fn base(&self) -> &str {
        &self.base
    }

    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}{}", self.port, self.base)
    }

    pub async fn check(State(guard): State<Self>, request: Request, next: Next) -> Response {
        if !guard.admits(&request) {
            let why = "Open the whole address that `smithers ui` printed.";
            return (StatusCode::FORBIDDEN, why).into_response();
        }
        let mut response = next.run(request).await;
        for (name, value) in [
            (header::CONTENT_SECURITY_POLICY, POLICY),
            (header::REFERRER_POLICY, "same-origin"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::CACHE_CONTROL, "no-store"),
        ] {
            response.headers_mut().insert(name, HeaderValue::from_static(value));
        }
        response
    }

    fn admits(&self, request: &Request) -> bool {
        let header = |name| request.headers().get(name).map(|v| v.to_str().unwrap_or_default());
        let host = header(header::HOST).unwrap_or_default();
        // Any port will do, so that a forwarded one works.
        let is_local = matches!(host.split(':').next(), Some("127.0.0.1" | "localhost"));
        let is_own_page = match header(header::ORIGIN) {
            Some(origin) => origin.strip_prefix("http://") == Some(host),
            None => request.method() == Method::GET,
        };
        is_local && is_own_page && self.has_token(request.uri().path())
    }

    /// Takes as long for a near miss as for a far one.
    fn has_token(&self, path: &str) -> bool {
        let difference = self.base.bytes().zip(path.bytes()).fold(0, |all, (a, b)| all | (a ^ b));
        path.len() >= self.base.len() && difference == 0
    }
}
