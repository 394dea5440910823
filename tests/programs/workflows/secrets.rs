//! Workflows that give away the value of `DEPLOY_TOKEN` in every way.

use smithers::prelude::*;

#[component]
fn Finding(token: String) -> Workflow {
    let db = use_db();
    let report = NewReport::new("audit", format!("title {token}"))
        .content(format!("content {token}"))
        .data(serde_json::json!({ "found": [token] }));
    workflow! {
        <Task run={async || Ok(db.vcs().add_report(report.clone()).await?)} />
    }
}

fn fail(token: &str) -> anyhow::Result<()> {
    anyhow::bail!("refused {token}")
}

fn panic(token: &str) {
    panic!("choked on {token}")
}

/// One of several small workflows.
#[smithers::main]
fn secrets(#[arg(index = 1)] case: String) -> Workflow {
    let token = std::env::var("DEPLOY_TOKEN").unwrap_or_default();
    workflow! {
        match case.as_str() {
            "task" => <Task run={async || fail(&token)} />,
            "caught" => <Try><Task run={async || fail(&token)} /></Try>,
            "callback" => <Task run={async || {}} on_finished={|()| fail(&token)} />,
            "panic" => <Task run={async || panic(&token)} />,
            "fail" => <Fail reason={format!("gave up on {token}")} />,
            "stop" => <Stop reason={format!("enough of {token}")} />,
            "question" => <Approval timeout={Duration::ZERO}>"Use {token}?"</Approval>,
            "report" => <Finding token={token.clone()} />,
            "command" => <Command run="printenv DEPLOY_TOKEN; exit 1" />,
            "agent" => <Claude>"Work."</Claude>,
            _ => <Fail reason="there is no such case" />,
        }
    }
}
