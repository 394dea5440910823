//! Runs the `fix` workflow on a small broken project in a temporary folder.
//!
//! The commands and the database are real. The agent is scripted, so it needs no key and no
//! network: its first edit is wrong, and its second is right.

#[path = "workflows/fix/main.rs"]
mod fix;

use std::process::{Command, ExitCode};
use std::{env, fs};

const PROJECT: [(&str, &str); 3] =
    [("calc.sh", "add() { echo $(($1 - $2)); }\n"), ("test.sh", TEST), ("agent.json", SCRIPT)];

const TEST: &str = r#". ./calc.sh
sum=$(add 2 3)
[ "$sum" = 5 ] || { echo "add 2 3 gave $sum, not 5"; exit 1; }
"#;

const SCRIPT: &str = r#"[
  { "reply": "It subtracted, so I changed the operator.", "delay_ms": 700,
    "edit": [{ "path": "calc.sh", "old": "$1 - $2", "new": "$1 * $2" }] },
  { "reply": "That multiplied. Now it adds.", "delay_ms": 700,
    "edit": [{ "path": "calc.sh", "old": "$1 * $2", "new": "$1 + $2" }] }
]"#;

/// Set in the copy of this program that is the workflow.
const IN_PROJECT: &str = "SMITHERS_QUICKSTART";

fn main() -> anyhow::Result<ExitCode> {
    if env::var_os(IN_PROJECT).is_some() {
        return Ok(fix::main());
    }
    let project = tempfile::tempdir()?;
    for (name, text) in PROJECT {
        fs::write(project.path().join(name), text)?;
    }
    let calc = || fs::read_to_string(project.path().join("calc.sh"));
    println!("calc.sh before: {}", calc()?);

    let status = Command::new(env::current_exe()?)
        .args(["--check", "sh test.sh", "--agent-script", "agent.json", "--db", "smithers.db"])
        .env(IN_PROJECT, "1")
        .current_dir(&project)
        .status()?;

    print!("\ncalc.sh after: {}", calc()?);
    project.close()?;
    println!("The temporary project and its database have been removed.");
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
