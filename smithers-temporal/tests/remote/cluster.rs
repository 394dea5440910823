//! A Temporal server on loopback, a project with its git remote, and workers.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use smithers::db::Entry;
use smithers::prelude::{Agents, Duration, Workflow, component, workflow};
use smithers::{Children, Event, Runner};
use smithers_temporal::Remote;
use smithers_testkit::{Repository, Sandbox, Variables};

use crate::program::{Running, confined, start, wait_until};

/// Runs the last line of its prompt, which has no `"`, as shell, and answers with what that prints.
const CLAUDE: &str = r#"
say() { printf '{"type":"assistant","message":{"id":"m","content":[{"type":"text","text":"%s"}]}}\n' "$1" >&3; }
exec 3>&1
prompt=$(cat)
echo "$$" >>"$MARKS/calls"
answer=$(eval "$(printf '%s\n' "$prompt" | sed 's/.*"content":"//; s/".*//; s/.*\\n//')")
printf '{"type":"result","subtype":"success","is_error":false,"result":"%s"}\n' "$answer"
"#;

/// Lets a step wait for the test, which writes the mark.
const AWAIT: &str = r#"until [ -e "$MARKS/$1" ]; do sleep 0.1; done"#;

pub struct Cluster {
    pub workers: Vec<Worker>,
    pub server: Option<Running>,
    pub address: String,
    pub repo: Repository,
    pub sandbox: Sandbox,
    pub events: Arc<Mutex<Vec<Event>>>,
}

pub struct Worker {
    pub process: Option<Running>,
    pub sandbox: Sandbox,
}

/// The `<Remote>` of the tests. Only those that lose a worker should come near `lost_after`.
#[component]
pub fn Away(
    address: String,
    #[prop(default = 60)] lost_after: u64,
    children: Children,
) -> Workflow {
    workflow! {
        <Remote queue="q" git="depot" address={address} lost_after={Duration::from_secs(lost_after)}>
            {children}
        </Remote>
    }
}

impl Cluster {
    /// `setup` makes the project's first files.
    pub fn without_server(setup: &str) -> Self {
        let sandbox = Sandbox::new();
        let repo = Repository::new(&sandbox, setup);
        repo.sh(
            "mkdir ../marks; git clone -q --bare . ../depot; git remote add depot $PWD/../depot",
        );
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        Self { workers: Vec::new(), server: None, address, repo, sandbox, events: Arc::default() }
    }

    pub fn new(setup: &str, workers: usize) -> Self {
        let mut cluster = Self::without_server(setup);
        cluster.start_server();
        (0..workers).for_each(|_| cluster.add_worker(&[], Sandbox::env));
        cluster
    }

    pub fn start_server(&mut self) {
        let temporal =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/temporal/bin/temporal");
        assert!(temporal.exists(), "this needs the Temporal server; run `.ci/check-temporal`");
        let (ip, port) = self.address.split_once(':').unwrap();
        let mut server = confined(&self.sandbox, Command::new(temporal));
        server.args(["server", "start-dev", "--headless", "--ip", ip, "--port", port]);
        server.args(["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]);
        server.arg("--db-filename").arg(self.sandbox.path("temporal.db"));
        let log = File::create(self.sandbox.path("server.log")).unwrap();
        server.env("TEMPORAL_VERSION_CHECK_DISABLED", "1");
        let server = self.server.insert(start(server.stdout(log.try_clone().unwrap()).stderr(log)));
        wait_until("the server listens", || {
            assert!(!server.has_ended(), "{:?}", self.sandbox.read("server.log"));
            TcpStream::connect(&self.address).is_ok()
        });
    }

    pub fn add_worker(&mut self, flags: &[&str], env: impl FnOnce(&Sandbox) -> Variables) {
        self.add_worker_for("q", flags, env);
    }

    /// Its steps find its place among the workers in `WORKER`.
    pub fn add_worker_for(
        &mut self,
        queue: &str,
        flags: &[&str],
        env: impl FnOnce(&Sandbox) -> Variables,
    ) {
        let sandbox = Sandbox::new();
        sandbox.fake("claude", CLAUDE);
        sandbox.fake("await", AWAIT);
        let mut worker = confined(&sandbox, Command::new(env!("CARGO_BIN_EXE_smithers-worker")));
        worker.args(["--address", &self.address, "--queue", queue]).args(flags).envs(env(&sandbox));
        worker
            .env("MARKS", self.sandbox.path("marks"))
            .env("WORKER", self.workers.len().to_string());
        let mut process = start(worker.stderr(File::create(sandbox.path("log")).unwrap()));
        wait_until("the worker serves", || {
            assert!(!process.has_ended(), "{:?}", sandbox.read("log"));
            sandbox.read("log").unwrap().contains("serves")
        });
        self.workers.push(Worker { process: Some(process), sandbox });
    }

    pub fn agents(&self) -> Agents {
        Agents::new().dir(self.sandbox.dir()).backoff(Duration::from_millis(10))
    }

    pub fn runner(&self) -> Runner {
        self.runner_with(self.agents())
    }

    pub fn runner_with(&self, agents: Agents) -> Runner {
        let events = Arc::clone(&self.events);
        agents.runner().observe(move |event| events.lock().push(event.clone()))
    }

    /// The lines that steps have written to a mark.
    pub fn marks(&self, name: &str) -> Vec<String> {
        let text = self.sandbox.read(&format!("marks/{name}")).unwrap_or_default();
        text.lines().map(Into::into).collect()
    }

    pub fn mark(&self, name: &str) {
        self.sandbox.write(&format!("marks/{name}"), "");
    }

    /// Every notice and every failed attempt's error, one on each line.
    pub fn said(&self) -> String {
        let line = |event: &Event| match event {
            Event::Notice { text, .. } | Event::StepEnded { error: Some(text), .. } => {
                Some(format!("{text}\n"))
            }
            _ => None,
        };
        self.events.lock().iter().filter_map(line).collect()
    }

    /// What agents said and commands printed.
    pub fn progress(&self) -> Vec<String> {
        let text = |event: &Event| match event {
            Event::StepProgress {
                entry: Entry::Text { text } | Entry::Output { text }, ..
            } => Some(text.clone()),
            _ => None,
        };
        self.events.lock().iter().filter_map(text).collect()
    }

    #[track_caller]
    pub fn assert_no_refs_are_left(&self) {
        let refs = "git for-each-ref refs/smithers/remote";
        assert_eq!(self.repo.sh(&format!("{refs}; cd ../depot; {refs}")), "");
    }
}

/// [`wait_until`], beside a run in the same task.
pub async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect(what);
}
