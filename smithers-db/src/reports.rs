//! Findings that a workflow leaves for people.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::engine::now;
use crate::sqlite::{Connection, ExecutionNo, Insert, SqlEnum, args, from_json, seq_of, to_json};
use crate::time::timestamp;
use crate::{Db, Millis, Result, Seq};

/// How much a report matters, from least to most.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// For the record.
    #[default]
    Info,
    /// Worth a look.
    Warning,
    /// Something is wrong.
    Error,
    /// Something is wrong, and cannot wait.
    Critical,
}

impl SqlEnum for Severity {
    const ALL: &[Self] = &[Self::Info, Self::Warning, Self::Error, Self::Critical];
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A report to add.
///
/// ```
/// use smithers_db::{NewReport, Severity};
///
/// let report = NewReport::new("finding", "Unchecked input")
///     .severity(Severity::Warning)
///     .content("`parse` trusts the length field.");
/// assert_eq!(report.data, None);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NewReport {
    /// A category of your choice, such as `progress` or `finding`.
    pub report_type: String,
    /// How much it matters.
    pub severity: Severity,
    /// One line.
    pub title: String,
    /// The text.
    pub content: String,
    /// Anything for programs to read.
    pub data: Option<Value>,
}

impl NewReport {
    /// A report of severity `Info`, with no content yet.
    pub fn new(report_type: impl Into<String>, title: impl Into<String>) -> Self {
        Self { report_type: report_type.into(), title: title.into(), ..Self::default() }
    }

    /// Sets how much it matters.
    #[must_use]
    pub fn severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// Sets the text.
    #[must_use]
    pub fn content(self, content: impl Into<String>) -> Self {
        Self { content: content.into(), ..self }
    }

    /// Sets the data.
    #[must_use]
    pub fn data(self, data: impl Into<Value>) -> Self {
        Self { data: Some(data.into()), ..self }
    }
}

/// A stored report.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Report {
    /// Its id within the execution.
    pub id: Seq,
    /// Its category.
    #[serde(rename = "type")]
    pub report_type: String,
    /// How much it matters.
    pub severity: Severity,
    /// One line.
    pub title: String,
    /// The text.
    pub content: String,
    /// Anything for programs to read.
    pub data: Option<Value>,
    /// When it was stored.
    pub created_at: Timestamp,
}

/// An execution's reports. See [`Db::vcs`].
#[derive(Clone, Debug)]
pub struct Vcs {
    pub(crate) db: Db,
}

impl Vcs {
    /// Adds a report, and gives its id.
    pub async fn add_report(&self, report: NewReport) -> Result<Seq> {
        self.db.backend().add_report(report).await
    }

    /// Every report, oldest first.
    pub async fn reports(&self) -> Result<Vec<Report>> {
        let all = |connection: &mut Connection, number: ExecutionNo| {
            let rows = connection.rows(
                "SELECT * FROM smithers_reports WHERE slot BETWEEN ? AND ? ORDER BY slot",
                args![number.first_slot(), number.last_slot()],
            )?;
            rows.into_iter().map(decode).collect()
        };
        self.db.read(all).await
    }
}

type Columns = (i64, Millis, String, u32, String, String, Option<String>);

fn decode((slot, at, report_type, severity, title, content, data): Columns) -> Result<Report> {
    Ok(Report {
        id: seq_of(slot),
        report_type,
        severity: Severity::from_code(severity)?,
        title,
        content,
        data: data.as_deref().map(from_json).transpose()?,
        created_at: timestamp(at),
    })
}

const INSERT: Insert =
    Insert { head: "INSERT INTO smithers_reports VALUES", row: "(?,?,?,?,?,?,?)", tail: "" };

pub(crate) fn write(
    connection: &mut Connection,
    number: ExecutionNo,
    reports: Vec<(Seq, NewReport)>,
) -> Result<()> {
    connection.insert(&INSERT, reports, |values, (id, report)| {
        values.bind(number.slot(id)).bind(now()).bind(report.report_type);
        values.bind(report.severity.code()).bind(report.title).bind(report.content);
        values.bind(report.data.as_ref().map(to_json));
    })
}
