//! Claude implements, three Codex reviewers judge in parallel, and their findings feed the next round.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smithers::prelude::*;

const CONCERNS: [&str; 3] = ["correctness", "security", "simplicity"];

/// A reviewer's judgement of the work.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Verdict {
    /// What must change before the work can be merged. Empty if nothing must.
    findings: Vec<String>,
}

/// Implement a task, and revise the work until the check passes and no reviewer objects.
#[smithers::main]
fn review_loop(
    /// What to build.
    task: String,
    /// A command that must pass before the work is reviewed.
    #[arg(long, default_value = "cargo test")]
    check: String,
) -> Workflow {
    let findings = create_persisted("findings", Vec::<String>::new());
    let author = create_conversation("author");
    workflow! {
        <Ralph max_iterations=5>
            <Claude name="implement" conversation={author} allowed_tools={["Read", "Edit", "Write", "Bash"]}>
                "Implement this, and leave it uncommitted: {task}"
                for finding in findings.get() {
                    "\n\nStill to fix. {finding}"
                }
            </Claude>
            let tests = <Command run={check} allow_failure />;
            if !tests.success() {
                findings.set(vec![format!("`{check}` fails:\n{}", tests.tail(100))]);
                <Continue />
            }
            let reviews = <Parallel>
                for concern in CONCERNS {
                    <Review concern={concern} task={task} />
                }
            </Parallel>;
            findings.set(reviews.concat());
            if findings.with(Vec::is_empty) {
                <Break />
            }
        </Ralph>
    }
}

#[component]
fn Review(concern: String, task: String) -> Workflow<Vec<String>> {
    workflow! {
        let verdict = <Codex<Verdict> name={concern} read_only>
            "Review the uncommitted changes for {concern} alone. The task was: {task}"
        </Codex>;
        {verdict.data.findings.iter().map(|finding| format!("{concern}: {finding}")).collect::<Vec<_>>()}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(findings: &[&str]) -> Turn {
        Turn::data(Verdict { findings: findings.iter().map(ToString::to_string).collect() })
    }

    fn authors_prompts(script: &ScriptedAgent) -> Vec<String> {
        script.prompts().into_iter().filter(|prompt| prompt.starts_with("Implement")).collect()
    }

    #[tokio::test]
    async fn a_failed_check_and_then_the_findings_feed_the_next_rounds() -> anyhow::Result<()> {
        let project = tempfile::tempdir()?;
        let script = ScriptedAgent::new([
            Turn::reply("Done.").for_step("implement"),
            Turn::reply("Done now.").for_step("implement").write("login.rs", "").repeat(),
            finds(&["The password is logged."]).for_step("security"),
            finds(&[]).repeat(),
        ]);
        let runner = Agents::new().scripted(script.clone()).dir(project.path()).runner();
        let outcome = runner.run(review_loop("a login form".into(), "ls login.rs".into())).await?;

        let prompts = authors_prompts(&script);
        assert_eq!(prompts[0], "Implement this, and leave it uncommitted: a login form");
        assert!(prompts[1].contains("`ls login.rs` fails"));
        assert!(prompts[2].ends_with("\n\nStill to fix. security: The password is logged."));
        assert_eq!((outcome.iterations, outcome.spend.calls), (3, 3 + 2 * 3));
        Ok(())
    }

    #[tokio::test]
    async fn a_reviewer_who_is_never_satisfied_exhausts_the_loop() {
        let script = ScriptedAgent::new([
            Turn::reply("Done.").for_step("implement").repeat(),
            finds(&["Not yet."]).repeat(),
        ]);
        let error = script.play(review_loop("anything".into(), "true".into())).await.unwrap_err();
        assert_eq!((error.status(), authors_prompts(&script).len()), (Status::Exhausted, 5));
    }
}
