//! The budget flags.

use std::time::Duration;

use smithers_core::{Runner, StopCondition};
use smithers_report::input::parse_duration;

use super::stored::LIFTED;

/// The value of a budget flag.
#[derive(Clone)]
pub struct Budget {
    /// `None` if it was lifted.
    condition: Option<StopCondition>,
}

type Parser = fn(&str) -> Result<Budget, &'static str>;

pub const FLAGS: [(&str, Parser); 4] =
    [("--max-cost", cost), ("--max-tokens", tokens), ("--max-calls", calls), ("--timeout", time)];

pub fn cost(text: &str) -> Result<Budget, &'static str> {
    parse(text, |text| dollars(text).map(StopCondition::Cost))
        .ok_or("give an amount above zero, such as 5 or 0.50, or `none`")
}

pub fn tokens(text: &str) -> Result<Budget, &'static str> {
    parse(text, |text| count(text).map(StopCondition::TotalTokens))
        .ok_or("give a whole number above zero, or `none`")
}

pub fn calls(text: &str) -> Result<Budget, &'static str> {
    // With no condition at all, the default limit would apply.
    let limit = if text == LIFTED { Some(u64::MAX) } else { count(text) };
    let limit = limit.ok_or("give a whole number above zero, or `none`")?;
    Ok(Budget { condition: Some(StopCondition::AgentCalls(limit)) })
}

pub fn time(text: &str) -> Result<Budget, &'static str> {
    parse(text, |text| duration(text).map(StopCondition::Time))
        .ok_or("give a time above zero with its unit, such as 90s, 45m, 1h30m or 2d, or `none`")
}

fn parse(text: &str, condition: fn(&str) -> Option<StopCondition>) -> Option<Budget> {
    let condition = if text == LIFTED { None } else { Some(condition(text)?) };
    Some(Budget { condition })
}

fn dollars(text: &str) -> Option<f64> {
    let amount = text.strip_prefix('$').unwrap_or(text).parse::<f64>().ok();
    amount.filter(|amount| amount.is_finite() && *amount > 0.0)
}

fn count(text: &str) -> Option<u64> {
    text.parse().ok().filter(|count| *count > 0)
}

fn duration(text: &str) -> Option<Duration> {
    let length = parse_duration(text).ok()?;
    Duration::try_from(length).ok().filter(|length| !length.is_zero())
}

impl Budget {
    pub fn apply(&self, runner: Runner) -> Runner {
        match &self.condition {
            Some(condition) => runner.limit(condition.clone()),
            None => runner,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_needs_a_unit_and_a_length() {
        let seconds = |text| duration(text).map(|length| length.as_secs_f64());
        let good = ["500ms", "90s", "45m", "1h30m", "1.5h", "2d"].map(seconds);
        assert_eq!(good, [0.5, 90.0, 2700.0, 5400.0, 5400.0, 172_800.0].map(Some));
        assert_eq!(["90", "0s", "-1h", "", "soon", "1 month"].map(seconds), [None; 6]);
    }

    #[test]
    fn a_cost_limit_is_a_real_amount() {
        assert_eq!(["5", "$0.50"].map(dollars), [Some(5.0), Some(0.5)]);
        assert_eq!(["0", "-1", "NaN", "inf", "5,00", ""].map(dollars), [None; 6]);
    }
}
