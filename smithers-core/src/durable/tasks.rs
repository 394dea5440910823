//! The one task mechanism: steps' attempts and users' own tasks are the same rows.

use std::sync::Arc;

use smithers_db::{Entry, Seq, TaskRow, TaskStatus, TranscriptRow, Usage, now};

use super::Session;
use crate::schedule::{Hold, Node};

pub(super) struct OpenTask {
    row: TaskRow,
    transcript_length: u64,
    /// A user's task keeps its component open. An attempt is inside its step anyway.
    hold: Option<Hold>,
}

impl OpenTask {
    fn holds(&self, node: &Arc<Node>) -> bool {
        self.hold.as_ref().is_some_and(|hold| Arc::ptr_eq(&hold.0, node))
    }
}

impl Session {
    pub fn start_task(
        &self,
        node: &Arc<Node>,
        component_type: Arc<str>,
        component_name: Option<Arc<str>>,
        usage: Option<Usage>,
        hold: Option<Hold>,
    ) -> (Seq, Arc<str>) {
        node.mark_worked();
        let path: Arc<str> = node.path().into();
        let id = self.write(|books| {
            let row = TaskRow {
                id: books.tick(),
                node: node.id,
                path: Arc::clone(&path),
                iteration: node.iteration,
                component_type,
                component_name,
                status: TaskStatus::Running,
                started_at: now(),
                ended: None,
                usage,
                error: None,
            };
            let id = row.id;
            usage.iter().for_each(|usage| books.spend.add(usage));
            (books.iteration, books.in_use) = (node.iteration, true);
            books.next.batch.tasks.push(row.clone());
            books.tasks.insert(id, OpenTask { row, transcript_length: 0, hold });
            id
        });
        (id, path)
    }

    /// A task of the user's own, which holds open the component or iteration around `node`.
    pub fn register_task(&self, node: &Arc<Node>, component_type: &str, name: Option<&str>) -> Seq {
        let hold = Some(Hold::new(node.holder()));
        self.start_task(node, component_type.into(), name.map(Into::into), None, hold).0
    }

    pub fn set_usage(&self, id: Seq, usage: Usage) {
        self.write(|books| {
            let Some(task) = books.tasks.get_mut(&id) else { return };
            task.row.usage.replace(usage).iter().for_each(|old| books.spend.remove(old));
            books.spend.add(&usage);
            books.next.batch.tasks.push(task.row.clone());
        });
    }

    pub fn add_entry(&self, id: Seq, entry: Entry) {
        let bytes = match &entry {
            Entry::ToolCall { input, .. } => input.to_string().len(),
            Entry::Prompt { text }
            | Entry::Text { text }
            | Entry::ToolResult { text, .. }
            | Entry::Output { text }
            | Entry::Notice { text } => text.len(),
            _ => 0,
        };
        self.write(|books| {
            let Some(task) = books.tasks.get_mut(&id) else { return };
            let row = TranscriptRow { task: id, index: task.transcript_length, at: now(), entry };
            task.transcript_length += 1;
            books.next.transcript_bytes += bytes;
            books.next.batch.transcript.push(row);
        });
    }

    /// Gives how long the task took, or `None` if it is not running.
    pub fn end_task(&self, id: Seq, status: TaskStatus, error: Option<String>) -> Option<i64> {
        let (duration, hold) = self.write(|books| {
            let OpenTask { row, hold, .. } = books.tasks.remove(&id)?;
            let (at, started_at) = (now(), row.started_at);
            let ended = Some((books.tick(), at));
            books.steps += u64::from(status == TaskStatus::Completed);
            books.next.batch.tasks.push(TaskRow { status, ended, error, ..row });
            Some((at - started_at, hold))
        })?;
        drop(hold);
        Some(duration)
    }

    /// The name, or else the type, of each task that holds `holder` open, oldest first.
    pub(super) fn tasks_holding(&self, holder: &Arc<Node>) -> Vec<String> {
        let books = self.books();
        let mut tasks: Vec<_> = books.tasks.values().filter(|task| task.holds(holder)).collect();
        tasks.sort_by_key(|task| task.row.id);
        let rows = tasks.iter().map(|task| &task.row);
        rows.map(|row| row.component_name.as_ref().unwrap_or(&row.component_type).to_string())
            .collect()
    }

    /// Fails the tasks that hold a node which is ending without them.
    pub fn abandon_tasks(&self, holder: &Arc<Node>) {
        self.abandon(|task| task.holds(holder));
    }

    pub(super) fn abandon_all_tasks(&self) {
        self.abandon(|_| true);
    }

    fn abandon(&self, which: impl Fn(&OpenTask) -> bool) {
        let ids: Vec<_> =
            self.books().tasks.values().filter(|t| which(t)).map(|t| t.row.id).collect();
        for id in ids {
            self.end_task(id, TaskStatus::Failed, Some("its component ended without it".into()));
        }
    }
}
