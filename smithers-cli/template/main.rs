use smithers::prelude::*;

/// Work on the project in this directory until a check passes.
#[smithers::main]
fn fix(
    /// The command that must pass.
    #[arg(long, default_value = "cargo test")]
    check: String,
) -> Workflow {
    // Stored with the run, so a resume goes on from the same failure.
    let failure = create_persisted("failure", None::<String>);
    workflow! {
        <Check command={check} failure={failure} />
        <Ralph max_iterations=5>
            if let Some(output) = failure.get() {
                <Claude allowed_tools={["Read", "Glob", "Grep", "Edit", "Write"]}>
                    "`{check}` fails. Find the cause and fix it.

                     {output}"
                </Claude>
                <Check command={check} failure={failure} />
            }
        </Ralph>
    }
}

#[component]
fn Check(command: String, failure: Signal<Option<String>>) -> Workflow {
    workflow! {
        let result = <Command run={command} allow_failure />;
        failure.set((!result.success()).then(|| result.tail(200)));
    }
}

#[cfg(test)]
mod tests {
    use smithers::tokio;

    use super::*;

    #[component]
    fn FixIn(dir: &std::path::Path) -> Workflow {
        provide_dir(dir);
        fix("test -f fixed".into())
    }

    #[tokio::test]
    async fn it_goes_on_until_the_check_passes_whatever_the_agent_claims() -> anyhow::Result<()> {
        let dir = tempfile::tempdir()?;
        let agent = ScriptedAgent::new([
            Turn::reply("All done!"),
            Turn::reply("Now it is.").write("fixed", ""),
        ]);
        agent.play(workflow! { <FixIn dir={dir.path()} /> }).await?;
        assert_eq!(agent.prompts().len(), 2);
        Ok(())
    }
}
