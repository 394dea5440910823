//! Results, typed answers, repairs and conversations.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smithers_agents::agent::{Conversation, Entry};
use smithers_agents::*;
use smithers_core::*;

use super::{Trial, cause};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Verdict {
    approved: bool,
}

#[tokio::test]
async fn a_step_gives_its_result_and_keeps_its_task_and_transcript() {
    let (trial, heard) = (Trial::new().await, create_signal(Vec::new()));
    let script =
        ScriptedAgent::new([Turn::reply("Done.").write("a", "x").tokens(3, 4).cost(0.5).repeat()]);
    let workflow = workflow! {
        let result = <Claude
            model="opus"
            allowed_tools={[]}
            on_progress={|text| heard.update(|all| all.push(text))}
            on_tool_call={|call| heard.update(|all| all.push(call.name))}
        >"Work."</Claude>;
        assert_eq!((&*result.output, &*result.data, &*result.agent), ("Done.", "Done.", "claude"));
        assert_eq!((result.tokens(), result.cost_usd(), result.turns), (7, Some(0.5), 1));
        <Codex name="second" read_only>"More."</Codex>
    };
    trial.scripted(&script).run(workflow).await.unwrap();
    assert_eq!(heard.get(), ["Write", "Done."]);
    assert_eq!(
        (trial.sandbox.read("project/a").unwrap(), trial.notices("script")),
        ("x".into(), 1)
    );
    let tasks = trial.db.tasks().list().await.unwrap();
    let names = tasks.iter().map(|it| (&*it.component_type, it.component_name.as_deref().unwrap()));
    assert_eq!(Vec::from_iter(names), [("claude", "opus"), ("codex", "second")]);
    assert_eq!(trial.transcript(0).await[0], Entry::Prompt { text: "Work.".into() });
    let requests = script.requests();
    assert_eq!((&requests[0].settings.allowed_tools, &requests[0].schema), (&Some(vec![]), &None));
    assert_ne!(requests[0].conversation.id(), requests[1].conversation.id());
}

#[tokio::test]
async fn fenced_json_is_accepted_a_missing_field_repaired_and_nonsense_an_error() {
    let script = ScriptedAgent::new([
        Turn::reply("So:\n```json\n{\"approved\": true}\n```"),
        Turn::reply("{}").cost(0.25),
        Turn::data(Verdict { approved: false }).cost(0.25),
        Turn::reply("Looks fine!").repeat(),
    ]);
    let ended = script.play(workflow! {
        let fenced = <Claude<Verdict>>"One."</Claude>;
        let repaired = <Claude<Verdict>>"Two."</Claude>;
        assert_eq!(
            (fenced.data.approved, repaired.data.approved, repaired.cost_usd()),
            (true, false, Some(0.5))
        );
        <Claude<Verdict>>"Three."</Claude>
    });
    assert_eq!(cause(ended.await).kind, AgentFailureKind::InvalidAnswer);
    let requests = script.requests();
    assert_eq!(requests.len(), 6);
    assert!(requests[2].prompt.contains("approved") && requests[2].schema.is_some());
    assert!(matches!(&requests[2].conversation, Conversation::Continue { id, .. }
            if Some(&**id) == requests[1].conversation.id()));
}

#[tokio::test]
async fn validate_sends_its_error_back_but_a_panic_fails_the_step() {
    let script = ScriptedAgent::new([Turn::data(3), Turn::data(4), Turn::reply("x")]);
    let ended = script.play(workflow! {
        let even = <Claude<u8> validate={|n| { anyhow::ensure!(n % 2 == 0, "{n} is odd"); Ok(()) }}>
            "Pick."
        </Claude>;
        assert_eq!(even.data, 4);
        <Claude validate={|text| assert_eq!(text, "y")}>"Say y."</Claude>
    });
    assert_eq!(*ended.await.unwrap_err().failure().unwrap().kind(), FailureKind::Panic);
    assert!(script.prompts().len() == 3 && script.prompts()[1].contains("3 is odd"));
}

