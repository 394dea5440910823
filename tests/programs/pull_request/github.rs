//! As much of GitHub's API as pull requests need, on loopback.
//!
//! `gh` speaks plain HTTP to the host `github.localhost`, and is given this server as its proxy.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

pub const TOKEN: &str = "dummy-token-0123456789";
const FORK: &str = "/repos/me/fork";

pub struct MockGitHub {
    pub address: SocketAddr,
    pub state: Arc<Mutex<State>>,
}

pub struct State {
    /// The bare repository that stands for the fork.
    remote: PathBuf,
    pub pulls: Vec<Value>,
    /// The method and the path of each request.
    pub requests: Vec<String>,
    /// Whether to open a pull request and then answer with an error.
    pub loses_answers: bool,
}

impl MockGitHub {
    pub fn start(remote: PathBuf) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let state = State { remote, pulls: Vec::new(), requests: Vec::new(), loses_answers: false };
        let state = Arc::new(Mutex::new(state));
        let weak = Arc::downgrade(&state);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(state) = weak.upgrade() else { return };
                // A `gh` that is killed hangs up in the middle.
                _ = serve(stream, &state);
            }
        });
        Self { address, state }
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| {
        let mut fields = head.iter().filter_map(|line| line.split_once(": "));
        fields.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    };
    let mut body = vec![0; header("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    if header("transfer-encoding") == Some("chunked") {
        body = read_chunks(&mut reader)?;
    }
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
    let (method, url) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let target = url.strip_prefix("http://api.github.localhost").unwrap_or(url);

    let (status, answer) = if header("authorization").is_some_and(|it| it.ends_with(TOKEN)) {
        state.lock().answer(method, target, serde_json::from_slice(&body).unwrap_or_default())
    } else {
        (401, json!({"message": "Bad credentials"}))
    };
    let answer = answer.to_string();
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", answer.len());
    write!(stream, "HTTP/1.1 {status} X\r\nConnection: close\r\n{headers}\r\n\r\n{answer}")
}

fn read_chunks(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let mut line = String::new();
        reader.read_line(&mut line)?;
        let size = usize::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
        let mut chunk = vec![0; size + 2];
        reader.read_exact(&mut chunk)?;
        if size == 0 {
            return Ok(body);
        }
        body.extend(&chunk[..size]);
    }
}

impl State {
    fn answer(&mut self, method: &str, target: &str, body: Value) -> (u16, Value) {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        self.requests.push(format!("{method} {path}"));
        match (method, path.strip_prefix(FORK).unwrap_or(path)) {
            ("GET", "") => {
                let parent = json!({"full_name": "them/original"});
                (200, json!({"full_name": "me/fork", "fork": true, "parent": parent}))
            }
            ("GET", "/pulls") => {
                let query = query.replace("%3A", ":").replace("%2F", "/");
                let is_asked_for = |pull: &&Value| {
                    let (head, state) = (&pull["head"]["label"], &pull["state"]);
                    query == format!("head={head}&state={state}").replace('"', "")
                };
                (200, self.pulls.iter().filter(is_asked_for).cloned().collect())
            }
            ("POST", "/pulls") => self.open(body),
            ("PATCH", path) if path.starts_with("/pulls/") => {
                let number: usize = path["/pulls/".len()..].parse().unwrap();
                let pull = &mut self.pulls[number - 1];
                for field in ["title", "body", "base"] {
                    pull[field] = body[field].clone();
                }
                (200, pull.clone())
            }
            ("POST", "/graphql")
                if body["query"].to_string().contains("markPullRequestReadyForReview") =>
            {
                let id = &body["variables"]["id"];
                self.pulls.iter_mut().find(|pull| pull["node_id"] == *id).unwrap()["draft"] =
                    false.into();
                (200, json!({"data": {}}))
            }
            _ => (404, json!({"message": "Not Found"})),
        }
    }

    /// Unlike GitHub it would open a second for the same branch, so that a test sees the attempt.
    fn open(&mut self, mut pull: Value) -> (u16, Value) {
        let label = pull["head"].as_str().unwrap().to_owned();
        let mut git = Command::new("git");
        git.env_clear().arg("-C").arg(&self.remote).args(["rev-parse", "--verify"]);
        let tip = git.arg(label.replace("me:", "refs/heads/")).output().unwrap();
        if !tip.status.success() {
            return (
                422,
                json!({"message": "Validation Failed", "errors": [{"message": "no head"}]}),
            );
        }
        let number = self.pulls.len() + 1;
        pull["head"] = json!({"label": label, "sha": String::from_utf8_lossy(&tip.stdout).trim()});
        pull["number"] = number.into();
        pull["node_id"] = format!("PR_{number}").into();
        pull["state"] = "open".into();
        pull["html_url"] = format!("http://github.localhost/me/fork/pull/{number}").into();
        self.pulls.push(pull.clone());
        if self.loses_answers { (502, json!({"message": "Bad Gateway"})) } else { (201, pull) }
    }
}
