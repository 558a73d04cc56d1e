-- The PostgreSQL schema differs only in its types. Times are microseconds since the Unix epoch.
-- Tables that are written once per instance have no foreign keys, to keep a step cheap.
-- Columns that can hold a secret are encrypted; store/keys.rs lists them.

CREATE TABLE template (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    digest TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
) STRICT;

-- At most one row. `version` is random, so that a cached copy cannot be mistaken for a later one.
CREATE TABLE organization (
    version TEXT PRIMARY KEY,
    access TEXT NOT NULL, -- JSON
    snapshot TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE stack_set (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    administrator TEXT NOT NULL,
    home_region TEXT NOT NULL,
    name TEXT NOT NULL,
    uuid TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    driver TEXT NOT NULL,
    settings TEXT NOT NULL, -- JSON
    revision INTEGER NOT NULL,
    current_revisions TEXT NOT NULL, -- JSON
    rules TEXT NOT NULL, -- JSON
    drift TEXT, -- JSON
    next_drift_at INTEGER,
    request_token TEXT,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL
) STRICT;
CREATE INDEX stack_set_by_drift ON stack_set (next_drift_at) WHERE next_drift_at IS NOT NULL;
CREATE UNIQUE INDEX stack_set_by_name ON stack_set (administrator, home_region, name) WHERE status = 'ACTIVE';

-- Never changed once written.
CREATE TABLE revision (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    set_id INTEGER NOT NULL REFERENCES stack_set,
    number INTEGER NOT NULL,
    definition TEXT NOT NULL, -- JSON
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    UNIQUE (set_id, number)
) STRICT;

-- As the last outcome left it. OUTDATED by a newer revision, PENDING and RUNNING are derived.
CREATE TABLE instance (
    id INTEGER PRIMARY KEY,
    set_id INTEGER NOT NULL,
    region TEXT NOT NULL,
    account TEXT NOT NULL,
    stack_name TEXT NOT NULL,
    stack_id TEXT,
    rule_values TEXT, -- JSON
    unit TEXT,
    is_departed INTEGER NOT NULL,
    overrides TEXT, -- JSON
    deployed_rule_values TEXT, -- JSON
    deployed_overrides TEXT, -- JSON
    deployed_revision INTEGER,
    inputs TEXT, -- JSON
    is_intact INTEGER NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL,
    reason TEXT NOT NULL,
    last_operation INTEGER,
    drift_status TEXT,
    drift_checked_at INTEGER,
    outputs TEXT, -- JSON
    inventory TEXT, -- JSON
    resource_drifts TEXT, -- JSON
    UNIQUE (set_id, region, account)
) STRICT;

-- Counts `instance`, so that nothing has to scan it to learn a set's size or regions.
CREATE TABLE set_region (
    set_id INTEGER NOT NULL REFERENCES stack_set,
    region TEXT NOT NULL,
    instances INTEGER NOT NULL,
    PRIMARY KEY (set_id, region)
) STRICT;

CREATE TABLE operation (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    set_id INTEGER NOT NULL REFERENCES stack_set,
    public_id TEXT NOT NULL,
    action TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    -- A queued operation without a blocker is waiting for the scheduler to look at it again.
    -- With the blocker 0 it only waits for its set to have fewer running.
    blocked_by INTEGER,
    rollback_operation_id TEXT,
    is_automatic INTEGER NOT NULL,
    -- Bounds on the accounts of its footprint.
    lowest_account TEXT NOT NULL,
    highest_account TEXT NOT NULL,
    preferences TEXT NOT NULL, -- JSON
    -- The definition and settings that it will leave, against which later requests are checked while it waits.
    expected TEXT, -- JSON
    revision INTEGER,
    final_rollout TEXT, -- JSON
    traceparent TEXT NOT NULL,
    requested_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    started_at INTEGER,
    ended_at INTEGER,
    UNIQUE (set_id, public_id)
) STRICT;
CREATE INDEX operation_by_end ON operation (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX operation_by_set ON operation (set_id, id);
CREATE INDEX operation_unfinished ON operation (set_id, id, lowest_account, highest_account) WHERE ended_at IS NULL;
CREATE INDEX operation_automatic ON operation (id, lowest_account, highest_account)
    WHERE ended_at IS NULL AND is_automatic = 1;
CREATE INDEX operation_expecting ON operation (set_id, id) WHERE expected IS NOT NULL;
CREATE INDEX operation_queued ON operation (blocked_by, set_id, id) WHERE status = 'QUEUED';

-- The parts of an operation that can be large, apart from the row that is often read.
CREATE TABLE operation_request (
    operation INTEGER PRIMARY KEY REFERENCES operation,
    request TEXT NOT NULL -- JSON
) STRICT;

-- Only while the operation is unfinished.
CREATE TABLE operation_footprint (
    operation INTEGER PRIMARY KEY REFERENCES operation,
    footprint TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE operation_plan (
    operation INTEGER PRIMARY KEY REFERENCES operation,
    plan TEXT NOT NULL, -- JSON
    selection TEXT NOT NULL -- JSON
) STRICT;

-- One row for each operation that has started and not ended: all that a step reads of it.
CREATE TABLE rollout (
    id INTEGER PRIMARY KEY REFERENCES operation,
    set_id INTEGER NOT NULL,
    -- Null if its tasks need no worker.
    driver TEXT,
    -- A driver's name if it has room for that driver's workers, 'scheduler' if it needs no worker
    -- to move on, and null while it can only wait for outcomes.
    ready_for TEXT,
    -- When its bake ends.
    alarm_at INTEGER,
    in_flight INTEGER NOT NULL,
    served_at INTEGER NOT NULL,
    leases_issued INTEGER NOT NULL,
    state TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX rollout_by_set ON rollout (set_id);

-- An operation's targets, in runs of consecutive positions. There is no row per target.
CREATE TABLE target_chunk (
    operation INTEGER NOT NULL,
    first_position INTEGER NOT NULL,
    region TEXT NOT NULL,
    first_account TEXT NOT NULL,
    last_account TEXT NOT NULL,
    targets TEXT NOT NULL, -- JSON
    PRIMARY KEY (operation, first_position)
) STRICT;
CREATE INDEX target_chunk_by_account ON target_chunk (operation, region, last_account, first_account);

-- Append-only. `sequence` is the order of recording, from which a watch resumes.
CREATE TABLE result (
    operation INTEGER NOT NULL,
    position INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    region TEXT NOT NULL,
    account TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    worker TEXT NOT NULL,
    gate TEXT, -- JSON
    changes TEXT, -- JSON
    ended_at INTEGER NOT NULL,
    PRIMARY KEY (operation, position)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX result_by_sequence ON result (operation, sequence);
CREATE INDEX result_exceptions ON result (operation, status, position) WHERE status <> 'SUCCEEDED';

CREATE TABLE stack_event (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    operation INTEGER NOT NULL,
    region TEXT NOT NULL,
    account TEXT NOT NULL,
    resource TEXT NOT NULL, -- JSON
    heard_at INTEGER NOT NULL
) STRICT;
CREATE INDEX stack_event_by_operation ON stack_event (operation, id);

-- One row for each worker stream, kept after the stream breaks until its leases are settled.
CREATE TABLE worker_session (
    id INTEGER PRIMARY KEY,
    worker TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    stream INTEGER NOT NULL,
    drivers TEXT NOT NULL, -- JSON
    slots INTEGER NOT NULL,
    version TEXT NOT NULL,
    status TEXT NOT NULL,
    connected_at INTEGER NOT NULL,
    -- A count and not a time, so that replicas need not agree on the time.
    heartbeats INTEGER NOT NULL,
    term_ms INTEGER NOT NULL
) STRICT;

-- One row for each task in flight. With no session it is lost, and keeps its place in the window.
CREATE TABLE lease (
    id INTEGER PRIMARY KEY,
    operation INTEGER NOT NULL,
    position INTEGER NOT NULL,
    instance INTEGER NOT NULL UNIQUE,
    account TEXT NOT NULL,
    region TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    worker TEXT NOT NULL,
    session INTEGER,
    drops_overrides INTEGER NOT NULL
) STRICT;
CREATE INDEX lease_lost ON lease (id) WHERE session IS NULL;

-- The stream of changes. The outcomes of one step are one row, which names a range of `result`.
CREATE TABLE event (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    set_id INTEGER NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    happened_at INTEGER NOT NULL,
    operation INTEGER,
    revision INTEGER,
    status TEXT,
    detail TEXT,
    first_sequence INTEGER,
    last_sequence INTEGER
) STRICT;

CREATE TABLE credential (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    principal TEXT NOT NULL, -- JSON
    token_hash TEXT NOT NULL UNIQUE,
    access_key_id TEXT UNIQUE,
    -- A signature can be checked only with the secret itself.
    secret_access_key TEXT,
    created_by TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    expires_at INTEGER,
    revoked_at INTEGER
) STRICT;

CREATE TABLE role_grant (
    account TEXT NOT NULL,
    role TEXT NOT NULL,
    PRIMARY KEY (account, role)
) STRICT;

-- The keys that something here may be encrypted with. The keys themselves are kept elsewhere.
CREATE TABLE key_in_use (
    id TEXT PRIMARY KEY
) STRICT;

-- One row. A migration that older servers could not work with raises `oldest_schema` to its own number.
CREATE TABLE installation (
    oldest_schema INTEGER NOT NULL,
    last_pruned_event INTEGER NOT NULL
) STRICT;

INSERT INTO installation VALUES (1, 0);
