//! CLIs that misbehave, played by shell scripts.

use std::time::Duration;

use smithers_agents::agent::{Entry, Event, FailureKind, Outcome, Request, Settings};
use smithers_agents::{Agent, ClaudeCode, CodexCli};
use smithers_testkit::{Sandbox, is_running};

use crate::{assert_fails, request_in, run, strings};

pub const PRELUDE: &str = r#"
say() {
  printf '{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"%s"}]}}\n' "$1"
}
result() { printf '{"type":"result","subtype":"success","is_error":false,"result":"%s"}\n' "$1"; }
"#;

fn fake(script: &str) -> (Sandbox, Request) {
    let sandbox = Sandbox::new();
    sandbox.fake("claude", &format!("{PRELUDE}{script}"));
    let request = request_in(&sandbox, sandbox.env(), "Work.");
    (sandbox, request)
}

async fn outcome_of(script: &str) -> Outcome {
    let (_sandbox, request) = fake(script);
    run(&ClaudeCode, &request).await.0
}

#[tokio::test]
async fn a_result_stands_when_the_process_or_a_grandchild_lingers() {
    for ending in ["wait", "exit 0"] {
        let (sandbox, request) = fake(&format!("sleep 600 & echo $! >pid; result done; {ending}"));
        assert_eq!(run(&ClaudeCode, &request).await.0.result.unwrap().output, "done");
        assert!(!is_running(&sandbox.read("project/pid").unwrap()));
    }
}

#[tokio::test]
async fn the_last_result_is_used() {
    // The sleep is longer than the time that a CLI gets to exit after its result.
    let script = "result first; say more; sleep 4; result second";
    assert_eq!(outcome_of(script).await.result.unwrap().output, "second");
    assert_fails(
        &outcome_of("result first; say more").await,
        FailureKind::Other,
        "without giving a result",
    );
}

#[tokio::test]
async fn silence_and_endless_chatter_time_out_and_keep_the_transcript() {
    let limited = async |script: &str, timeout| {
        let (_sandbox, mut request) = fake(script);
        request.settings.idle_timeout = Duration::from_secs(2);
        request.settings.timeout = Duration::from_secs(timeout);
        let (outcome, events) = run(&ClaudeCode, &request).await;
        assert_eq!(events[0], Event::Entry(Entry::Text { text: "hi".into() }));
        outcome
    };
    let (silent, chatty, slow) = tokio::join!(
        limited("say hi; sleep 600", 60),
        limited("while say hi; do sleep 0.1; done", 3),
        limited("for i in 1 2 3 4 5 6 7 8 9 10; do say hi; sleep 0.3; done; result done", 60),
    );
    assert_fails(&silent, FailureKind::Idle, "`idle_timeout`");
    assert_fails(&chatty, FailureKind::Timeout, "`timeout`");
    assert_eq!(slow.result.unwrap().output, "done");
}

