//! What a program stores and shows of the secrets in its environment.

use std::fs;

use smithers_testkit::Sandbox;

use crate::program::*;

const TOKEN: &str = "ghp_0123456789abcdef";

/// All that the project's database files hold.
fn stored(sandbox: &Sandbox) -> String {
    let database = smithers::db::locate(&sandbox.dir());
    let mut bytes = fs::read(&database).unwrap();
    bytes.extend(fs::read(format!("{}-wal", database.display())).unwrap_or_default());
    String::from_utf8_lossy(&bytes).into_owned()
}

#[test]
fn a_variable_named_like_a_credential_is_neither_stored_nor_shown() {
    for (case, redacted) in [
        ("task", "refused [redacted]"),
        ("caught", "refused [redacted]"),
        ("callback", "refused [redacted]"),
        ("panic", "choked on [redacted]"),
        ("fail", "gave up on [redacted]"),
        ("stop", "enough of [redacted]"),
        ("question", "Use [redacted]?"),
        ("report", "content [redacted]"),
        ("command", "exited with code 1:\n[redacted]"),
        ("agent", "I found [redacted]"),
    ] {
        for flags in [&[][..], &["--json"]] {
            let sandbox = Sandbox::new();
            sandbox.fake("claude", &format!("reply=\"I found $DEPLOY_TOKEN\"\n{CLAUDE_RESULT}"));
            let mut command = program(&sandbox, "test-secrets", &[case]);
            let ran = run(command.args(flags).env("DEPLOY_TOKEN", TOKEN));
            let stored = stored(&sandbox);
            assert!(stored.contains(redacted), "{case}: {ran:?}");
            assert!(!stored.contains(TOKEN), "{case} stored it");
            assert!(!format!("{ran:?}").contains(TOKEN), "{case}: {ran:?}");
        }
    }
}

#[test]
fn an_answer_is_left_alone_for_a_placeholder_and_has_a_notice_for_a_real_key() {
    for (variable, value, answer) in [
        ("OPENAI_API_KEY", "placeholder", "<input placeholder=Name>"),
        ("ANTHROPIC_API_KEY", "not-needed", "<input not-needed=Name>"),
        ("POSTGRES_PASSWORD", "postgres", "<input postgres=Name>"),
        ("OPENAI_API_KEY", "sk-0123456789", "<input [redacted]=Name>"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.fake("claude", &format!("reply='<input {value}=Name>'\n{CLAUDE_RESULT}"));
        let ran = run(program(&sandbox, "test-secrets", &["agent"]).env(variable, value)).expect(0);
        assert!(stored(&sandbox).contains(answer), "{value}");
        let has_notice = ran.stderr.contains("in place of a secret");
        assert_eq!(has_notice, answer.contains("[redacted]"), "{ran:?}");
    }
}
