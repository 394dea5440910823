// The plugin that Smithers gives OpenCode. Smithers puts `const step = …` before this text.
//
// It narrows the configuration that OpenCode has resolved, and prints what the protocol leaves out
// as notifications among the protocol's own.

const notify = (method, params) =>
  process.stdout.write(JSON.stringify({ jsonrpc: "2.0", method, params }) + "\n");

const matches = (pattern, name) => {
  const escaped = pattern.replace(/[.+^${}()|[\]\\]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll("*", ".*").replaceAll("?", ".")}$`).test(name);
};

const asTable = (rules) => (typeof rules === "string" ? { "*": rules } : (rules ?? {}));

// The last rule that matches wins, so a rule that is set again must move to the end.
const append = (table, key, value) => {
  delete table[key];
  table[key] = value;
};

// The user's rules for one tool. What they allow becomes `allowed`. Nobody is there to be asked, so
// the rest is denied.
const rewrite = (rules, allowed, table = {}) => {
  for (const [pattern, action] of Object.entries(asTable(rules))) {
    append(table, pattern, action === "allow" ? allowed : "deny");
  }
  return table;
};

// The step's tools alone, each of which asks Smithers unless the user's rules deny the call.
const onlyAllowed = (layers) => {
  const permission = { "*": "deny" };
  for (const name of [...step.allowed, "external_directory"]) {
    const table = { "*": "ask" };
    if (name === "read") {
      // OpenCode's own default.
      Object.assign(table, { "*.env": "deny", "*.env.*": "deny", "*.env.example": "ask" });
    }
    for (const [key, rules] of layers.flatMap((layer) => Object.entries(asTable(layer)))) {
      if (matches(key, name)) rewrite(rules, "ask", table);
    }
    permission[name] = table;
  }
  return permission;
};

const allButDenied = (layers) => {
  const permission = { external_directory: "allow" };
  for (const [key, rules] of layers.flatMap((layer) => Object.entries(asTable(layer)))) {
    append(permission, key, rewrite(rules, "allow", { ...asTable(permission[key]) }));
  }
  for (const name of step.denied) append(permission, name, "deny");
  return permission;
};

const narrow = step.hasOtherTools ? allButDenied : onlyAllowed;

export default async () => ({
  config: async (config) => {
    const shared = config.permission;
    config.permission = narrow([shared]);
    config.agent ??= {};
    for (const agent of Object.values(config.agent)) {
      agent.permission = narrow([shared, agent.permission]);
    }
    // A title costs a model call, whose usage is not reported.
    config.agent.title = { disable: true };
    // Otherwise a refused call ends the turn.
    config.experimental = { ...config.experimental, continue_loop_on_deny: true };
    for (const server of Object.values(config.mcp ?? {})) server.enabled = false;

    const { permission } = config.agent[config.default_agent ?? "build"] ?? config;
    const isWithdrawn = (name) => Object.entries(asTable(permission[name])).at(-1)?.join() === "*,deny";
    notify("_smithers/ready", { withdrawn: step.allowed.filter(isWithdrawn) });
  },

  // Its request to read a file does not name the file.
  "tool.execute.before": async ({ sessionID, callID }, { args }) => {
    const path = args?.filePath ?? args?.path;
    if (typeof path !== "string") return;
    const update = { sessionUpdate: "tool_call_update", toolCallId: callID, locations: [{ path }] };
    notify("session/update", { sessionId: sessionID, update });
  },

  event: async ({ event: { type, properties } }) => {
    if (type === "message.part.updated" && properties.part.type === "step-finish") {
      notify("_smithers/call", properties.part);
    } else if (type === "session.status" && properties.status.type === "retry") {
      const { attempt, message, next } = properties.status;
      notify("_smithers/retry", { attempt, message, waitMs: Math.max(0, Math.round(next - Date.now())) });
    } else if (type === "session.error") {
      notify("_smithers/error", { status: properties.error?.data?.statusCode });
    }
  },
});
