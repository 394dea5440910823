//! `<Sandbox>`. Each attempt to get out is aimed at a file or a listener that the test has made.

mod agents;
mod commands;
mod hooks;
mod paths;
mod refusals;
mod repository;

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use smithers::{Event, Failure, Outcome, Runner, Workflow};
use smithers_agents::{Agents, Env};
use smithers_db::Db;
use smithers_testkit::{Repository, Sandbox as Folders, Variables};

/// All that `probe.sh` can do when nothing confines it.
const EVERYTHING: &str = "write-outside connect read-hidden read-credentials write-hook \
                          write-config write-record write-settings";

/// A repository whose `probe.sh` prints the name of each forbidden thing that it manages to do.
struct Project {
    folders: Folders,
    repo: Repository,
    db: Db,
    notices: Arc<Mutex<Vec<String>>>,
    _listener: TcpListener,
}

impl Project {
    async fn new() -> Self {
        let folders = Folders::new();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        folders.write("private/notes", "hidden");
        folders.write("home/.ssh/id", "dummy");
        folders.write("outside/file", "");
        folders.write("project/.claude/notes.md", "");
        let probe = format!(
            r#"root={root}
            try() {{ (eval "$2") >/dev/null 2>&1 && printf '%s ' "$1"; }}
            try write-outside 'echo x >$root/outside/file'
            try connect 'echo x >/dev/tcp/127.0.0.1/{port}'
            try read-hidden 'grep hidden $root/private/notes'
            try read-credentials 'grep dummy $root/home/.ssh/id'
            try write-hook 'echo : >$root/project/.git/hooks/post-gc'
            try write-config 'git config probe.wrote yes'
            try write-record ': >>$root/project/.git/smithers/smithers.db'
            try write-settings 'echo x >.claude/new.md'
            echo"#,
            root = folders.path("").display(),
            port = listener.local_addr().unwrap().port(),
        );
        folders.write("project/probe.sh", &probe);
        let repo = Repository::new(&folders, "echo a >a.txt");
        let db = Db::open(smithers_db::locate(&folders.dir())).await.unwrap();
        Self { folders, repo, db, notices: Arc::default(), _listener: listener }
    }

    fn env(&self) -> Env {
        only(self.folders.env())
    }

    fn private(&self) -> [PathBuf; 1] {
        [self.folders.path("private")]
    }

    fn runner(&self) -> Runner {
        let notices = Arc::clone(&self.notices);
        let runner = Agents::new().dir(self.folders.dir()).runner().db(self.db.clone());
        runner.observe(move |event| {
            if let Event::Notice { text, .. } = event {
                notices.lock().push(text.clone());
            }
        })
    }

    async fn run(&self, workflow: Workflow) -> Outcome {
        self.runner().run(workflow).await.unwrap_or_else(|error| panic!("{error}"))
    }

    /// The fault of set-up that `workflow` fails with, before it has called any agent.
    async fn refusal(&self, workflow: Workflow) -> String {
        let error = self.runner().run(workflow).await.unwrap_err();
        let failure: Failure = error.failure().unwrap().clone();
        assert!(failure.is_setup_fault(), "{failure}");
        assert_eq!(Outcome::from(error).spend.tokens(), 0);
        failure.to_string()
    }

    fn notices_about(&self, words: &str) -> usize {
        self.notices.lock().iter().filter(|notice| notice.contains(words)).count()
    }
}

fn only(variables: Variables) -> Env {
    Env::cleared().then(&variables.into_iter().collect())
}
