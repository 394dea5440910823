use FailureKind::*;

use super::*;
use crate::limits::{MAX_BACKOFF, RETRIES};

const BACKOFF: Backoff =
    Backoff { first_wait: Duration::from_secs(15), longest_wait: MAX_BACKOFF, jitter: 0.0 };
const FIVE_RETRIES: RetryContext =
    RetryContext { retries: Some(5), repairs: 1, backoff: BACKOFF, prompt_fits: true, now: 1000 };
const DEFAULTS: RetryContext = RetryContext { retries: None, ..FIVE_RETRIES };

fn new_state(vendors: &[&str]) -> RetryState {
    RetryState::default().resume(vendors, 0, 7)
}

fn attempt(
    state: &mut RetryState,
    failure: Failure,
    tokens: u64,
    context: RetryContext,
) -> Consequence {
    let conversation = state.on_start(Some(format!("id{}", state.attempts)), &[]).conversation;
    let spend = conversation.meter().seen(Usage { output_tokens: tokens, ..Usage::default() });
    let mut outcome = Outcome::new(Err(failure)).with_spend(spend);
    outcome.conversation_id = conversation.id().map(Into::into);
    state.on_outcome(outcome, context)
}

fn fail(state: &mut RetryState, kind: FailureKind, tokens: u64) -> Consequence {
    attempt(state, Failure::new(kind, "no"), tokens, FIVE_RETRIES)
}

fn next(state: &RetryState) -> Next<'_> {
    state.next(FIVE_RETRIES.now, |_| None)
}

#[test]
fn back_off_grows_to_a_cap_and_then_gives_up() {
    let mut state = new_state(&["a"]);
    for seconds in [15, 60, 240, 900, 900] {
        fail(&mut state, Transient, 0);
        assert_eq!(next(&state), Next::BackOff(1000 + seconds * 1000));
    }
    fail(&mut state, Transient, 0);
    assert_eq!(next(&state), Next::Fail(Failure::new(Transient, "no")));
    assert_eq!(next(&state.resume(&["a"], 1, 7)), Next::Attempt(0));
    assert_eq!(Backoff { jitter: 1.0, ..BACKOFF }.wait_after(0), Duration::from_millis(7500));
}

#[test]
fn a_usage_limit_always_waits_and_spends_no_retry() {
    let mut state = new_state(&["a"]);
    let cases = [(Some(0), 16_000), (Some(5000), 5000), (None, 901_000)];
    for (resets_at, until) in cases {
        let resets_at = resets_at.map(|at| jiff::Timestamp::from_millisecond(at).unwrap());
        let failure = Failure { resets_at, ..Failure::new(UsageLimit, "no") };
        let context = RetryContext { retries: Some(0), ..FIVE_RETRIES };
        assert_eq!(attempt(&mut state, failure, 0, context), Consequence::LimitedUntil(until));
        assert_eq!(state.next(1000, |_| Some(until)), Next::WaitForLimit { alternative: 0, until });
        assert_eq!(state.next(until, |_| Some(until)), Next::Attempt(0));
    }
}

#[test]
fn it_waits_only_when_every_alternative_that_is_left_is_limited() {
    let mut state = new_state(&["a", "b", "c"]);
    fail(&mut state, Login, 0);
    assert_eq!(state.next(0, |index| (index == 1).then_some(9)), Next::Attempt(2));
    let limits = |index| [None, Some(9), Some(5)][index];
    assert_eq!(state.next(0, limits), Next::WaitForLimit { alternative: 2, until: 5 });
}

#[test]
fn only_a_conversation_that_holds_work_is_continued() {
    let mut state = new_state(&["a"]);
    fail(&mut state, Transient, 0);
    assert_eq!(
        (&state.alternative().conversation, &state.alternative().next_prompt),
        (&None, &PromptKind::Task)
    );
    fail(&mut state, Timeout, 10);
    assert!(matches!(next(&state), Next::Fail(_)));
    let same = state.clone().resume(&["a"], 1, 7);
    assert_eq!(
        (&*same.alternative().conversation.as_ref().unwrap().id, &same.alternative().next_prompt),
        ("id1", &PromptKind::Continue)
    );
    let edited = state.resume(&["a"], 1, 8);
    assert_eq!((&edited.alternative().conversation, edited.usage.output_tokens), (&None, 10));
}