#[tokio::test]
async fn steps_take_turns_in_a_named_conversation_and_each_mount_has_its_own() {
    #[component]
    fn Pair() -> Workflow {
        let chat = create_conversation("chat");
        workflow! {
            <Parallel>
                <Claude conversation={chat}>"One."</Claude>
                <Claude conversation={chat}>"Two."</Claude>
            </Parallel>
        }
    }
    let trial = Trial::new().await;
    let script = ScriptedAgent::new([Turn::reply("Ok.").delay(Duration::from_millis(20)).repeat()]);
    trial.scripted(&script).run(workflow! { <Pair /> <Pair /> }).await.unwrap();
    let requests = script.requests();
    let ids: Vec<_> = requests.iter().map(|request| request.conversation.id().unwrap()).collect();
    assert!(ids[0] == ids[1] && ids[1] != ids[2] && ids[2] == ids[3]);
    assert_eq!(script.prompts(), ["One.", "Two.", "One.", "Two."]);
    assert_eq!(most_at_once(&trial), 1);
}

fn most_at_once(trial: &Trial) -> i32 {
    let mut running = 0;
    let mut count = |event: &Event| {
        running += i32::from(matches!(event, Event::StepStarted { .. }));
        running -= i32::from(matches!(event, Event::StepEnded { .. }));
        running
    };
    trial.events.lock().iter().map(&mut count).max().unwrap()
}

#[tokio::test]
async fn a_run_that_provides_nothing_runs_four_agents_at_once() {
    let script = ScriptedAgent::new([Turn::reply("Ok.").delay(Duration::from_millis(20)).repeat()]);
    let workflow = |script: ScriptedAgent| {
        workflow! {
            <Parallel> for n in 0..9 { <Ask agent={script}>"Job {n}."</Ask> } </Parallel>
        }
    };
    let trial = Trial::new().await;
    let events = trial.events.clone();
    let runner = Runner::new().observe(move |event| events.lock().push(event.clone()));
    runner.run(workflow(script.clone())).await.unwrap();
    assert_eq!(most_at_once(&trial), 4);

    let trial = Trial::new().await;
    trial.with(Agents::new().max_agents(2)).run(workflow(script.clone())).await.unwrap();
    assert_eq!(most_at_once(&trial), 2);
    let error = Agents::new().max_agents(0).runner().run(workflow(script)).await.unwrap_err();
    assert!(error.to_string().contains("limit on agents is 0"));
}

#[tokio::test]
async fn denials_and_the_billed_account_are_announced_and_the_key_is_not() {
    let trial = Trial::new().await;
    let denial = r#"{"tool_name":"Bash","tool_input":{}}"#;
    let env = trial.fake_claude(&format!(
        r#"say "$ANTHROPIC_API_KEY"
        printf '{{"type":"result","subtype":"success","is_error":false,"result":"ok",'
        echo '"permission_denials":[{denial},{denial}]}}'"#
    ));
    let env = env.set("ANTHROPIC_API_KEY", "sk-very-secret");
    let workflow = workflow! {
        for n in 0..2 {
            let result = <Claude env={env}>"Job {n}."</Claude>;
            assert_eq!(result.denied[0].tool, "Bash");
        }
    };
    trial.runner().run(workflow).await.unwrap();
    assert_eq!(
        (trial.notices("`allowed_tools`"), trial.notices("unset ANTHROPIC_API_KEY")),
        (2, 1)
    );
    assert_eq!(trial.transcript(0).await[1], Entry::Text { text: "[redacted]".into() });
    assert!(!format!("{:?}", trial.events.lock()).contains("very-secret"));
}

#[tokio::test]
async fn the_last_of_two_results_is_delivered_once_and_a_huge_message_is_abridged() {
    let (trial, heard) = (Trial::new().await, create_signal(Vec::new()));
    let env = trial.fake_claude(
        r#"result first; say "$(yes 語 | head -n 700000 | tr -d '\n')"; result second"#,
    );
    let workflow = workflow! {
        <Claude env={env} on_finished={|result| heard.update(|all| all.push(result.output))}>
            "Work."
        </Claude>
    };
    trial.runner().run(workflow).await.unwrap();
    assert_eq!(heard.get(), ["second"]);
    let entries = trial.transcript(0).await;
    assert!(
        matches!(&entries[1], Entry::Text { text } if text.ends_with("語\n[1051425 bytes omitted]"))
    );
}
