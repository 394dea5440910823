//! Both protocols on trimmed recordings of the real CLIs, and on damaged ones.

use std::path::PathBuf;

use super::*;
use crate::agent::FailureKind::*;
use crate::claude::protocol::ClaudeProtocol;
use crate::codex::protocol::CodexProtocol;
use crate::process::Splitter;

type Played = (Result<Reply, Failure>, Meter, Vec<Event>);

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/recordings")
}

fn play(mut protocol: impl Protocol, output: &[u8], chunk: usize, code: i32) -> Played {
    let mut progress = Progress::default();
    let mut splitter = Splitter::default();
    for chunk in output.chunks(chunk) {
        splitter.push(chunk);
        while let Some(line) = splitter.next_line() {
            protocol.line(&line, &mut progress);
        }
    }
    if let Some(line) = splitter.last_line() {
        protocol.line(&line, &mut progress);
    }
    let exit = Exit::new(Ending::Exited(code));
    (conclude("agent", &exit, &protocol, &mut progress), progress.spend, progress.events)
}

fn replay(name: &str, code: i32) -> Played {
    let output = std::fs::read(folder().join(format!("{name}.jsonl"))).unwrap();
    if name.starts_with("claude") {
        play(ClaudeProtocol::default(), &output, 64, code)
    } else {
        play(CodexProtocol::default(), &output, 64, code)
    }
}

#[test]
fn failures_are_classified_whatever_the_exit_code() {
    let cases = [
        ("claude-usage-limit-subscription", UsageLimit),
        ("claude-resume-missing", ConversationNotFound),
        ("claude-no-key", Login),
        ("claude-400-credit", Billing),
        ("claude-max-budget", Budget),
        ("claude-max-turns", MaxTurns),
        ("claude-429-no-retries", Transient),
        ("claude-529-no-retries", Transient),
        ("claude-connection-refused-no-retries", Transient),
        ("claude-sigint-mid-tool", Transient),
        ("claude-404-model", Settings),
        ("claude-prompt-too-long", PromptTooLong),
        ("claude-stop-refusal", Refused),
        ("claude-schema-invalid-always", InvalidAnswer),
        ("codex-400", Other),
        ("codex-401", Login),
        ("codex-no-key", Login),
        ("codex-429", Transient),
        ("codex-500-no-retries", Transient),
        ("codex-connection-refused-bounded", Transient),
        ("codex-context-too-long", PromptTooLong),
        ("codex-usage-limit", UsageLimit),
    ];
    for (name, kind) in cases {
        for code in [0, 1] {
            assert_eq!(replay(name, code).0.map_err(|failure| failure.kind), Err(kind), "{name}");
        }
    }
}

#[test]
fn a_reply_needs_exit_code_zero() {
    for name in ["claude-recommended", "codex-tool-use-direct-calls", "codex-stream-cut-then-ok"] {
        assert!(replay(name, 0).0.is_ok() && replay(name, 1).0.is_err(), "{name}");
    }
}

#[test]
fn usage_is_counted_once() {
    let counts = |name| {
        let usage = replay(name, 0).1.usage;
        let microdollars = usage.cost_usd.map(|cost| (cost * 1e6).round() as u64);
        (
            usage.input_tokens,
            usage.output_tokens,
            usage.cache_write_tokens,
            usage.cache_read_tokens,
            microdollars,
        )
    };
    assert_eq!(counts("claude-recommended"), (300, 150, 600, 900, Some(7380)));
    assert_eq!(
        counts("claude-background-bash-short"),
        (300, 150, 600, 900, Some(7380)),
        "two results"
    );
    assert_eq!(counts("claude-max-budget"), (200, 100, 400, 600, Some(4920)));
    assert_eq!(counts("claude-resume-after-sigterm"), (400, 200, 800, 1200, Some(9840)));
    assert_eq!(counts("codex-tool-use-direct-calls"), (300, 150, 0, 900, None));
}

#[test]
fn denials_are_part_of_a_reply() {
    let denied = replay("claude-perm-dont-ask", 0).0.unwrap().denied;
    assert_eq!(
        denied.iter().map(|denial| &denial.tool).collect::<Vec<_>>(),
        ["Write", "Bash", "Bash"]
    );
    assert!(denied[0].remedy.contains("allowed_tools"));
}

#[test]
fn damaged_output_never_panics_and_reads_the_same_however_it_is_split() {
    let mut paths: Vec<PathBuf> =
        folder().read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let recordings: Vec<Vec<u8>> = paths.iter().map(|path| std::fs::read(path).unwrap()).collect();
    let pieces =
        ["\\ud83d", "\\u", "\\", "\n", "\r\n", "語", "9999999999999999", "-", "e308", "null", "\""];
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..600 {
        let mut output = [(); 2].map(|()| random.choice(&recordings).unwrap().as_slice()).concat();
        for _ in 0..random.usize(..30) {
            let at = random.usize(..output.len());
            let noise: Vec<u8> = (0..random.usize(1..9)).map(|_| random.u8(..)).collect();
            let piece = if random.bool() { noise } else { random.choice(pieces).unwrap().into() };
            output.splice(at..at + random.usize(..2), piece);
        }
        let both = |chunk| {
            let played = [
                play(ClaudeProtocol::default(), &output, chunk, 0),
                play(CodexProtocol::default(), &output, chunk, 0),
            ];
            // Reset times depend on the clock.
            played.map(|(result, spend, events)| {
                (result.map_err(|failure| failure.message), spend, events)
            })
        };
        assert_eq!(both(random.usize(1..200)), both(usize::MAX));
    }
}
