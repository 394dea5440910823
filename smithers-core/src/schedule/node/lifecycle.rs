//! Running a node from its opening to its end.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use serde_json::Value;
use smithers_db::engine::{Ending, NodeKind};

use super::{Activity, Node};
use crate::failure::{Failure, Halt};
use crate::journal::encode_result;
use crate::reactive;
use crate::reactive::{Background, Created, Owner, Scope, Transaction};
use crate::schedule::evaluate::poll_catching;
use crate::schedule::flow::NodeFuture;
use crate::secrets::Redact;

/// Deeper than any real workflow, and shallow enough for a thread's stack.
const MAX_DEPTH: usize = 200;

/// Disposes of what a node owns, also when the run's future is dropped.
struct Disposal<'n>(&'n Arc<Node>);

impl Drop for Disposal<'_> {
    fn drop(&mut self) {
        if !self.0.scope.is_empty() {
            _ = self.0.enter(|| self.0.scope.dispose());
        }
    }
}

impl Node {
    /// Runs `body` with this as the [current](Self::current) node.
    pub fn enter<R>(self: &Arc<Self>, body: impl FnOnce() -> R) -> R {
        let _span = self.span.enter();
        reactive::with_owner(Some(self.clone()), body)
    }

    /// Runs `work` as this node, waits for what holds it open, and records how it ended.
    pub fn drive<'a>(self: Arc<Self>, mut work: NodeFuture<'a>) -> NodeFuture<'a> {
        Box::pin(async move {
            let disposal = Disposal(&self);
            let mut result = if self.depth < MAX_DEPTH {
                poll_fn(|cx| self.enter(|| poll_catching(work.as_mut(), cx))).await
            } else {
                Err(Halt::fail(format!(
                    "nodes are nested more than {MAX_DEPTH} deep; does a component contain \
                     itself? Repeat work with `<Ralph>` instead"
                )))
            };
            self.enter(|| drop(work));
            if !is_cut_short(&result) && self.is_held() {
                result = Box::pin(self.released()).await.and(result);
            }
            let result = self.close(result, disposal);
            // This is where a step's result is committed before anything can use it.
            let syncs_end = self.state.lock().syncs_end;
            if syncs_end {
                self.synced().await?;
            }
            result
        })
    }

    fn close(
        self: &Arc<Self>,
        mut result: Result<Value, Halt>,
        disposal: Disposal<'_>,
    ) -> Result<Value, Halt> {
        if !self.scope.is_empty() {
            let stays_open = matches!(result, Err(Halt::Interrupted));
            if let Err(error) = self.clean_up(stays_open)
                && !is_cut_short(&result)
            {
                result = Err(error.context("`on_cleanup` failed").into());
            }
        }
        drop(disposal);
        self.abandon_tasks();
        self.end(result)
    }

    /// A node that stays open is cleaned up again after the resume, so only that time may store.
    fn clean_up(self: &Arc<Self>, stays_open: bool) -> anyhow::Result<()> {
        let writes = Transaction::new(None);
        self.enter(|| {
            writes.enter(|| self.scope.clean_up())?;
            if stays_open { writes.commit_in_memory() } else { writes.commit() }
        })
    }

    /// Puts the node's end, with its result, in the next commit, and passes the result on.
    pub fn end(self: &Arc<Self>, mut result: Result<Value, Halt>) -> Result<Value, Halt> {
        if self.is_root && matches!(result, Err(Halt::Break(_) | Halt::Continue)) {
            result =
                Err(Halt::fail("a `<Break>` or `<Continue>` was reached outside any `<Ralph>`"));
        }
        if let Err(Halt::Failed(failure)) = &mut result {
            self.locate(failure);
        }
        if self.is_transparent || !self.is_recorded() {
            return result;
        }
        let keeps_value = self.is_value_used || self.kind() == NodeKind::Step;
        if let Some((ending, value)) = encode_result(&result, keeps_value) {
            self.notice_stored_secret(value.as_deref());
            if ending == Ending::Done {
                self.session().queue.drop_last_facts(self.id);
            }
            self.save(Some(self.session().node_end(ending, value, self.activity().worked)));
        }
        result
    }

    fn notice_stored_secret(self: &Arc<Self>, stored: Option<&str>) {
        if stored.is_some_and(|value| self.secrets().redactor().finds(value)) {
            let text = "its value holds a secret, which is stored as it is because a resume reads \
                        it back; read the secret where it is used, or pass it in a file";
            self.notice(text.into(), true);
        }
    }

    /// Readies a failure to be stored and shown: says where it happened, and redacts it.
    pub fn locate(self: &Arc<Self>, failure: &mut Failure) {
        failure.locate(|| (self.path(), self.location()));
        failure.redact(&self.secrets().redactor());
    }

    /// Runs `work` as a callback: alone, unseen until it returns, and then all at once.
    ///
    /// The caller records that it ran before its next `await`, so the two share a commit.
    pub async fn callback<T>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, Halt>>,
    ) -> Result<T, Halt> {
        let callback = self.callback_with_commit(work, Transaction::commit);
        let (value, ()) = self.interrupter().or(callback).await??;
        Ok(value)
    }

    /// A callback that no interruption drops, and whose writes `commit` commits.
    pub async fn callback_with_commit<T, C>(
        self: &Arc<Self>,
        work: impl Future<Output = Result<T, Halt>>,
        commit: impl FnOnce(&Transaction) -> anyhow::Result<C>,
    ) -> Result<(T, C), Halt> {
        // Even a free lock may make tokio yield, which would end the commit that is gathering.
        let _turn = match self.run.callback_turn.try_lock() {
            Ok(turn) => turn,
            Err(_) => self.run.callback_turn.lock().await,
        };
        let writes = Transaction::new(None);
        let mut work = pin!(work);
        let _running = self.begin_user_code();
        let value = poll_fn(|cx| writes.enter(|| poll_catching(work.as_mut(), cx))).await?;
        Ok((value, commit(&writes)?))
    }
}

fn is_cut_short(result: &Result<Value, Halt>) -> bool {
    matches!(result, Err(Halt::Failed(_) | Halt::Interrupted))
}

impl Owner for Node {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn parent(&self) -> Option<Arc<dyn Owner>> {
        self.parent.clone().map(|parent| parent as _)
    }

    fn start(self: Arc<Self>, future: Background) -> anyhow::Result<()> {
        self.start_in_background(future)
    }

    fn changed_state(&self) {
        self.note_activity(Activity { worked: true, changed_state: true });
    }

    fn holds_changed_signal(self: Arc<Self>, created: Created) {
        // A step or a statement that is cut short runs again from its start, and makes its own anew.
        if !matches!(self.kind(), NodeKind::Step | NodeKind::Statement) {
            self.mark_unresumable(|| {
                format!("the signal created at {created} had changed, and is not recorded")
            });
        }
    }
}
