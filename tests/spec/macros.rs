//! The macros against Rust as people really write it. None of this may give a warning.

use std::fmt::Display;

use smithers::prelude::*;

use crate::log::{Log, Say};

#[component]
fn Row<T, const N: usize>(log: Log, items: [T; N], mut total: i32, r#type: Option<f64>) -> Workflow
where
    T: Display + Clone,
{
    total += N as i32;
    workflow! { <Say log={log}>for item in items { "{item} " } "{total} {r#type:?}"</Say> }
}

#[component]
fn First<'a, I>(
    log: Log,
    mut items: I,
    fallback: &'a I::Item,
    show: impl Fn(&str) -> &str,
) -> Workflow
where
    I: Iterator<Item: Display + Send + Sync + 'a>,
{
    let first = items.next();
    workflow! { <Say log={log}>{show(&first.as_ref().unwrap_or(fallback).to_string())}</Say> }
}

#[tokio::test]
async fn components_take_const_generics_where_clauses_and_mut_parameters() {
    let log = Log::new();
    smithers::run(workflow! {
        <Row log={log} items={['a', 'b']} total=-5 type=-0.5 />
        <Row<u8, 1> log={log} items={[7]} total=0 maybe_type={None} />
        <First log={log} items={10..12} fallback={&0} show={|text| &text[..1]} />
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "a b -3 Some(-0.5), 7 1 None, 1");
}

macro_rules! each_says {
    ($log:expr, $tag:ident, $limit:literal, $item:ident in $items:expr, $text:literal, $then:expr) => {
        workflow! {
            <Parallel max_concurrency=$limit>
                for $item in $items {
                    <$tag log={$log} on_finished={$then}>$text</$tag>
                    if $limit * 2 > 1 { $log.push($item); }
                }
            </Parallel>
        }
    };
}

#[tokio::test]
async fn a_workflow_can_come_from_macro_rules() {
    let log = Log::new();
    let tree = each_says!(log, Say, 1, n in 1..3, "item {n} of {n + 1}", async |said| log.push(said.len()));
    smithers::run(tree).await.unwrap();
    assert_eq!(log.take(), "item 1 of 2, 11, 1, item 2 of 3, 11, 2");
}

#[tokio::test]
async fn regions_and_prompts_nest_in_each_other() {
    let (log, files, skip) = (Log::new(), Some(vec!["a.rs", "b.md"]), Some("md".to_owned()));
    smithers::run(workflow! {
        match files {
            Some(files) if !files.is_empty() => for file in files {
                <Say log={log}>
                    match file.split_once('.') {
                        Some((stem, kind)) => {
                            if let Some(skip) = skip && skip == kind && let [first] = stem.as_bytes() {
                                "skip {first}"
                            } else {
                                for letter in kind.chars() { "{stem}{letter};" }
                            }
                        }
                        None => "none",
                    }
                </Say>
            },
            _ => <Fail />,
        }
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "ar;as;, skip 98");
}

#[tokio::test]
async fn callbacks_take_annotations_patterns_and_early_returns() {
    let log = Log::new();
    smithers::run(workflow! {
        for n in 0..2_u32 {
            <Task run={async || Ok((n, 'x'))} on_finished={|(n, letter): (u32, char)| {
                if n == 0 {
                    return;
                }
                log.push(letter);
            }} />
            <Task
                run={async || -> anyhow::Result<u32> {
                    if n == 0 {
                        return Ok(10);
                    }
                    Ok("20".parse()?)
                }}
                on_finished={async |mut got: u32| -> anyhow::Result<()> {
                    got += 1;
                    anyhow::ensure!(got > 0);
                    log.push(got);
                    Ok(())
                }}
            />
        }
    })
    .await
    .unwrap();
    assert_eq!(log.take(), "11, x, 21");
}

#[tokio::test]
async fn statements_can_bail() {
    let log = Log::new();
    let failed = smithers::run(workflow! {
        let n = match "2".parse::<u32>() { Ok(n) => n, Err(_) => anyhow::bail!("no number") };
        anyhow::ensure!(use_db().state().get_all().await?.is_empty());
        let caught = <Try>anyhow::ensure!(n > 2, "{n} is too few");</Try>;
        log.push(caught.as_ref().unwrap_err().message());
        anyhow::bail!("gave up");
    })
    .await
    .unwrap_err();
    assert_eq!(log.take(), "2 is too few");
    assert_eq!(failed.failure().unwrap().message(), "gave up");
}

#[component]
fn Count(
    log: Log,
    count: ReadSignal<u32>,
    set_count: WriteSignal<u32>,
    done: Memo<bool>,
) -> Workflow {
    workflow! {
        <Ralph until={done}>
            <Say log={log} on_finished={|_| set_count.update(|n| *n += 1)}>"{count} {done}"</Say>
        </Ralph>
    }
}

#[tokio::test]
async fn signals_and_memos_are_props_and_name_themselves_in_prompts() {
    let (log, (count, set_count)) = (Log::new(), create_signal(0).split());
    let done = create_memo(move || count.get() == 2);
    smithers::run(
        workflow! { <Count log={log} count={count} set_count={set_count} done={done} /> },
    )
    .await
    .unwrap();
    assert_eq!(log.take(), "0 false, 1 false");
}

/// Writes out the tokens ten times for each `x`.
macro_rules! tenfold {
    ([] $($t:tt)*) => { workflow! { $($t)* } };
    ([x $($x:tt)*] $($t:tt)*) => {
        tenfold!([$($x)*] $($t)* $($t)* $($t)* $($t)* $($t)* $($t)* $($t)* $($t)* $($t)* $($t)*)
    };
}

#[tokio::test]
async fn three_hundred_siblings_need_no_raised_limit() {
    let log = Log::new();
    let tree =
        tenfold!([x x] <Say log={log}>"a"</Say> <Say log={log}>"b"</Say> <Say log={log}>"c"</Say>);
    smithers::run(tree).await.unwrap();
    assert_eq!(log.take(), ["a, b, c"; 100].join(", "));
}

#[tokio::test]
async fn three_hundred_lets_need_no_raised_limit() {
    let (log, n) = (Log::new(), 0);
    let tree = tenfold!([x x] let n = n + 1; let n = n * 2; let n = n / 2; log.push(n););
    smithers::run(tree).await.unwrap();
    assert!(log.take().ends_with("98, 99, 100"));
}

/// Wraps the tokens in five levels for each `x`.
macro_rules! nested {
    ([] $n:ident $($t:tt)*) => { workflow! { $($t)* } };
    ([x $($x:tt)*] $n:ident $($t:tt)*) => {
        nested!([$($x)*] $n <Parallel> for $n in [$n + 1] {
            <Ralph max_iterations=1 allow_limit> if let Some(m) = Some($n) { let $n = m; <Phase name="p"> $($t)* </Phase> } </Ralph>
        } </Parallel>)
    };
}

#[tokio::test]
async fn nesting_thirty_deep_needs_no_raised_limit() {
    let (log, n) = (Log::new(), 0);
    smithers::run(nested!([x x x x x x] n log.push(n);)).await.unwrap();
    assert_eq!(log.take(), "6");
}
