//! What may still happen once a run, or its `<SmithersProvider>`, has ended.

use smithers::prelude::*;
use smithers::{Outcome, Runner};

use crate::log::Log;

#[tokio::test]
async fn an_async_effect_stops_with_its_run() {
    #[component]
    fn Publisher(log: Log) -> Workflow {
        let db = use_db();
        on_cleanup(move || log.push("cleanup"));
        on_mount(async move || {
            tokio::task::yield_now().await;
            for stage in ["build", "test", "publish"] {
                db.state().set("stage", stage).await?;
                log.push(stage);
            }
            anyhow::Ok(())
        });
        workflow! { <Fail /> }
    }

    let log = Log::new();
    let db = Db::in_memory().await.unwrap();
    Runner::new().db(db.clone()).run(workflow! { <Publisher log={log} /> }).await.unwrap_err();
    assert_eq!(log.take(), "cleanup");
    assert_eq!(db.state().get::<String>("stage").await, Ok(None));
}

#[tokio::test]
async fn code_after_a_provider_writes_nothing_to_its_execution() {
    let db = &Db::in_memory().await.unwrap();
    let outcome = smithers::run(workflow! {
        <SmithersProvider db={db.clone()} execution_id="nightly">
            use_db().state().set("k", "inside").await?;
        </SmithersProvider>
        use_db().state().set("k", "outside").await?;
        <Try><Fail /></Try>
        <Ralph><Break /></Ralph>
    });
    let outcome = outcome.await.unwrap();
    assert_eq!((outcome.caught, outcome.iterations, outcome.loops.len()), (0, 0, 0));
    let stored = db.with_execution("nightly").state().get::<String>("k").await;
    assert_eq!(stored.unwrap().as_deref(), Some("inside"));
}

#[tokio::test]
async fn a_provider_whose_execution_is_busy_names_that_in_the_outcome() {
    let db = Db::in_memory().await.unwrap().with_execution("nightly");
    let _owner = db.attach(None).await.unwrap();
    let workflow = workflow! { <SmithersProvider db={db.clone()}><Fail /></SmithersProvider> };
    let outcome = Outcome::from(smithers::run(workflow).await.unwrap_err());
    assert_eq!((outcome.is_refused(), outcome.execution_id.as_str()), (true, "nightly"));
}
