-- The SQLite schema has the same tables, and the comments on them.
-- Keys that are paged through sort as bytes, as they do in Rust and in SQLite.

CREATE TABLE template (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    body TEXT NOT NULL
);

CREATE TABLE organization (
    version TEXT PRIMARY KEY,
    access TEXT NOT NULL,
    snapshot TEXT NOT NULL
);

CREATE TABLE stack_set (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    administrator TEXT NOT NULL,
    home_region TEXT NOT NULL,
    name TEXT NOT NULL,
    uuid TEXT NOT NULL UNIQUE,
    status TEXT NOT NULL,
    driver TEXT NOT NULL,
    settings TEXT NOT NULL,
    revision BIGINT NOT NULL,
    current_revisions TEXT NOT NULL,
    rules TEXT NOT NULL,
    drift TEXT,
    next_drift_at BIGINT,
    request_token TEXT,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL
);
CREATE INDEX stack_set_by_drift ON stack_set (next_drift_at) WHERE next_drift_at IS NOT NULL;
CREATE UNIQUE INDEX stack_set_by_name ON stack_set (administrator, home_region, name) WHERE status = 'ACTIVE';

CREATE TABLE revision (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    set_id BIGINT NOT NULL REFERENCES stack_set,
    number BIGINT NOT NULL,
    definition TEXT NOT NULL,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    UNIQUE (set_id, number)
);

CREATE TABLE instance (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    set_id BIGINT NOT NULL,
    region TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    stack_name TEXT NOT NULL,
    stack_id TEXT,
    rule_values TEXT,
    unit TEXT,
    is_departed BIGINT NOT NULL,
    overrides TEXT,
    deployed_rule_values TEXT,
    deployed_overrides TEXT,
    deployed_revision BIGINT,
    inputs TEXT,
    is_intact BIGINT NOT NULL,
    status TEXT NOT NULL,
    detail TEXT NOT NULL,
    reason TEXT NOT NULL,
    last_operation BIGINT,
    drift_status TEXT,
    drift_checked_at BIGINT,
    outputs TEXT,
    inventory TEXT,
    resource_drifts TEXT,
    UNIQUE (set_id, region, account)
);

CREATE TABLE set_region (
    set_id BIGINT NOT NULL REFERENCES stack_set,
    region TEXT COLLATE "C" NOT NULL,
    instances BIGINT NOT NULL,
    PRIMARY KEY (set_id, region)
);

CREATE TABLE operation (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    set_id BIGINT NOT NULL REFERENCES stack_set,
    public_id TEXT NOT NULL,
    action TEXT NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    blocked_by BIGINT,
    rollback_operation_id TEXT,
    is_automatic BIGINT NOT NULL,
    lowest_account TEXT COLLATE "C" NOT NULL,
    highest_account TEXT COLLATE "C" NOT NULL,
    preferences TEXT NOT NULL,
    expected TEXT,
    revision BIGINT,
    final_rollout TEXT,
    traceparent TEXT NOT NULL,
    requested_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    ended_at BIGINT,
    UNIQUE (set_id, public_id)
);
CREATE INDEX operation_by_end ON operation (ended_at) WHERE ended_at IS NOT NULL;
CREATE INDEX operation_by_set ON operation (set_id, id);
CREATE INDEX operation_unfinished ON operation (set_id, id, lowest_account, highest_account) WHERE ended_at IS NULL;
CREATE INDEX operation_automatic ON operation (id, lowest_account, highest_account)
    WHERE ended_at IS NULL AND is_automatic = 1;
CREATE INDEX operation_expecting ON operation (set_id, id) WHERE expected IS NOT NULL;
CREATE INDEX operation_queued ON operation (blocked_by, set_id, id) WHERE status = 'QUEUED';

CREATE TABLE operation_request (
    operation BIGINT PRIMARY KEY REFERENCES operation,
    request TEXT NOT NULL
);

CREATE TABLE operation_footprint (
    operation BIGINT PRIMARY KEY REFERENCES operation,
    footprint TEXT NOT NULL
);

CREATE TABLE operation_plan (
    operation BIGINT PRIMARY KEY REFERENCES operation,
    plan TEXT NOT NULL,
    selection TEXT NOT NULL
);

