//! Conversations with a stand-in, which may misbehave.

use std::time::Duration;

use serde_json::json;
use smithers_agents::agent::{Conversation, Entry, Event, FailureKind, Tally, credentials};
use smithers_agents::process::Supervision;
use smithers_agents::{AcpAgent, Agent, Secrets};
use smithers_testkit::is_running;

use super::{PRELUDE, StandIn, ask, print};
use crate::{assert_fails, eventually, strings};

fn continued() -> Conversation {
    Conversation::Continue { id: "s1".into(), tally: Tally::default() }
}

#[tokio::test]
async fn the_answer_is_what_follows_the_last_tool_call() {
    let script = r#"begin
        say 'I will look.'
        update '{"sessionUpdate":"tool_call","toolCallId":"a","kind":"read","status":"pending"}'
        update '{"sessionUpdate":"tool_call_update","toolCallId":"a","status":"completed",
                 "rawInput":{"path":"f"},"content":[{"content":{"text":"text of f"}}]}' | tr -d '\n'
        echo; say 'Cut '
        update '{"sessionUpdate":"agent_message_chunk","content":{"text":"It "},"_meta":{"reset":true}}'
        say 'is fine.'
        update '{"sessionUpdate":"usage_update","cost":{"amount":0.5,"currency":"USD"}}'
        end end_turn ',"usage":{"inputTokens":40,"cachedReadTokens":30,"outputTokens":5,"totalTokens":45}'
        get"#;
    let (outcome, events) = StandIn::new().play(script).await;
    assert_eq!(outcome.result.unwrap().output, "It is fine.");
    let usage = outcome.spend.usage;
    assert_eq!((usage.input_tokens, usage.cache_read_tokens, usage.output_tokens), (10, 30, 5));
    assert_eq!(usage.cost_usd, Some(0.5));

    let mut told: Vec<Event> = vec![Event::Conversation("s1".into())];
    let entries = [
        Entry::Text { text: "I will look.".into() },
        Entry::ToolCall { id: "a".into(), name: "Read".into(), input: json!({"path": "f"}) },
        Entry::ToolResult { id: "a".into(), text: "text of f".into(), is_error: false },
        Entry::Text { text: "It is fine.".into() },
    ];
    told.extend(entries.map(Event::Entry));
    assert_eq!(
        Vec::from_iter(events.into_iter().filter(|it| !matches!(it, Event::Usage(_)))),
        told
    );
}

