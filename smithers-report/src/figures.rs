//! Times, counts and money, as people read them.

use smithers_db::{Millis, Spend, Usage};

/// A length of time in its two largest units.
///
/// ```
/// use smithers_report::figures::duration;
///
/// let shown = [-5, 40, 4_250, 59_999, 61_000, 7_500_000, 90_000_000].map(duration);
/// assert_eq!(shown, ["0ms", "40ms", "4.2s", "59s", "1m 01s", "2h 05m", "1d 01h"]);
/// ```
pub fn duration(length: Millis) -> String {
    match length / 1000 {
        ..=0 => format!("{}ms", length.max(0)),
        s @ 1..10 => format!("{s}.{}s", length % 1000 / 100),
        s @ 10..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s @ 3600..86_400 => format!("{}h {:02}m", s / 3600, s / 60 % 60),
        s => format!("{}d {:02}h", s / 86_400, s / 3600 % 24),
    }
}

/// A count of tokens, rounded down to a few digits.
///
/// ```
/// use smithers_report::figures::tokens;
///
/// let shown = [999, 12_345, 999_999, 2_500_000].map(tokens);
/// assert_eq!(shown, ["999", "12.3k", "999.9k", "2.5M"]);
/// ```
pub fn tokens(count: u64) -> String {
    let (tenths, unit) = match count {
        ..1000 => return count.to_string(),
        1000..1_000_000 => (count / 100, 'k'),
        _ => (count / 100_000, 'M'),
    };
    format!("{}.{}{unit}", tenths / 10, tenths % 10)
}

/// An amount in US dollars, or `unknown`.
///
/// ```
/// use smithers_report::figures::dollars;
///
/// let shown = [Some(1.5), Some(0.0004), Some(0.0), None].map(dollars);
/// assert_eq!(shown, ["$1.50", "<$0.01", "$0.00", "unknown"]);
/// ```
pub fn dollars(amount: Option<f64>) -> String {
    match amount.filter(|amount| amount.is_finite()) {
        Some(amount) if amount > 0.0 && amount < 0.005 => "<$0.01".into(),
        Some(amount) => format!("${amount:.2}"),
        None => "unknown".into(),
    }
}

/// What one call has cost, as [`cost`] shows it.
pub fn call_cost(usage: &Usage) -> String {
    let mut spend = Spend::default();
    spend.add(usage);
    cost(&spend)
}

/// What calls have cost: `$0.55`, `~$0.55` if part is an estimate, `$0.55 + 1 unpriced`, or
/// `unknown` if none has a price.
pub fn cost(spend: &Spend) -> String {
    let mark = if spend.estimated_usd > 0.0 { "~" } else { "" };
    let known = format!("{mark}{}", dollars(Some(spend.cost_usd)));
    match spend.unpriced_calls {
        0 => known,
        unpriced if unpriced == spend.calls => dollars(None),
        unpriced => format!("{known} + {unpriced} unpriced"),
    }
}

/// A number with its noun, such as `1 step` or `2 steps`.
pub fn count(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

/// The first `limit` of `names`, and how many more there are.
///
/// ```
/// use smithers_report::figures::list;
///
/// assert_eq!(list(["a", "b"], 2), "a, b");
/// assert_eq!(list(["a", "b", "c", "d"], 2), "a, b and 2 more");
/// ```
pub fn list<I>(names: I, limit: usize) -> String
where
    I: IntoIterator<Item: ToString, IntoIter: ExactSizeIterator>,
{
    let names = names.into_iter();
    let more = names.len().saturating_sub(limit);
    let named: Vec<_> = names.take(limit).map(|name| name.to_string()).collect();
    match more {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
