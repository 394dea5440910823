//! The JSON that the `--notify` command reads.

use std::path::PathBuf;

use serde_json::{Value, json};
use smithers_core::Outcome;
use smithers_core::engine::RunSecrets;
use smithers_db::Millis;
use smithers_report::{labels, shell, text};

use super::waits::{Due, Wait};
use crate::launcher::invocation::Invocation;
use crate::launcher::output::{json, totals};

/// The most of a reason or a question that is sent, and the most of that which `text` repeats.
const DETAIL_COLUMNS: usize = 2000;
const TEXT_COLUMNS: usize = 300;

/// Words the messages about one run.
pub struct Messages {
    workflow: String,
    dir: PathBuf,
    /// `--db`, if it was given.
    database: Option<PathBuf>,
    /// `None` if the run was refused before one was chosen.
    execution: Option<String>,
    secrets: RunSecrets,
}

impl Messages {
    pub fn new(invocation: &Invocation, execution: Option<&str>, secrets: RunSecrets) -> Self {
        Self {
            workflow: labels::workflow(&invocation.launch.workflow).to_owned(),
            dir: invocation.launch.dir.clone(),
            database: invocation.named_database(),
            execution: execution.map(str::to_owned),
            secrets,
        }
    }

    pub fn outcome(&self, outcome: &Outcome) -> String {
        let mut fields = json::outcome_fields(outcome);
        let totals = totals(outcome.iterations, outcome.steps, &outcome.spend);
        let status = fields["status"].as_str().unwrap_or_default();
        let mut text = format!("{status}: {totals}");
        if let Some(reason) = outcome.reason() {
            text += &format!(". {}", self.detail(&labels::brief_reason(&reason), TEXT_COLUMNS));
            fields["reason"] = self.detail(&reason, DETAIL_COLUMNS).into();
        }
        self.finish(fields, &text)
    }

    /// For a run that did not reach its own end.
    pub fn early_end(&self, status: &str, code: u8, reason: &str) -> String {
        let fields = json::early_fields(status, code, &self.detail(reason, DETAIL_COLUMNS));
        self.finish(fields, &format!("{status}: {}", self.detail(reason, TEXT_COLUMNS)))
    }

    pub fn died(&self) -> String {
        let command = format!("smithers resume {}", self.target());
        let text = format!("died: its process was killed, or crashed. `{command}` goes on");
        self.finish(json!({ "event": "died", "command": command }), &text)
    }

    pub fn wait(&self, due: &Due, now: Millis) -> String {
        let Due { wait: Wait { request, path, waiting, .. }, others } = due;
        let mut text = self.detail(&labels::waiting(waiting, now), TEXT_COLUMNS);
        let mut fields = json!({
            "path": self.detail(path, DETAIL_COLUMNS),
            "until": waiting.until,
            "others": others,
        });
        match &waiting.question {
            Some(question) => {
                fields["event"] = "question".into();
                fields["request"] = json!(request);
                fields["prompt"] = self.detail(question.prompt(), DETAIL_COLUMNS).into();
                fields["command"] = shell::how_to_answer(question, *request, &self.target()).into();
            }
            None => {
                fields["event"] = "wait".into();
                fields["reason"] = self.detail(&waiting.reason, DETAIL_COLUMNS).into();
                text.insert_str(0, "waits: ");
            }
        }
        if *others > 0 {
            text += &format!(" (and {others} more)");
        }
        self.finish(fields, &text)
    }

    /// Redacts before it cuts, as the start of a secret would not be recognised.
    fn detail(&self, text: &str, columns: usize) -> String {
        let mut text = text.to_owned();
        self.secrets.redactor().redact(&mut text);
        text::cut(&text::safe(&text), columns).into_owned()
    }

    fn target(&self) -> String {
        shell::target(self.execution.as_deref().unwrap_or_default(), self.database.as_deref())
    }

    /// `fields` and those that every message has, on one line. `text` follows the workflow's name.
    fn finish(&self, mut fields: Value, text: &str) -> String {
        fields["workflow"] = json!(self.workflow);
        fields["execution"] = json!(self.execution);
        fields["dir"] = self.dir.to_string_lossy().into();
        fields["text"] = text::line(&format!("{} {text}", self.workflow), usize::MAX).into();
        self.secrets.redactor().redact_json(&mut fields);
        text::safe_json(&fields.to_string()).into_owned()
    }
}
