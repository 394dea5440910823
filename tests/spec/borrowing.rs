//! Callbacks that borrow their argument, and regions that read a variable by value.

use smithers::prelude::*;

use crate::log::{Log, Say};

fn is_long(text: &str) -> anyhow::Result<()> {
    anyhow::ensure!(text.len() > 1, "say more");
    Ok(())
}

async fn is_long_in_time(text: &str) -> anyhow::Result<()> {
    tokio::task::yield_now().await;
    is_long(text)
}

fn is_long_owned(text: impl AsRef<str>) -> anyhow::Result<()> {
    is_long(text.as_ref())
}

mod checks {
    pub fn is_long(text: &str) -> anyhow::Result<()> {
        super::is_long(text)
    }
}

#[tokio::test]
async fn a_validator_may_borrow_the_answer_or_take_it() {
    let turns = (0..8).flat_map(|_| [Turn::reply("x"), Turn::reply("xx")]);
    let script = ScriptedAgent::new(turns);
    let untyped = |text| Ok(text).and_then(is_long_owned);
    let runner = Agents::new().scripted(script.clone()).checkpoints(false).runner();
    let outcome = runner.run(workflow! {
        <Claude validate={is_long}>"Speak."</Claude>
        <Claude validate={is_long_in_time}>"Speak."</Claude>
        <Claude validate={checks::is_long}>"Speak."</Claude>
        <Claude validate={|text: &str| is_long(text)}>"Speak."</Claude>
        <Claude validate={async |text: &str| is_long_in_time(text).await}>"Speak."</Claude>
        <Claude validate={|text: &str| async { is_long_in_time(text).await }}>"Speak."</Claude>
        <Claude validate={is_long_owned}>"Speak."</Claude>
        <Claude validate={untyped}>"Speak."</Claude>
    });
    outcome.await.unwrap();
    assert_eq!(script.prompts().iter().filter(|prompt| prompt.contains("say more")).count(), 8);
}

#[tokio::test]
async fn the_head_of_a_region_reads_an_option_or_a_result_without_consuming_it() {
    struct NotClone;
    let log = Log::new();
    let names = Some(vec!["a".to_owned(), "b".to_owned()]);
    smithers::run(workflow! {
        let result = <Try><Task run={async || Ok("made".to_owned())} /></Try>;
        if result.is_ok_and(|text| text == "made") && !result.is_err_and(|_| true) {
            <Say log={log}>"if"</Say>
        }
        match result.unwrap_or_default().as_str() {
            "made" => <Say log={log}>"match"</Say>,
            _ => {}
        }
        for name in names.unwrap_or_default() {
            <Say log={log}>"{name}"</Say>
        }
        if let Some(own) = Some(Some(NotClone)) && own.is_some_and(|NotClone| true) {
            <Say log={log}>"own"</Say>
        }
        {()}
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "if, match, a, b, own");
}
