//! The agent steps that a note can still reach.

use super::Inspection;
use super::outline::newest_root;
use crate::sqlite::{Connection, ExecutionNo, args};
use crate::{Result, Seq};

impl Inspection {
    /// The node and the path of each step that has called an agent and has not ended, oldest first.
    pub async fn open_agent_steps(&self) -> Result<Vec<(Seq, String)>> {
        if self.execution.status.is_final() {
            return Ok(Vec::new());
        }
        let steps = |connection: &mut Connection, number: ExecutionNo| {
            // Each start from the top adds a root, and the steps under earlier roots never go on.
            let Some(root) = newest_root(connection, number)? else { return Ok(Vec::new()) };
            connection.rows(
                "SELECT task.node, task.path
                 FROM smithers_tasks AS task INDEXED BY smithers_tasks_with_usage
                 CROSS JOIN smithers_nodes AS step ON step.slot = ? + task.node
                 WHERE task.usage IS NOT NULL AND task.slot BETWEEN ? AND ? AND step.end_seq IS NULL
                 GROUP BY task.node ORDER BY task.node",
                args![number.slot(0), number.slot(root), number.last_slot()],
            )
        };
        self.db.read(steps).await
    }
}
