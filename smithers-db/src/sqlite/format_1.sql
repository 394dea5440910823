-- A `slot` is an execution's number times 2^40, plus a moment on that execution's clock.
-- Times are milliseconds since the Unix epoch.

CREATE TABLE smithers_format (version INTEGER NOT NULL);
INSERT INTO smithers_format VALUES (1);

CREATE TABLE smithers_executions (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    -- Running totals, so that a resume scans nothing.
    clock INTEGER NOT NULL DEFAULT 0,
    iteration INTEGER NOT NULL DEFAULT 0,
    completed_tasks INTEGER NOT NULL DEFAULT 0,
    moved_at INTEGER,
    active_at INTEGER,
    -- The rest is null until an engine runs the execution.
    status INTEGER,
    reason TEXT,
    pid INTEGER,
    started_at INTEGER,
    ended_at INTEGER,
    forked_from TEXT,
    workflow TEXT,
    dir BLOB,
    params TEXT,
    -- The executable and its arguments, separated by zero bytes.
    command BLOB
);

CREATE TABLE smithers_nodes (
    slot INTEGER PRIMARY KEY,
    parent INTEGER,
    kind INTEGER,
    label TEXT,
    shape INTEGER,
    position INTEGER,
    cursor INTEGER,
    detail TEXT,
    reopened INTEGER,
    started_at INTEGER,
    end_seq INTEGER,
    ended_at INTEGER,
    ending INTEGER,
    worked INTEGER,
    value TEXT
);
CREATE INDEX smithers_nodes_by_parent ON smithers_nodes (parent);

CREATE TABLE smithers_tasks (
    slot INTEGER PRIMARY KEY,
    node INTEGER,
    path TEXT,
    iteration INTEGER,
    component_type TEXT,
    component_name TEXT,
    status INTEGER,
    started_at INTEGER,
    end_seq INTEGER,
    ended_at INTEGER,
    usage TEXT,
    error TEXT
);
CREATE INDEX smithers_tasks_running ON smithers_tasks (slot) WHERE status = 0;
CREATE INDEX smithers_tasks_with_usage ON smithers_tasks (slot) WHERE usage IS NOT NULL;

CREATE TABLE smithers_transitions (
    slot INTEGER PRIMARY KEY,
    execution INTEGER,
    key TEXT,
    -- The slot of the key's last full value. If it is this row's own, `body` is that value, or
    -- null for a deletion. Otherwise `body` is a patch on the key's row before.
    base INTEGER,
    txn INTEGER,
    trigger TEXT,
    moved INTEGER,
    at INTEGER,
    body TEXT
);
CREATE INDEX smithers_transitions_by_key ON smithers_transitions (execution, key);

CREATE TABLE smithers_reports (
    slot INTEGER PRIMARY KEY,
    at INTEGER,
    type TEXT,
    severity INTEGER,
    title TEXT,
    content TEXT,
    data TEXT
);

CREATE TABLE smithers_transcript (
    task INTEGER,
    position INTEGER,
    at INTEGER,
    entry TEXT,
    UNIQUE (task, position)
);

CREATE TABLE smithers_inbox (
    id INTEGER PRIMARY KEY,
    execution INTEGER NOT NULL,
    sent_at INTEGER NOT NULL,
    handled_at INTEGER,
    refusal TEXT,
    message TEXT NOT NULL
);
CREATE INDEX smithers_inbox_pending ON smithers_inbox (execution) WHERE handled_at IS NULL;
