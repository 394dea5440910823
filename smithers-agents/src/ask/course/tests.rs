use FailureKind::*;

use super::*;

const TERMS: Terms = Terms {
    retries: 5,
    repairs: 1,
    is_shared: false,
    backoff: Duration::from_secs(15),
    now: 1000,
    jitter: 0.0,
};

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
    assert_eq!(Terms { jitter: 1.0, ..TERMS }.backed_off(0), 8500);
}

#[test]
fn a_usage_limit_always_waits_and_spends_no_retry() {
    let mut course = course(&["a"]);
    let cases = [(Some(0), 16_000), (Some(5000), 5000), (None, 901_000)];
    for (resets_at, until) in cases {
        let resets_at = resets_at.map(|at| jiff::Timestamp::from_millisecond(at).unwrap());
        let failure = Failure { resets_at, ..Failure::new(UsageLimit, "no") };
        let terms = Terms { retries: 0, ..TERMS };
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
fn a_conversation_that_is_too_long_is_dropped_unless_it_is_shared() {
    for is_shared in [false, true] {
        let mut course = course(&["a"]);
        attempt(&mut course, Failure::new(PromptTooLong, "no"), 10, Terms { is_shared, ..TERMS });
        assert_eq!(course.lane().thread.is_some(), is_shared);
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
            assert!(course.attempts <= 2 * (1 + 2 * (TERMS.retries + TERMS.repairs)));
        }
    }
}