CREATE TABLE rollout (
    id BIGINT PRIMARY KEY REFERENCES operation,
    set_id BIGINT NOT NULL,
    driver TEXT,
    ready_for TEXT,
    alarm_at BIGINT,
    in_flight BIGINT NOT NULL,
    served_at BIGINT NOT NULL,
    leases_issued BIGINT NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX rollout_by_set ON rollout (set_id);

CREATE TABLE target_chunk (
    operation BIGINT NOT NULL,
    first_position BIGINT NOT NULL,
    region TEXT COLLATE "C" NOT NULL,
    first_account TEXT COLLATE "C" NOT NULL,
    last_account TEXT COLLATE "C" NOT NULL,
    targets TEXT NOT NULL,
    PRIMARY KEY (operation, first_position)
);
CREATE INDEX target_chunk_by_account ON target_chunk (operation, region, last_account, first_account);

CREATE TABLE result (
    operation BIGINT NOT NULL,
    position BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    region TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C" NOT NULL,
    status TEXT NOT NULL,
    reason TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    worker TEXT NOT NULL,
    gate TEXT,
    changes TEXT,
    ended_at BIGINT NOT NULL,
    PRIMARY KEY (operation, position)
);
CREATE UNIQUE INDEX result_by_sequence ON result (operation, sequence);
CREATE INDEX result_exceptions ON result (operation, status, position) WHERE status <> 'SUCCEEDED';

CREATE TABLE stack_event (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    operation BIGINT NOT NULL,
    region TEXT NOT NULL,
    account TEXT NOT NULL,
    resource TEXT NOT NULL,
    heard_at BIGINT NOT NULL
);
CREATE INDEX stack_event_by_operation ON stack_event (operation, id);

CREATE TABLE worker_session (
    id BIGINT PRIMARY KEY,
    worker TEXT NOT NULL UNIQUE,
    name TEXT NOT NULL,
    stream BIGINT NOT NULL,
    drivers TEXT NOT NULL,
    slots BIGINT NOT NULL,
    version TEXT NOT NULL,
    status TEXT NOT NULL,
    connected_at BIGINT NOT NULL,
    heartbeats BIGINT NOT NULL,
    term_ms BIGINT NOT NULL
);

CREATE TABLE lease (
    id BIGINT PRIMARY KEY,
    operation BIGINT NOT NULL,
    position BIGINT NOT NULL,
    instance BIGINT NOT NULL UNIQUE,
    account TEXT NOT NULL,
    region TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    worker TEXT NOT NULL,
    session BIGINT,
    drops_overrides BIGINT NOT NULL
);
CREATE INDEX lease_lost ON lease (id) WHERE session IS NULL;

CREATE TABLE event (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    set_id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    actor TEXT NOT NULL,
    happened_at BIGINT NOT NULL,
    operation BIGINT,
    revision BIGINT,
    status TEXT,
    detail TEXT,
    first_sequence BIGINT,
    last_sequence BIGINT
);

CREATE TABLE credential (
    id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    principal TEXT NOT NULL,
    token_hash TEXT NOT NULL UNIQUE,
    access_key_id TEXT UNIQUE,
    secret_access_key TEXT,
    created_by TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT,
    revoked_at BIGINT
);

CREATE TABLE role_grant (
    account TEXT NOT NULL,
    role TEXT NOT NULL,
    PRIMARY KEY (account, role)
);

CREATE TABLE key_in_use (
    id TEXT PRIMARY KEY
);

CREATE TABLE installation (
    oldest_schema BIGINT NOT NULL,
    last_pruned_event BIGINT NOT NULL
);

INSERT INTO installation VALUES (1, 0);

-- Whoever takes the write lock takes a number too. A scheduler that sees no gap trusts what it remembers.
CREATE SEQUENCE write_turn;

-- Room for a second version of each row lets outcomes update instances without touching their indexes.
ALTER TABLE instance SET (fillfactor = 45);
-- Every step rewrites these small tables, so they are vacuumed by count and not by share.
ALTER TABLE rollout SET (fillfactor = 50, autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000);
ALTER TABLE lease SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 1000, vacuum_truncate = false);
