//! Workflows that land what shell scripts beside the project write.

use smithers::prelude::*;

/// Runs a script of the test's, which stands for an agent.
#[component]
fn Script(words: String) -> Workflow {
    workflow! { <Command run={format!("sh \"$SCRIPTS\"/{words}")} /> }
}

#[component]
fn Ticket(id: u32) -> Workflow {
    let check = format!("sh check.sh && sh \"$SCRIPTS\"/during-check {id}");
    workflow! {
        <Worktree branch={format!("t{id}")}>
            <Script words={format!("agent {id}")} />
            <Ralph max_iterations=4>
                let merged = <Try only={needs_repair}>
                    <Merge check={check} message={format!("Ticket {id}")} keep_commits={id.is_multiple_of(3)} />
                </Try>;
                match &merged {
                    Ok(_) => <Break />,
                    Err(failure) if failure.cause::<Conflict>().is_some() => <Script words={format!("resolve {id}")} />,
                    Err(_) => <Script words={format!("mend {id}")} />,
                }
            </Ralph>
        </Worktree>
    }
}

#[component]
fn Propose(title: String, ready: bool) -> Workflow {
    let token = std::env::var("GH_TOKEN").unwrap_or_default();
    workflow! {
        <Script words="plan" />
        <Worktree branch="feature/x">
            <Script words="agent" />
            let opened = <PullRequest title={title} check="sh \"$SCRIPTS\"/check" ready={ready}>
                "The body, with {token}."
            </PullRequest>;
            println!("{:?}", opened.clone().map(|opened| (opened.number, opened.url)));
        </Worktree>
    }
}

/// Several merges land on one branch, for which there is then one pull request.
#[component]
fn Epic() -> Workflow {
    workflow! {
        <Worktree branch="epic">
            for part in ["one", "two"] {
                <Worktree branch={part}><Command run={format!("touch {part}")} /><Merge /></Worktree>
            }
            <PullRequest title="Epic" />
        </Worktree>
    }
}

mod own {
    use smithers::prelude::*;

    /// A component of the user's that has the name of the built-in one.
    #[component]
    fn PullRequest() -> Workflow {
        workflow! { println!("own"); }
    }

    pub fn workflow() -> Workflow {
        workflow! { <PullRequest /> }
    }
}

/// One of several small workflows.
#[smithers::main]
fn landing(
    #[arg(index = 1)] case: String,
    #[arg(long, default_value_t = 1)] tickets: u32,
    #[arg(long, default_value = "Add x")] title: String,
    #[arg(long)] ready: bool,
) -> Workflow {
    workflow! {
        match case.as_str() {
            "tickets" => <Parallel max_concurrency=4>for id in 0..tickets { <Ticket id={id} /> }</Parallel>,
            "merge" => <Worktree branch="w"><Script words="agent" /><Merge /></Worktree>,
            "pull-request" => <Propose title={title} ready={ready} />,
            "epic" => <Epic />,
            "guarded" => {
                <Task run={async || PullRequest::check_access().await} />
                <Script words="plan" />
                <Worktree branch="w"><PullRequest title="Late">{title}</PullRequest></Worktree>
            }
            "own" => { {own::workflow()} }
            _ => <Fail reason="there is no such case" />,
        }
    }
}
