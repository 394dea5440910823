//! How an execution was started.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::sqlite::{Connection, ExecutionNo};

/// How an execution was started: enough to recognise the same command, and to run it again.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The workflow's name.
    pub workflow: String,
    /// The working directory.
    pub dir: PathBuf,
    /// The parsed parameters, in a form that is equal for the same command.
    pub params: String,
    /// The executable.
    pub exe: PathBuf,
    /// Its arguments.
    pub args: Vec<OsString>,
}

impl Launch {
    pub(crate) fn record(&self, connection: &mut Connection, number: ExecutionNo) {
        let mut command = self.exe.as_os_str().as_bytes().to_vec();
        for argument in &self.args {
            command.push(0);
            command.extend(argument.as_bytes());
        }
        connection.defer(
            "UPDATE smithers_executions SET workflow = ?, dir = ?, params = ?, command = ?
             WHERE number = ?",
            |values| {
                values.bind(&self.workflow).bind(self.dir_bytes()).bind(&self.params);
                values.bind(command).bind(number.0)
            },
        );
    }

    pub(super) fn dir_bytes(&self) -> &[u8] {
        self.dir.as_os_str().as_bytes()
    }

    pub(super) fn decode(workflow: String, dir: &[u8], params: String, command: &[u8]) -> Self {
        let mut words = command.split(|&byte| byte == 0).map(OsStr::from_bytes);
        Self {
            workflow,
            dir: OsStr::from_bytes(dir).into(),
            params,
            exe: words.next().unwrap_or_default().into(),
            args: words.map(OsString::from).collect(),
        }
    }
}
