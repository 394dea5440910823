//! The flags that an execution keeps until it is given others: its budgets and its notifier.

use std::ffi::{OsStr, OsString};

use anyhow::Result;
use smithers_core::{Event, Runner};
use smithers_db::Launch;
use smithers_report::arguments::Flag;

use super::budgets;
use super::choose::Choice;

/// The value that lifts one of these flags.
pub const LIFTED: &str = "none";

const NOTIFY: Flag = Flag::with_value("--notify");

/// Gives `runner` its `launch`, and each budget that the execution had and that was not given anew.
/// It also gives the `--notify` command that is kept in that way.
///
/// Those flags are added to the launch's arguments, so the next resume finds them too.
pub async fn keep(
    mut runner: Runner,
    mut launch: Launch,
    choice: &mut Choice,
) -> Result<(Runner, Option<String>)> {
    let db = &choice.db;
    let execution =
        if choice.is_new { None } else { db.executions().get(db.execution_id()).await? };
    let last_launch = execution.and_then(|execution| execution.launch);
    let stored = last_launch.unwrap_or_default().args;
    let mut announce = |kept: &str, value: &str| {
        if value != LIFTED {
            let text = format!("the execution keeps {kept}; give another value, or `{LIFTED}`");
            choice.notices.push(Event::Notice { path: String::new(), text, lasting: false });
        }
    };

    for (name, parser) in budgets::FLAGS {
        if let Some(value) = kept(Flag::with_value(name), &stored, &launch.args)
            && let Ok(budget) = parser(value)
        {
            runner = budget.apply(runner);
            announce(&format!("`{name}={value}`"), value);
            launch.args.insert(0, format!("{name}={value}").into());
        }
    }
    let notify = kept(NOTIFY, &stored, &launch.args);
    if let Some(command) = notify {
        announce("its `--notify` command", command);
        launch.args.insert(0, format!("{}={command}", NOTIFY.name).into());
    }
    Ok((runner.launch(launch), notify.map(str::to_owned)))
}

/// The value of `flag` among the `stored` arguments, if the `given` ones lack it.
fn kept<'s>(flag: Flag, stored: &'s [OsString], given: &[OsString]) -> Option<&'s str> {
    match flag.value_in(given) {
        Some(_) => None,
        None => flag.value_in(stored).and_then(OsStr::to_str),
    }
}

#[test]
fn only_flags_that_were_not_given_again_are_kept() {
    let words = |line: &str| line.split(' ').map(OsString::from).collect::<Vec<_>>();
    let stored = words("--max-costs 1 --max-cost 3 --timeout=1h --max-calls 9 -- --max-tokens 5");
    let given = words("--max-calls=none -- --timeout 2h");
    let values = budgets::FLAGS.map(|(name, _)| kept(Flag::with_value(name), &stored, &given));
    assert_eq!(values, [Some("3"), None, None, Some("1h")]);
}