#[tokio::test]
async fn a_prompt_never_begins_like_a_command_and_carries_instructions_and_the_schema() {
    let mut agent = StandIn::new();
    let sent = async |agent: &StandIn| {
        agent.play("begin; say ok; end").await.0.result.unwrap();
        agent.received()[2]["params"]["prompt"][0]["text"].as_str().unwrap().to_owned()
    };
    assert_eq!(sent(&agent).await, "Work.");
    for prompt in ["/init", " \n/init", "$init", "!ls"] {
        agent.request.prompt = prompt.into();
        assert_eq!(sent(&agent).await, format!("Your task:\n\n{prompt}"));
    }
    agent.request.settings.system_prompt = Some("RULES".into());
    agent.request.schema = Some(json!({"type": "object"}));
    let text = sent(&agent).await;
    assert!(text.starts_with("<instructions>\nRULES") && text.ends_with(r#"{"type":"object"}"#));
}

#[tokio::test]
async fn a_continued_conversation_is_loaded_and_its_replay_is_not_the_answer() {
    let mut agent = StandIn::new();
    agent.request.conversation = continued();
    let (outcome, _) = agent.play("hello; say old; answer null; prompt; say new; end").await;
    assert_eq!(outcome.result.unwrap().output, "new");
    assert_eq!(agent.received()[1]["method"], "session/load");

    for script in
        [r#"hello; fail '{"code":-32603,"message":"oops"}'"#, r#"answer '{"protocolVersion":1}'"#]
    {
        let (outcome, _) = agent.play(script).await;
        assert_fails(&outcome, FailureKind::ConversationNotFound, "new conversation");
    }
    let (outcome, _) = agent.play(r#"hello; fail '{"code":-32000,"message":"who"}'"#).await;
    assert_fails(&outcome, FailureKind::Login, "Log in");
    assert_eq!(outcome.continuation(), Some(continued()));
}

#[tokio::test]
async fn a_turn_that_does_not_end_well_is_never_a_reply() {
    use FailureKind::*;
    let error = |code: i64, message: &str| {
        format!(
            "begin; say partial\n{}",
            print(&json!({"id": 2, "error": {"code": code, "message": message}}))
        )
    };
    let cases = [
        ("begin; say partial; end cancelled".into(), Transient, "cancelled"),
        ("begin; say no; end refusal".into(), Refused, "refused"),
        ("begin; say partial; end max_tokens".into(), Other, "cut off"),
        ("begin; end max_tokens".into(), PromptTooLong, "context"),
        ("begin; say partial; end max_turn_requests".into(), MaxTurns, "smaller task"),
        ("begin; say partial; end surprise".into(), Other, "`surprise`"),
        ("begin; end; prompt; end".into(), Other, "without a message"),
        ("begin; say partial".into(), Other, "without giving a result"),
        ("begin; say partial; kill -KILL $$".into(), Transient, "signal 9"),
        ("echo 'no such flag' >&2; exit 2".into(), Settings, "no such flag"),
        (r#"answer '{"protocolVersion":2}'"#.into(), Settings, "version 2"),
        ("hello; answer '{}'".into(), Other, "no id"),
        (r#"begin; echo '{"id":null,"error":{}}'; get"#.into(), Other, "no reason"),
        (error(401, "who are you"), Login, "Log in"),
        (error(400, "API key not valid"), Login, "Log in"),
        (error(400, "Your credit balance is too low"), Billing, "credit"),
        (error(429, "You have exhausted your daily quota"), UsageLimit, "quota"),
        (error(429, "slow down"), Transient, "slow down"),
        (error(503, "authentication service is down"), Transient, "down"),
        (error(-32603, "fetch failed"), Transient, "fetch failed"),
        (error(-32603, "prompt is too long"), PromptTooLong, "Shorten"),
        (error(-32603, "something else"), Other, "something else"),
    ];
    let agent = StandIn::new();
    for (script, kind, words) in cases {
        assert_fails(&agent.play(&script).await.0, kind, words);
    }
}

#[tokio::test]
async fn a_turn_that_ends_in_silence_or_on_a_denial_is_told_to_go_on_but_not_for_ever() {
    let agent = StandIn::new();
    let denied = ask(json!({"toolCallId": "a", "kind": "execute"}));
    let script = format!("begin; end; prompt; {denied} end cancelled; prompt; say Done.; end");
    let reply = agent.play(&script).await.0.result.unwrap();
    assert_eq!((&*reply.output, reply.turns, reply.denied.len()), ("Done.", 3, 1));

    let (outcome, _) =
        agent.play(&format!("begin; while true; do {denied} end; prompt; done")).await;
    assert_fails(&outcome, FailureKind::Other, "add \"Bash\"");
    let prompts = agent.received().into_iter().filter(|it| it["method"] == "session/prompt");
    assert_eq!(prompts.count(), 11);
}

#[tokio::test]
async fn a_reply_stands_however_the_agent_then_ends_and_nothing_survives_it() {
    let agent = StandIn::new();
    for ending in ["exit 3", "kill -KILL $$", "say more; end refusal", "wait"] {
        let script = format!("sleep 600 & echo $! >pid; begin; say Done.; end; {ending}");
        assert_eq!(agent.play(&script).await.0.result.unwrap().output, "Done.", "{ending}");
        assert!(!is_running(&agent.sandbox.read("project/pid").unwrap()));
    }
}

#[tokio::test]
async fn an_answer_that_follows_a_killed_tool_is_not_a_reply() {
    let agent = StandIn::new();
    let script = r#"begin
        killed() {
            update '{"sessionUpdate":"tool_call_update","toolCallId":"a","status":"completed"}'
            say Done.; end; exit
        }
        trap killed TERM
        update '{"sessionUpdate":"tool_call","toolCallId":"a","status":"in_progress"}'
        touch started; while true; do sleep 1 & wait; done"#;
    agent.sandbox.fake("acme", &format!("{PRELUDE}{script}"));
    let acme = AcpAgent::new("acme", ["acme"]);
    let supervision = Supervision::default();
    let mut events = Vec::new();
    let stop = async {
        eventually("the tool starts", || agent.sandbox.read("project/started").is_some()).await;
        supervision.stop.request();
    };
    let (outcome, ()) = tokio::join!(acme.run(&agent.request, &supervision, &mut events), stop);
    assert_fails(&outcome, FailureKind::Stopped, "stopped");
    assert_eq!(outcome.continuation(), Some(continued()));
    assert!(events.iter().any(|event| matches!(event, Event::Entry(Entry::ToolResult { .. }))));
}

#[tokio::test]
async fn an_agent_that_does_not_read_or_never_finishes_its_calls_is_ended() {
    let mut agent = StandIn::new();
    let flood = r#"begin; n=0; while n=$((n + 1)); do
        update "{\"sessionUpdate\":\"tool_call\",\"toolCallId\":\"$n\"}"; done"#;
    assert_fails(&agent.play(flood).await.0, FailureKind::Other, "1000 tool calls");

    agent.request.prompt = "word ".repeat(100_000);
    agent.request.settings.idle_timeout = Duration::from_secs(1);
    let deaf = r#"hello; answer '{"sessionId":"s1"}'
        yes '{"id":1,"method":"fs/read_text_file"}' | head -n 3000; sleep 600"#;
    assert_fails(&agent.play(deaf).await.0, FailureKind::Idle, "`idle_timeout`");
}

#[tokio::test]
async fn nothing_that_an_agent_prints_makes_the_client_panic_or_lose_the_answer() {
    let mut random = fastrand::Rng::with_seed(1);
    let odd = [
        json!(null),
        json!(-1),
        json!(u64::MAX),
        json!("語"),
        json!([[], {"path": 1}, {"path": "\0"}]),
        json!({"text": {}, "amount": 1e308, "currency": "USD"}),
    ];
    let kinds = ["tool_call", "tool_call_update", "agent_message_chunk", "usage_update", "new"];
    let fields =
        ["toolCallId", "kind", "title", "status", "content", "locations", "rawInput", "cost"];
    let mut noise =
        String::from("not JSON\n[]\n7\n\"\\ud83d\"\n{\"id\":99,\"result\":1}\n{\"id\":{}}\n");
    noise.push_str(&"[".repeat(10_000));
    for number in 0..500 {
        let mut update = json!({"sessionUpdate": random.choice(kinds)});
        for field in fields {
            update[field] = random.choice(&odd).unwrap().clone();
        }
        let params = json!({"sessionId": "s1", "update": update, "toolCall": update, "options": update["content"]});
        let mut message = json!({"method": "session/update", "params": params});
        if number % 10 == 0 {
            message["method"] = random.choice(["session/request_permission", "x"]).into();
            message["id"] = random.choice(&odd).unwrap().clone();
        }
        noise.push_str(&format!("\n{message}"));
    }
    let agent = StandIn::new();
    agent.sandbox.write("noise", &noise);
    let script = r"begin; cat ../noise; printf '\n\377\n'; say Done.; end; cat >/dev/null";
    assert_eq!(agent.play(script).await.0.result.unwrap().output, "Done.");
}

#[tokio::test]
async fn a_key_is_withheld_from_commands_and_redacted_even_across_chunks() {
    let secrets = Secrets::from_env();
    let withheld: Vec<&str> = secrets.withheld_variables().collect();
    for variable in ["GEMINI_API_KEY", "OPENCODE_API_KEY", "COPILOT_GITHUB_TOKEN", "ACME_LOGIN"] {
        assert!(withheld.contains(&variable), "{variable}");
    }
    assert!(!withheld.contains(&"GH_TOKEN") && !withheld.contains(&"GITHUB_TOKEN"));

    let acme = AcpAgent::new("acme", ["acme"]).credentials(credentials!["ACME_LOGIN"]);
    let mut agent = StandIn::new();
    agent.request.settings.env = agent.request.settings.env.set("ACME_LOGIN", "k3y-0123456789");
    let (outcome, events) = agent.play_as(&acme, "begin; say k3y-01; say 23456789; end").await;
    assert_eq!(outcome.result.unwrap().output, "[redacted]");
    assert!(!format!("{events:?}").contains("k3y"));
}

#[tokio::test]
async fn model_effort_and_args_reach_the_agent_or_fail_before_the_prompt() {
    let mut agent = StandIn::new();
    agent.request.settings.model = Some("large".into());
    agent.request.settings.effort = Some("high".into());
    agent.request.settings.args = strings(&["two words"]);
    let options =
        r#""configOptions":[{"id":"e","category":"thought_level"},{"id":"m","category":"model"}]"#;
    let open = format!(r#"hello; answer '{{"sessionId":"s1",{options}}}'"#);
    let script = format!(r#"{open}; answer '{{{options}}}'; answer '{{}}'; prompt; say "$2"; end"#);
    let (outcome, _) = agent.play_as(&AcpAgent::new("acme", "acme --acp"), &script).await;
    assert_eq!(outcome.result.unwrap().output, "two words");
    let received = agent.received();
    assert_eq!(
        received[2]["params"],
        json!({"sessionId": "s1", "configId": "m", "value": "large"})
    );
    assert_eq!(received[3]["params"]["value"], "high");

    let (outcome, _) = agent.play(&format!(r#"{open}; fail '{{"message":"no such"}}'; get"#)).await;
    assert_fails(&outcome, FailureKind::Settings, "`model`: no such");
    assert_fails(&agent.play("begin").await.0, FailureKind::Settings, "cannot honour `model`");
    assert_eq!(agent.received().len(), 2);
}

#[tokio::test]
async fn a_missing_cli_says_what_to_install() {
    let mut agent = StandIn::new();
    agent.request.settings.env = agent.request.settings.env.set("PATH", "nowhere");
    for (vendor, package) in [
        (AcpAgent::gemini(), "@google/gemini-cli"),
        (AcpAgent::opencode(), "opencode-ai"),
        (AcpAgent::copilot(), "@github/copilot"),
    ] {
        assert_fails(&agent.play_as(&vendor, "").await.0, FailureKind::NotInstalled, package);
    }
    let line = AcpAgent::new("acme", "no-such-agent --acp");
    assert_fails(&agent.play_as(&line, "").await.0, FailureKind::NotInstalled, "no-such-agent");
    let empty = AcpAgent::new("acme", Vec::<String>::new());
    assert_fails(&agent.play_as(&empty, "").await.0, FailureKind::Settings, "is empty");
}
