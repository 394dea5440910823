//! `new`: a project to start from.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::json;

use super::Console;

const MANIFEST: &str = include_str!("../../template/manifest.toml");
const MAIN: &str = include_str!("../../template/main.rs");

#[derive(Args)]
pub struct New {
    /// The folder to create; its last part names the project
    dir: PathBuf,
    /// Take the library from this git repository instead of the registry
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// Take the library from this checkout instead of the registry
    #[arg(long, value_name = "DIR", conflicts_with = "git")]
    path: Option<PathBuf>,
}

impl New {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        let dir = std::path::absolute(&self.dir).context("the project needs a folder's name")?;
        let name = dir.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure!(
            is_plain && name.starts_with(|c: char| c.is_ascii_alphabetic()),
            "{name:?} cannot name a package; start with a letter, and add only letters, digits, \
             `-` and `_`"
        );
        let taken = ["build", "deps", "examples", "incremental", "smithers", "smithers-workflow"];
        ensure!(!taken.contains(&name), "Cargo or Smithers uses the name {name:?}; choose another");
        let shown = self.dir.display();
        let is_free = fs::read_dir(&dir).map_or(!dir.exists(), |mut files| files.next().is_none());
        ensure!(is_free, "{shown} already exists and is not an empty folder; choose another");

        let manifest = MANIFEST.replace("{{name}}", name).replace("{{library}}", &self.library()?);
        fs::create_dir_all(dir.join("src")).with_context(|| format!("cannot create {shown}"))?;
        let files =
            [("Cargo.toml", &*manifest), ("src/main.rs", MAIN), (".gitignore", "/target\n")];
        for (file, text) in files {
            fs::write(dir.join(file), text)
                .with_context(|| format!("cannot write {shown}/{file}"))?;
        }
        console.say(&format!(
            "Created {shown}. In that folder:\n  \
             cargo test             runs the workflow with a scripted agent, at no cost\n  \
             cargo run -- --help    lists its flags"
        ))
    }

    /// The dependency's value. A JSON string is a TOML string too.
    fn library(&self) -> Result<String> {
        if let Some(path) = &self.path {
            let is_checkout = path.join("Cargo.toml").is_file();
            ensure!(is_checkout, "{} has no Cargo.toml; give a Smithers checkout", path.display());
            return Ok(format!("{{ path = {} }}", serde_json::to_string(&path.canonicalize()?)?));
        }
        Ok(match &self.git {
            Some(url) => format!("{{ git = {} }}", json!(url)),
            None => json!(env!("CARGO_PKG_VERSION")).to_string(),
        })
    }
}
