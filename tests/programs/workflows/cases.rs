//! Small workflows whose commands the tests write.

use smithers::prelude::*;

/// One of several small workflows.
#[smithers::main]
fn cases(
    #[arg(index = 1)] case: String,
    #[arg(long, default_value = "plain")] label: String,
) -> Workflow {
    let phase = create_persisted("phase", label);
    workflow! {
        match case.as_str() {
            "steps" => {
                <Command name="first" run="echo first >>log" />
                <Command name="middle" run="sh middle.sh" />
                <Command name="last" run={format!("echo last {} >>log", phase.get())} />
            }
            "worktree" => {
                <Worktree branch="work">
                    <Command name="first" run="echo 1 >one" />
                    <Command name="middle" run="sh middle.sh" />
                    <Merge />
                </Worktree>
            }
            "timed" => {
                <Orchestration global_timeout={Duration::from_secs(4)}>
                    <Command run="sh middle.sh" />
                </Orchestration>
            }
            "once" => {
                <Command name="deploy" run="sh middle.sh" once />
                <Command name="last" run="echo last >>log" />
            }
            "sites" => {
                for site in ["a", "b"] {
                    if site == "b" {
                        <Command run="echo first >>log" />
                    }
                    <Try><Command run="sh middle.sh" once /></Try>
                }
            }
            "bound" => {
                let _plan = <Command run="echo plan >>log" />;
                let (_lint, _tests) = <Parallel max_concurrency=1>
                    <Command run="echo lint >>log" />
                    <Command run="echo test >>log" />
                </Parallel>;
            }
            "agent" => {
                <Claude>"Work."</Claude>
                <Command name="last" run="echo last >>log" />
            }
            "reader" => {
                <Claude allowed_tools={["Read"]}>"Write a file."</Claude>
            }
            "chatter" => {
                <Command run="sh middle.sh" />
                <Ralph max_iterations=300 allow_limit>
                    <Task run={async || {
                        println!("{}", "out ".repeat(100));
                        eprintln!("{}", "err ".repeat(100));
                    }} />
                </Ralph>
                <Command run="echo last >>log" />
            }
            "flood" => {
                <Task run={async || (0..30_000).for_each(|n| println!("{n:>999}"))} />
                <Command run="echo last >>log" />
            }
            "large" => {
                for n in 0..20 {
                    <Command run={format!("echo {n} >>log; yes {n} | head -c 100000")} />
                }
            }
            "fan-out" => {
                <Parallel>
                    for n in 0..200 {
                        <Command run={format!("sh middle.sh {n}")} />
                    }
                </Parallel>
            }
            "blocked" => {
                <Task run={async || {
                    std::fs::write("log", "blocked\n")?;
                    std::thread::sleep(Duration::from_secs(600));
                    Ok(())
                }} />
            }
            "ask" => {
                <Approval name="ship">"Ship \u{1b}]0;title\u{7}it?"</Approval>
                let count = <Human<u32>>"How many?"</Human>;
                <Command run={format!("echo {count} >>log")} />
            }
            "wide" => {
                <Ralph max_iterations=3>
                    <Parallel keep_going>
                        for n in 0..500 {
                            <Sleep duration={Duration::from_millis(n * 20)} />
                            <Claude name="review">"Review part {n}."</Claude>
                        }
                        <Approval>"Go on with the release?"</Approval>
                    </Parallel>
                </Ralph>
            }
            "phases" => {
                <Command run="echo first >>log" />
                <Phase name={std::env::var("PHASE").unwrap_or("ship".into())}>
                    <Command run="echo pack >>log" />
                    <Command run="sh middle.sh" once />
                </Phase>
            }
            "plan" => <Plan />,
            "sleep" => <Sleep duration={Duration::from_secs(7200)} />,
            "withhold" => {
                <Withhold />
                <Approval>"Go on?"</Approval>
                <Command run="sh middle.sh" />
            }
            _ => {
                <Fail reason="there is no such case" />
            }
        }
    }
}

#[component]
fn Withhold() -> Workflow {
    withhold_variable("ACME_API_KEY");
    workflow! { println!("withheld"); }
}

/// Does each line of the file `plan` that no execution has done.
#[component]
fn Plan() -> Workflow {
    let done = create_remembered("done", Vec::<String>::new());
    workflow! {
        let plan = std::fs::read_to_string("plan")?;
        for unit in plan.lines() {
            if !done.with(|done| done.iter().any(|it| it == unit)) {
                <Command run={format!("echo {unit} >>log; test ! -e fail-{unit}")} />
                done.update(|done| done.push(unit.to_owned()));
            }
        }
    }
}
