//! Agents, commands and parallel work, each of which appends its name to `calls`.

use smithers::prelude::*;

#[smithers::main]
fn crashes() -> Workflow {
    let results = create_persisted("results", Vec::<String>::new());
    workflow! {
        <Ralph max_iterations=2 allow_limit>
            let round = use_ralph().iteration();
            <Parallel>
                for item in 0..3 {
                    <Claude on_finished={|reply| results.update(|all| all.push(reply.output))}>
                        "agent-{round}-{item}"
                    </Claude>
                    let built = <Command run={format!("work build-{round}-{item}")} />;
                    results.update(|all| all.push(built.tail(1)));
                }
            </Parallel>
            let checked = <Command run={format!("work check-{round}")} />;
            results.update(|all| all.push(checked.tail(1)));
        </Ralph>
    }
}
