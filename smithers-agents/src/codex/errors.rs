//! Classifying Codex's errors, which have a message and no code.

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::agent::{Failure, FailureKind};

/// The first kind with a phrase in the message wins.
const PHRASES: &[(FailureKind, &[&str])] = &[
    (FailureKind::UsageLimit, &["usage limit"]),
    (
        FailureKind::Billing,
        &[
            "quota exceeded",
            "spend cap",
            "spend limit",
            "insufficient_quota",
            "out of credits",
            "status 402",
            "upgrade to plus",
        ],
    ),
    (
        FailureKind::Login,
        &[
            "status 401",
            "status 403",
            "missing environment variable",
            "sign in again",
            "not logged in",
        ],
    ),
    (FailureKind::Refused, &["was flagged", "usage policy"]),
    (FailureKind::PromptTooLong, &["context window", "context_length_exceeded", "status 413"]),
    (
        FailureKind::Settings,
        &["model_not_found", "model is not supported", "invalid_json_schema", "status 404"],
    ),
    (
        FailureKind::Transient,
        &[
            "high demand",
            "at capacity",
            "capacity unavailable",
            "capacity is unavailable",
            "overloaded",
            "exceeded retry limit",
            "rate limit",
            "connection failed",
            "stream disconnected",
            "timed out",
            "status 408",
            "status 429",
            "status 5",
        ],
    ),
];

pub(super) fn failure(kind: FailureKind, cause: &str) -> Failure {
    Failure::reported(
        kind,
        super::NAME,
        cause,
        "Run `codex login`, or set CODEX_API_KEY to a valid key.",
    )
}

/// The failure of a CLI whose sandbox could not start, and said why on standard error.
pub(super) fn sandbox_failure(stderr: &str) -> Failure {
    let last_line = stderr.trim().lines().last().unwrap_or_default();
    let cause = last_line.find("bwrap:").map_or(last_line, |start| &last_line[start..]);
    Failure::settings(format!(
        "{} can run nothing, because its sandbox cannot start ({cause}). On Linux, allow \
         unprivileged user namespaces. In a container that is sandbox enough, use \
         `dangerously_skip_permissions`.",
        super::NAME
    ))
}

pub(super) fn kind_of(message: &str) -> FailureKind {
    let message = message.to_lowercase();
    for (kind, phrases) in PHRASES {
        if phrases.iter().any(|phrase| message.contains(phrase)) {
            return *kind;
        }
    }
    FailureKind::Other
}

/// Reads "try again at 7:47 AM." or "try again at Jan 3rd, 2027 7:47 AM.", which are in the time
/// zone of `now`.
pub(super) fn reset_time(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let (_, rest) = message.split_once("again at ")?;
    let mut when = rest.split('.').next()?.to_owned();
    for ordinal in ["st,", "nd,", "rd,", "th,"] {
        when = when.replace(ordinal, ",");
    }
    let minute = DateTime::strptime("%b %d, %Y %I:%M %p", &when)
        .or_else(|_| Time::strptime("%I:%M %p", &when).map(|time| now.date().to_datetime(time)))
        .ok()?;
    // The seconds are left out, so only the end of that minute is sure to be late enough.
    let end = minute
        .to_zoned_datetime(now.time_zone().clone())
        .ok()?
        .timestamp()
        .checked_add(SignedDuration::from_mins(1))
        .ok()?;
    (end > now.timestamp()).then_some(end)
}

#[cfg(test)]
mod tests {
    use jiff::tz::{TimeZone, offset};

    use super::*;

    #[test]
    fn a_cap_on_spend_is_billing_and_a_lack_of_capacity_passes() {
        let cases = [
            ("You hit your spend cap set in your workspace.", FailureKind::Billing),
            ("Your API organization has reached its spend limit.", FailureKind::Billing),
            ("Flex capacity unavailable.", FailureKind::Transient),
            ("Policy-restricted capacity is unavailable.", FailureKind::Transient),
        ];
        for (message, kind) in cases {
            assert_eq!(kind_of(message), kind, "{message}");
        }
    }

    #[test]
    fn reset_times_are_local_and_rounded_up() {
        let at = |text: &str| text.parse::<Timestamp>().unwrap();
        let now = at("2027-01-02T05:00:00Z").to_zoned_datetime(TimeZone::fixed(offset(2)));
        assert_eq!(reset_time("or try again at 7:47 AM.", &now), Some(at("2027-01-02T05:48:00Z")));
        assert_eq!(
            reset_time("Try again at Jan 3rd, 2027 12:05 PM.", &now),
            Some(at("2027-01-03T10:06:00Z"))
        );
        assert_eq!(reset_time("try again at 6:00 AM.", &now), None);
        assert_eq!(reset_time("try again later.", &now), None);
    }
}
