//! The client of the Agent Client Protocol.

mod copilot;
mod gemini;
mod permissions;
mod protocol;
mod set_up;

use serde_json::{Value, json};
use smithers_agents::AcpAgent;
use smithers_agents::agent::{Event, Outcome, Request};
use smithers_testkit::Sandbox;

use crate::{request_in, run};

/// `answer` and `fail` respond to the client's next request. `get` waits for any line from it.
pub(crate) const PRELUDE: &str = r#"
get() { IFS= read -r line || exit 0; printf '%s\n' "$line" >>../received; }
id() { id=${line#*\"id\":}; id=${id%%,*}; }
answer() { get; id; printf '{"id":%s,"result":%s}\n' "$id" "$1"; }
fail() { get; id; printf '{"id":%s,"error":%s}\n' "$id" "$1"; }
update() { printf '{"method":"session/update","params":{"sessionId":"s1","update":%s}}\n' "$1"; }
say() { update "{\"sessionUpdate\":\"agent_message_chunk\",\"content\":{\"text\":\"$1\"}}"; }
hello() { answer '{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}'; }
prompt() { get; id; }
begin() { hello; answer '{"sessionId":"s1"}'; prompt; }
end() { printf '{"id":%s,"result":{"stopReason":"%s"%s}}\n' "$id" "${1:-end_turn}" "$2"; }
"#;

/// An agent played by a shell script.
struct StandIn {
    sandbox: Sandbox,
    request: Request,
}

impl StandIn {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let request = request_in(&sandbox, sandbox.env(), "Work.");
        Self { sandbox, request }
    }

    async fn play(&self, script: &str) -> (Outcome, Vec<Event>) {
        self.play_as(&AcpAgent::new("acme", ["acme"]), script).await
    }

    async fn play_as(&self, agent: &AcpAgent, script: &str) -> (Outcome, Vec<Event>) {
        self.sandbox.write("received", "");
        self.sandbox.fake(smithers_agents::Agent::name(agent), &format!("{PRELUDE}{script}"));
        run(agent, &self.request).await
    }

    /// The messages that the latest script read.
    fn received(&self) -> Vec<Value> {
        let lines = self.sandbox.read("received").unwrap();
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A line of script that prints `message`.
fn print(message: &Value) -> String {
    format!("printf '%s\\n' '{message}'\n")
}

/// Lines of script that ask permission for a call, and wait for the answer.
fn ask(call: Value) -> String {
    let options = ["allow_always", "allow_once", "reject_once"]
        .map(|kind| json!({"kind": kind, "optionId": format!("id of {kind}")}));
    let params = json!({"sessionId": "s1", "toolCall": call, "options": options});
    print(&json!({"id": "p", "method": "session/request_permission", "params": params})) + "get\n"
}
