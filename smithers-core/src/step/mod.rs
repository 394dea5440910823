//! What steps and containers are written with. Agents, commands and git use nothing else.

mod attempt;
pub(crate) mod budget;
mod deliver;
mod files;
mod notes;
mod once;

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use smithers_db::{Millis, Waiting};

pub use self::attempt::Attempt;
pub use self::budget::{ClockPause, CostShare, Progress, StopCondition};
pub use self::deliver::{StepOptions, step};
pub(crate) use self::files::InRollback;
pub use self::files::{FileTracking, FilesHook, NeedsStartFiles, StartHook};
pub(crate) use self::notes::NoteRouter;
pub use self::notes::Notes;
use crate::failure::{Failure, Halt};
use crate::interrupt::Interrupter;
use crate::journal::{Fact, facts, summary};
use crate::remedy::Remedy;
use crate::schedule::{Action, Callback, Flow, Node, Recordable, Recorded, Wait, encode};
use crate::secrets::RunSecrets;

/// The running element, as its own code sees it.
#[derive(Clone)]
pub struct Step {
    pub(crate) node: Arc<Node>,
}

/// An element that decides how its children run. It is mounted again on resume, so `run` must
/// reach the children by the same way each time.
///
/// ```
/// # extern crate smithers_core as smithers;
/// # use smithers_core::{*, engine::container};
/// #[component]
/// fn Timed<T>(children: Children<T>) -> Workflow<T> {
///     container(async move |step| {
///         let started = std::time::Instant::now();
///         let value = children.run().await;
///         step.notice(format!("took {:?}", started.elapsed()));
///         value
///     })
/// }
/// # fn main() {}
/// ```
pub fn container<'a, T, F>(run: impl FnOnce(Step) -> F + Send + 'a) -> Flow<'a, T>
where
    F: Future<Output = Result<Recorded<T>, Halt>> + Send + 'a,
{
    Flow::from_future(Box::pin(async { Ok(run(Step { node: Node::current() }).await?.0) }))
}

impl Step {
    /// The element whose code is running, for hooks. `None` outside a run.
    pub fn current() -> Option<Self> {
        Node::try_current().map(|node| Self { node })
    }