#[tokio::test]
async fn a_long_line_passes_and_an_endless_one_hits_the_limit() {
    let long = outcome_of(r#"result "$(head -c 20971520 /dev/zero | tr '\0' x)""#).await;
    assert_eq!(long.result.unwrap().output.len(), 20 << 20);
    assert_fails(&outcome_of("cat /dev/zero").await, FailureKind::Other, "limit of 64 MiB");
}

#[tokio::test]
async fn half_a_surrogate_pair_is_replaced() {
    assert_eq!(outcome_of(r"result '語\ud83d'").await.result.unwrap().output, "語\u{fffd}");
}

#[tokio::test]
async fn a_crash_is_transient_and_other_exits_show_their_cause() {
    assert_fails(&outcome_of("kill -KILL $$").await, FailureKind::Transient, "signal 9");
    assert_fails(&outcome_of("echo oh no >&2; exit 2").await, FailureKind::Other, "code 2: oh no");
    assert!(
        outcome_of("result 'You have hit your usage limit. Not logged in.'").await.result.is_ok()
    );
}

#[tokio::test]
async fn prompts_stay_out_of_the_arguments() {
    let (sandbox, mut request) = fake(r#"echo "$@" >args; cat >stdin; result done"#);
    sandbox.fake(
        "codex",
        r#"test "$1" = mcp && exec echo [];
        echo "$@" >args; cat >stdin; echo '{"type":"turn.completed"}'"#,
    );
    request.prompt = "-PRIVATE ".repeat(100_000);
    request.settings.system_prompt = Some("PRIVATE ".repeat(40_000));
    for agent in [&ClaudeCode as &dyn Agent, &CodexCli] {
        run(agent, &request).await.0.result.unwrap();
        assert!(!sandbox.read("project/args").unwrap().contains("PRIVATE"));
        assert!(sandbox.read("project/stdin").unwrap().contains(&request.prompt));
    }
}

#[tokio::test]
async fn a_key_is_announced_and_never_shown() {
    let (_sandbox, mut request) = fake(r#"result "$ANTHROPIC_API_KEY""#);
    let login = ClaudeCode.account(&request.settings);
    request.settings.env = request.settings.env.set("ANTHROPIC_API_KEY", "sk-very-secret");
    let account = ClaudeCode.account(&request.settings);
    assert!(login.notice.is_none() && login.id != account.id);
    assert!(account.notice.as_ref().unwrap().contains("unset ANTHROPIC_API_KEY"));
    assert!(!format!("{account:?}{request:?}").contains("very-secret"));
    assert_eq!(run(&ClaudeCode, &request).await.0.result.unwrap().output, "[redacted]");
}

#[tokio::test]
async fn a_missing_cli_says_what_to_install() {
    let (sandbox, mut request) = fake("");
    request.settings.env = request.settings.env.set("PATH", sandbox.dir().to_str().unwrap());
    assert_fails(
        &run(&ClaudeCode, &request).await.0,
        FailureKind::NotInstalled,
        "@anthropic-ai/claude-code",
    );
    assert_fails(&run(&CodexCli, &request).await.0, FailureKind::NotInstalled, "@openai/codex");
}

#[test]
fn settings_that_cannot_be_honoured_are_refused() {
    fn with(mut settings: Settings, change: impl FnOnce(&mut Settings)) -> Settings {
        change(&mut settings);
        settings
    }
    let allowing =
        |tools: &[&str]| with(Settings::default(), |it| it.allowed_tools = Some(strings(tools)));
    let cases: [(&dyn Agent, Settings, &str); 9] = [
        (&ClaudeCode, allowing(&["Read, Edit"]), "`Read, Edit` is not a tool"),
        (&ClaudeCode, allowing(&["default"]), "`default` is not a tool"),
        (&ClaudeCode, allowing(&["mcp__db"]), "no `mcp_config`"),
        (
            &ClaudeCode,
            with(allowing(&[]), |it| it.mcp_config = Some("{}".into())),
            "add `mcp__<server>`",
        ),
        (
            &ClaudeCode,
            with(allowing(&["Bash"]), |it| it.disallowed_tools = strings(&["Bsah(rm *)"])),
            "`Bsah`",
        ),
        (
            &ClaudeCode,
            with(allowing(&["Bash(ls *)"]), |it| it.dangerously_skip_permissions = true),
            "cannot be held",
        ),
        (&CodexCli, allowing(&["Read"]), "`allowed_tools`"),
        (&CodexCli, with(Settings::default(), |it| it.max_turns = Some(3)), "`max_turns`"),
        (&CodexCli, with(Settings::default(), |it| it.max_cost_usd = Some(1.0)), "cost budget"),
    ];
    for (agent, settings, words) in cases {
        let mut request = Request::new("Work.");
        request.settings = settings;
        let failure = agent.check(&request).unwrap_err();
        assert!(
            failure.kind == FailureKind::Settings && failure.message.contains(words),
            "{failure:?}"
        );
    }
    assert_eq!(
        CodexCli.check(&Request::new("x".repeat(2 << 20))).unwrap_err().kind,
        FailureKind::PromptTooLong
    );
}
