-- The new columns come first, as SQLite reads the whole schema again after each.

-- The variables of the `let` that binds the node, with spaces between them.
ALTER TABLE smithers_nodes ADD COLUMN variables TEXT;

-- The model that an attempt called. Format 1 kept it as the task's name, unless the step had one.
ALTER TABLE smithers_tasks ADD COLUMN model TEXT;
UPDATE smithers_tasks SET model = component_name
    WHERE usage IS NOT NULL AND NOT instr(path, '(' || component_name || ')');

-- The id of the node whose code changed the key, or 0 if no run did.
ALTER TABLE smithers_transitions ADD COLUMN writer INTEGER;

-- The facts in which a `<Try>` counts what it has caught.
CREATE INDEX smithers_nodes_caught ON smithers_nodes (slot)
    WHERE kind = 8 AND label = 'caught failures';

-- For operators: the waits that are open, each `for`, and the nodes that failed, were denied or
-- exited with an error. A step that goes well is in none of these.
CREATE INDEX smithers_nodes_waiting ON smithers_nodes (slot) WHERE kind = 9 AND end_seq IS NULL;
CREATE INDEX smithers_nodes_for ON smithers_nodes (slot) WHERE kind = 3 AND instr(label, 'for');
CREATE INDEX smithers_nodes_setbacks ON smithers_nodes (slot, ending)
    WHERE (ending = 1 OR (kind = 2 AND (instr(value, '{"approved":false,"note":') = 1
        OR (instr(value, '"exit_code":') AND NOT instr(value, '"exit_code":0')))));

-- The changes of signals that have no name. Its columns mean what those of smithers_transitions do.
CREATE TABLE smithers_signals (
    slot INTEGER PRIMARY KEY,
    execution INTEGER,
    key TEXT,
    base INTEGER,
    body TEXT
);
CREATE INDEX smithers_signals_by_key ON smithers_signals (execution, key);

-- The files of a directory before and after a step's attempt, as the JSON of two checkpoints.
CREATE TABLE smithers_changes (
    slot INTEGER PRIMARY KEY,
    node INTEGER,
    path TEXT,
    dir BLOB,
    before TEXT,
    after TEXT,
    ended INTEGER,
    is_shared INTEGER,
    outsiders TEXT,
    -- For work that a kill cut short, the process's last sign of life.
    killed_at INTEGER
);
CREATE INDEX smithers_changes_by_dir ON smithers_changes (dir);

-- The keys that a workflow carries from one execution to the next.
CREATE TABLE smithers_remembered (
    id INTEGER PRIMARY KEY,
    workflow TEXT NOT NULL,
    project BLOB NOT NULL,
    is_scripted INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    UNIQUE (workflow, project, is_scripted, key)
);

-- The executions that have used such a key.
CREATE TABLE smithers_remembered_uses (
    remembered INTEGER NOT NULL,
    execution INTEGER NOT NULL,
    -- The key's newest transition that has been merged. NULL before that, and while an undo stands.
    merged_slot INTEGER,
    -- The execution's own value, when its changes were last merged into the remembered one.
    merged TEXT NOT NULL,
    UNIQUE (remembered, execution)
);

-- The folder that the database was last used in, by which a move or a copy is noticed.
CREATE TABLE smithers_home (dir BLOB NOT NULL);

-- Each time that a process took an execution over, with how the one before had left it.
CREATE TABLE smithers_resumes (
    execution INTEGER NOT NULL,
    moment INTEGER NOT NULL,
    status INTEGER NOT NULL,
    reason TEXT,
    stopped_at INTEGER NOT NULL,
    resumed_at INTEGER NOT NULL
);
CREATE INDEX smithers_resumes_by_moment ON smithers_resumes (execution, moment);

UPDATE smithers_format SET version = 2;