    /// The one `T` that all steps of this run share. It is in memory, so a resume gets a new one.
    pub fn run_local<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.node.run.local()
    }

    /// Where it is in the tree, such as `Ralph/#2/Claude(review)`.
    pub fn path(&self) -> String {
        self.node.path()
    }

    /// Its `name` prop.
    pub fn name(&self) -> Option<Arc<str>> {
        self.node.name()
    }

    /// The id of the execution.
    pub fn execution_id(&self) -> &str {
        self.node.execution.db.execution_id()
    }

    /// A number that no other node of the execution has, and that a resume keeps.
    pub fn id(&self) -> i64 {
        self.node.id
    }

    /// Whether an earlier process had started it.
    pub fn is_resumed(&self) -> bool {
        self.node.is_resumed
    }

    /// How often it has failed the execution and been resumed. Each time earns fresh retries.
    pub fn generation(&self) -> u32 {
        self.node.generation
    }

    /// Records a fact for [`recall`](Self::recall), in this process or after a resume.
    ///
    /// It reaches the disk together with whatever else is done before the next `await`. Call
    /// [`sync`](Self::sync) before an effect that a resume must know of. It fails for the few names
    /// that the engine uses itself, such as `result`.
    pub fn remember<T: Serialize>(&self, fact: Fact<T>, value: &T) -> Result<(), Halt> {
        refuse_reserved(&fact)?;
        self.node.remember_json(&fact, encode(value)?.to_string());
        Ok(())
    }

    /// The last value that was remembered for `fact`. One that is not a `T` refuses the resume.
    pub fn recall<T: Recordable>(&self, fact: Fact<T>) -> Result<Option<T>, Halt> {
        self.node.recall(fact)
    }

    /// Records a fact that every step of the execution can recall. All are read on each resume.
    pub fn remember_shared<T: Serialize>(&self, fact: Fact<T>, value: &T) -> Result<(), Halt> {
        self.node.require_recorded()?;
        self.node.session().remember_json(&self.shared(fact), encode(value)?.to_string());
        Ok(())
    }

    /// The last value that any step gave [`remember_shared`](Self::remember_shared) for `fact`.
    pub fn recall_shared<T: Recordable>(&self, fact: Fact<T>) -> Result<Option<T>, Halt> {
        self.node.session().recall(self.shared(fact))
    }

    fn shared<T>(&self, fact: Fact<T>) -> Fact<T> {
        facts::shared(self.node.execution.since, fact)
    }

    /// Waits until everything recorded so far is on disk.
    pub async fn sync(&self) -> Result<(), Halt> {
        self.node.synced().await
    }

    /// The time by the run's clock, in milliseconds since the Unix epoch.
    pub fn now(&self) -> Millis {
        self.node.session().clock.now()
    }

    /// The time at which `duration` will have passed, for [`Waiting::until`].
    pub fn deadline(&self, duration: Duration) -> Millis {
        self.node.session().clock.after(duration)
    }

    /// Records a wait, or finds the one that an earlier process recorded under `name`, whose
    /// deadline then stands. No two waits of one step may share a name.
    pub fn wait(&self, name: &str, waiting: Waiting) -> Wait {
        Wait::open(&self.node, name, waiting)
    }

    /// A remedy for a message, in the words of whatever started the run.
    pub fn advise(&self, remedy: Remedy<'_>) -> String {
        self.node.session().advise(remedy)
    }

    /// Resolves when the run is being stopped. End the work, then return [`Halt::Interrupted`].
    pub async fn interrupted(&self) {
        self.node.interrupter().raised().await;
    }

    /// The run's switch, for work that may outlive the step and must not keep its journal open.
    pub fn interrupter(&self) -> Interrupter {
        self.node.interrupter().clone()
    }

    /// Drops `work` and gives [`Halt::Interrupted`] if the run is stopped while it waits.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        self.node.interrupter().or(work).await
    }

    /// Tells the user something now.
    pub fn notice(&self, text: impl Into<String>) {
        self.node.notice(text.into(), false);
    }

    /// Tells the user something now, and again in the summary.
    pub fn lasting_notice(&self, text: impl Into<String>) {
        self.node.notice(text.into(), true);
    }

    /// Sets or withdraws what the summary says about `topic`, in this process and after each resume.
    pub fn standing_notice(&self, topic: &str, text: Option<String>) {
        if self.node.is_recorded() {
            let text = self.node.secrets().redacted(text);
            summary::set_standing_notice(self.node.session(), topic, text);
        }
    }

    /// The run's secrets, which it redacts from failures, notices, questions, reports and transcripts.
    pub fn secrets(&self) -> &RunSecrets {
        self.node.secrets()
    }

    /// A locked file for watchdog processes to inherit. A resume waits until all have closed it.
    #[doc(hidden)]
    pub fn children_lock(&self) -> Option<Arc<File>> {
        self.node.session().journal().ok()?.children_lock()
    }

    /// Runs a callback that may be called many times, such as one that reports progress.
    pub async fn call<A>(&self, callback: &Callback<'_, A>, argument: A) -> Result<(), Halt> {
        self.node.callback(async { Ok(callback.call_directly(argument).await?) }).await
    }

    /// Runs a callback unless it has run under this `mark`, which commits with its writes.
    pub async fn call_once<A>(
        &self,
        mark: Fact<bool>,
        callback: &Callback<'_, A>,
        argument: A,
    ) -> Result<(), Halt> {
        refuse_reserved(&mark)?;
        self.call_unless_marked(mark, callback, argument).await
    }

    async fn call_unless_marked<A>(
        &self,
        mark: Fact<bool>,
        callback: &Callback<'_, A>,
        argument: A,
    ) -> Result<(), Halt> {
        if self.node.recall(mark.clone())?.is_none() {
            self.call(callback, argument).await?;
            self.node.remember(mark, &true);
        }
        Ok(())
    }

    pub(crate) async fn act_once(
        &self,
        mark: Fact<bool>,
        action: Option<&Action<'_>>,
    ) -> Result<(), Halt> {
        match action {
            Some(action) => self.call_unless_marked(mark, &action.0, ()).await,
            None => Ok(()),
        }
    }
}

/// A resume would take such a fact for the engine's own, and might skip the step's work.
fn refuse_reserved<T>(fact: &Fact<T>) -> Result<(), Halt> {
    let name = fact.name();
    if !facts::is_reserved(name) {
        return Ok(());
    }
    let message =
        format!("the engine stores a fact named `{name}` itself; give this one another name");
    Err(Halt::Failed(Failure::new(message).into_setup_fault()))
}
