//! The pages. `maud` escapes all that is spliced in, so stored text stays text.

mod charts;
mod list;
mod parts;
mod query;
mod run;
mod state;
mod transcript;
mod tree;

use maud::{DOCTYPE, Markup, html};

pub use list::{ListQuery, list};
pub use query::RunQuery;
pub use run::run;

pub fn problem(error: &anyhow::Error) -> Markup {
    let body = html! { p.empty { (format!("{error:#}")) " " a href="./" { "All runs" } } };
    frame("Problem", &body)
}

fn frame(title: &str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Smithers" }
                link rel="icon" href="icon.svg";
                link rel="stylesheet" href="page.css";
                script src="page.js" defer {}
            }
            body {
                header.top {
                    a.brand href="./" { img src="icon.svg" alt=""; "Smithers" }
                    a href="./" { "All runs" }
                    span #offline role="status" hidden { "Not connected: this may be out of date" }
                }
                main { (body) }
                output #toast role="status" {}
            }
        }
    }
}
