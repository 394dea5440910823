use FailureKind::*;

use super::*;

const RETRY: RetryPolicy = RetryPolicy {
    retries: Some(5),
    first_wait: Duration::from_secs(15),
    longest_wait: MAX_BACKOFF,
    jitter: 0.0,
};
const TERMS: Terms = Terms { retry: RETRY, repairs: 1, prompt_fits: true, now: 1000 };
const DEFAULTS: Terms = Terms { retry: RetryPolicy { retries: None, ..RETRY }, ..TERMS };

fn course(vendors: &[&str]) -> Course {
    Course::default().take_up(vendors, 0, 7)
}

fn attempt(course: &mut Course, failure: Failure, tokens: u64, terms: Terms) -> Consequence {
    let conversation = course.on_start(Some(format!("id{}", course.attempts))).conversation;
    let outcome = Outcome {
        result: Err(failure),
        spend: conversation.meter().seen(Usage { output_tokens: tokens, ..Usage::default() }),
        conversation_id: conversation.id().map(Into::into),
        duration: Duration::ZERO,
        script_turn: None,
    };
    course.on_outcome(outcome, terms)
}

fn fail(course: &mut Course, kind: FailureKind, tokens: u64) -> Consequence {
    attempt(course, Failure::new(kind, "no"), tokens, TERMS)
}

fn next(course: &Course) -> Next<'_> {
    course.next(TERMS.now, |_| None)
}

#[test]
fn back_off_grows_to_a_cap_and_then_gives_up() {
    let mut course = course(&["a"]);
    for seconds in [15, 60, 240, 900, 900] {
        fail(&mut course, Transient, 0);
        assert_eq!(next(&course), Next::BackOff(1000 + seconds * 1000));
    }
    fail(&mut course, Transient, 0);
    assert_eq!(next(&course), Next::Fail(Failure::new(Transient, "no")));
    assert_eq!(next(&course.take_up(&["a"], 1, 7)), Next::Attempt(0));
    assert_eq!(RetryPolicy { jitter: 1.0, ..RETRY }.wait_after(0), Duration::from_millis(7500));
}

#[test]
fn a_usage_limit_always_waits_and_spends_no_retry() {
    let mut course = course(&["a"]);
    let cases = [(Some(0), 16_000), (Some(5000), 5000), (None, 901_000)];
    for (resets_at, until) in cases {
        let resets_at = resets_at.map(|at| jiff::Timestamp::from_millisecond(at).unwrap());
        let failure = Failure { resets_at, ..Failure::new(UsageLimit, "no") };
        let terms = Terms { retry: RetryPolicy { retries: Some(0), ..RETRY }, ..TERMS };
        assert_eq!(attempt(&mut course, failure, 0, terms), Consequence::LimitedUntil(until));
        assert_eq!(course.next(1000, |_| Some(until)), Next::WaitForLimit { lane: 0, until });
        assert_eq!(course.next(until, |_| Some(until)), Next::Attempt(0));
    }
}

#[test]
fn it_waits_only_when_every_alternative_that_is_left_is_limited() {
    let mut course = course(&["a", "b", "c"]);
    fail(&mut course, Login, 0);
    assert_eq!(course.next(0, |lane| (lane == 1).then_some(9)), Next::Attempt(2));
    let limits = |lane| [None, Some(9), Some(5)][lane];
    assert_eq!(course.next(0, limits), Next::WaitForLimit { lane: 2, until: 5 });
}

#[test]
fn only_a_conversation_that_holds_work_is_continued() {
    let mut course = course(&["a"]);
    fail(&mut course, Transient, 0);
    assert_eq!((&course.lane().thread, &course.lane().say), (&None, &Say::Task));
    fail(&mut course, Timeout, 10);
    assert!(matches!(next(&course), Next::Fail(_)));
    let same = course.clone().take_up(&["a"], 1, 7);
    assert_eq!(
        (&*same.lane().thread.as_ref().unwrap().id, &same.lane().say),
        ("id1", &Say::CarryOn)
    );
    let edited = course.take_up(&["a"], 1, 8);
    assert_eq!((&edited.lane().thread, edited.usage.output_tokens), (&None, 10));
}

#[test]
fn a_conversation_that_is_too_long_is_dropped_unless_the_prompt_alone_is() {
    for prompt_fits in [false, true] {
        let mut course = course(&["a"]);
        fail(&mut course, Transient, 10);
        attempt(&mut course, Failure::new(PromptTooLong, "no"), 0, Terms { prompt_fits, ..TERMS });
        assert_eq!(course.lane().thread.is_none(), prompt_fits);
    }
}

/// The minutes that pass until it gives up, if a model call goes through in the attempts that `works` accepts.
fn minutes_until_it_gives_up(works: impl Fn(u32) -> bool) -> (Millis, u32) {
    let mut course = course(&["a"]);
    let mut now = 0;
    loop {
        match course.next(now, |_| None) {
            Next::BackOff(until) => now = until,
            Next::Attempt(_) => {
                let tokens = works(course.attempts).into();
                let failure = Failure::new(Transient, "no");
                attempt(&mut course, failure, tokens, Terms { now, ..DEFAULTS });
            }
            _ => return (now / 60_000, course.attempts),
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
    let mut course = course(&["a", "b"]);
    for _ in 0..=RETRIES {
        assert_eq!(course.next(Millis::MAX, |_| None), Next::Attempt(0));
        attempt(&mut course, Failure::new(Transient, "no"), 0, DEFAULTS);
    }
    assert_eq!(next(&course), Next::Attempt(1));
    course.current = 1;
    fail(&mut course, NotInstalled, 0);
    assert_eq!(next(&course), Next::BackOff(901_000));
}

#[test]
fn the_reply_of_an_attempt_that_outlived_the_engine_counts_only_if_the_prompt_is_the_same() {
    for (prompt_hash, is_accepted) in [(7, true), (8, false)] {
        let mut course = course(&["a"]);
        course.on_start(None);
        let mut course = course.take_up(&["a"], 0, prompt_hash);
        let outcome = Outcome {
            result: Ok(Reply::default()),
            spend: Meter::default(),
            conversation_id: None,
            duration: Duration::ZERO,
            script_turn: None,
        };
        course.on_outcome(outcome, TERMS);
        assert_eq!(matches!(next(&course), Next::Judge(_)), is_accepted);
    }
}

#[test]
fn no_run_of_failures_goes_on_for_ever_or_ends_in_a_reply() {
    let kinds = [Transient, Idle, ConversationNotFound, InvalidAnswer, Login, Transient];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..2000 {
        let mut course = course(&["a", "b"]);
        loop {
            match course.next(Millis::MAX, |_| None) {
                Next::Attempt(lane) => course.current = lane,
                Next::Fail(_) => break,
                other => panic!("{other:?}"),
            }
            fail(&mut course, random.choice(kinds).unwrap(), random.u64(0..2));
            // Each retry or repair may find its conversation gone, once.
            assert!(course.attempts <= 2 * (1 + 2 * (RETRY.retries.unwrap() + TERMS.repairs)));
        }
    }
}
