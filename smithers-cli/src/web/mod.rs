//! `smithers ui`: pages rendered here, and kept current by a small script.

mod guard;
mod pages;

use std::net::Ipv4Addr;

use anyhow::{Context, Result, bail};
use axum::extract::{Form, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Router, middleware};
use maud::Markup;
use serde::Deserialize;
use smithers_db::{Db, Seq};
use tokio::net::TcpListener;

use crate::clock::Clock;
use crate::runs;
use crate::steer::{self, Reply};
use guard::Guard;

pub struct Server {
    listener: TcpListener,
    guard: Guard,
    state: AppState,
}

#[derive(Clone)]
struct AppState {
    db: Db,
    clock: Clock,
}

impl Server {
    pub async fn bind(db: Db, clock: Clock, port: Option<u16>) -> Result<Self> {
        let port = port.unwrap_or(0);
        let listener = (TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await)
            .with_context(|| format!("cannot listen on port {port}; choose another `--port`"))?;
        let guard = Guard::new(listener.local_addr()?.port())?;
        Ok(Self { listener, guard, state: AppState { db, clock } })
    }

    pub fn address(&self) -> String {
        self.guard.address()
    }

    pub async fn serve(self) -> Result<()> {
        let at = |path: &str| format!("{}{path}", self.guard.base());
        let asset = |kind, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
        let router = Router::new()
            .route(&at(""), get(list))
            .route(&at("run"), get(run))
            .route(&at("act"), post(act))
            .route(&at("page.css"), asset("text/css", include_str!("assets/page.css")))
            .route(&at("page.js"), asset("text/javascript", include_str!("assets/page.js")))
            .route(&at("icon.svg"), asset("image/svg+xml", include_str!("assets/icon.svg")))
            .layer(middleware::from_fn_with_state(self.guard, Guard::check))
            .with_state(self.state);
        Ok(axum::serve(self.listener, router).await?)
    }
}

async fn list(State(state): State<AppState>, Query(query): Query<pages::ListQuery>) -> Response {
    page(pages::list(&state.db, state.clock, &query).await)
}

async fn run(State(state): State<AppState>, Query(query): Query<pages::RunQuery>) -> Response {
    page(pages::run(&state.db, state.clock, &query).await)
}

fn page(markup: Result<Markup>) -> Response {
    match markup {
        Ok(markup) => Html(markup.0).into_response(),
        Err(error) => (StatusCode::NOT_FOUND, Html(pages::problem(&error).0)).into_response(),
    }
}

/// A pressed button.
#[derive(Deserialize)]
struct ActionForm {
    run: String,
    verb: String,
    request: Option<Seq>,
    #[serde(default)]
    text: String,
}

async fn act(
    State(state): State<AppState>,
    Form(action): Form<ActionForm>,
) -> (StatusCode, String) {
    match action.take(&state.db).await {
        Ok(done) => (StatusCode::OK, done),
        Err(error) => (StatusCode::CONFLICT, format!("{error:#}")),
    }
}

impl ActionForm {
    async fn take(self, db: &Db) -> Result<String> {
        let run = runs::inspect(db, Some(&self.run)).await?;
        // A form sends each line break as CRLF.
        let text = self.text.replace("\r\n", "\n");
        let reply = match self.verb.as_str() {
            "cancel" => return steer::cancel(&run.db).await,
            "answer" => Reply::Answer(text),
            verb @ ("approve" | "deny") => Reply::Decision {
                approved: verb == "approve",
                note: Some(text).filter(|note| !note.is_empty()),
            },
            other => bail!("there is no action {other:?}"),
        };
        steer::reply(&run, self.request, reply).await
    }
}