#[test]
fn a_conversation_that_is_too_long_is_dropped_unless_the_prompt_alone_is() {
    for prompt_fits in [false, true] {
        let mut state = new_state(&["a"]);
        fail(&mut state, Transient, 10);
        attempt(
            &mut state,
            Failure::new(PromptTooLong, "no"),
            0,
            RetryContext { prompt_fits, ..FIVE_RETRIES },
        );
        assert_eq!(state.alternative().conversation.is_none(), prompt_fits);
    }
}

/// The minutes that pass until it gives up, if a model call goes through in the attempts that
/// `works` accepts.
fn minutes_until_it_gives_up(works: impl Fn(u32) -> bool) -> (Millis, u32) {
    let mut state = new_state(&["a"]);
    let mut now = 0;
    loop {
        match state.next(now, |_| None) {
            Next::BackOff(until) => now = until,
            Next::Attempt(_) => {
                let tokens = works(state.attempts).into();
                let failure = Failure::new(Transient, "no");
                attempt(&mut state, failure, tokens, RetryContext { now, ..DEFAULTS });
            }
            _ => return (now / 60_000, state.attempts),
        }
    }
}

#[test]
fn an_outage_is_given_up_six_hours_after_the_last_model_call_or_after_twenty_paid_attempts() {
    assert_eq!(minutes_until_it_gives_up(|_| false), (6 * 60 + 5, 28));
    assert_eq!(minutes_until_it_gives_up(|earlier| earlier == 23), (5 * 60 + 5 + 6 * 60 + 5, 51));
    assert_eq!(minutes_until_it_gives_up(|_| true), (4, 20));
}

#[test]
fn a_lasting_outage_hands_over_to_the_next_agent_and_is_waited_out_if_that_fails() {
    let mut state = new_state(&["a", "b"]);
    for _ in 0..=RETRIES {
        assert_eq!(state.next(Millis::MAX, |_| None), Next::Attempt(0));
        attempt(&mut state, Failure::new(Transient, "no"), 0, DEFAULTS);
    }
    assert_eq!(next(&state), Next::Attempt(1));
    state.current = 1;
    fail(&mut state, NotInstalled, 0);
    assert_eq!(next(&state), Next::BackOff(901_000));
}

#[test]
fn no_run_of_failures_goes_on_for_ever_or_ends_in_a_reply() {
    let kinds = [Transient, Idle, ConversationNotFound, InvalidAnswer, Login, Transient];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let mut state = new_state(&["a", "b"]);
        loop {
            match state.next(Millis::MAX, |_| None) {
                Next::Attempt(index) => state.current = index,
                Next::Fail(_) => break,
                other => panic!("{other:?}"),
            }
            fail(&mut state, random.choice(kinds).unwrap(), random.u64(0..2));
            // Each retry or repair may find its conversation gone, once.
            assert!(
                state.attempts
                    <= 2 * (1 + 2 * (FIVE_RETRIES.retries.unwrap() + FIVE_RETRIES.repairs))
            );
        }
    }
}

#[test]
fn a_reply_to_a_prompt_that_was_edited_while_its_attempt_ran_elsewhere_is_not_used() {
    for (prompt_hash, is_used) in [(7, true), (8, false)] {
        let mut state = new_state(&["a"]);
        state.on_start(Some("id".into()), &[]);
        // A second resume must not forget the edit.
        let mut state = state.resume(&["a"], 0, prompt_hash).resume(&["a"], 0, prompt_hash);
        state.on_outcome(Outcome::new(Ok(Reply::new("Done."))), DEFAULTS);
        assert_eq!(matches!(next(&state), Next::Validate(_)), is_used);
        assert_eq!(state.alternative().next_prompt == PromptKind::Continue, !is_used);
    }
}
