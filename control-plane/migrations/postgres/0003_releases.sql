-- The SQLite migration of the same number has the comments.

SELECT pg_advisory_xact_lock(7450, 1);

ALTER TABLE operation
    ADD COLUMN is_release BIGINT,
    ADD COLUMN is_rollback BIGINT NOT NULL DEFAULT 0,
    ADD COLUMN may_overtake BIGINT NOT NULL DEFAULT 0;
CREATE INDEX operation_releasing ON operation (set_id, id) WHERE started_at IS NOT NULL AND COALESCE(is_release, 1) = 1;

UPDATE operation SET is_rollback = 1
WHERE (set_id, public_id) IN (SELECT set_id, rollback_operation_id FROM operation WHERE rollback_operation_id IS NOT NULL);

ALTER TABLE instance
    ADD COLUMN last_deployment BIGINT,
    ADD COLUMN deployed_release BIGINT,
    ADD COLUMN has_imported_overrides BIGINT NOT NULL DEFAULT 0;

CREATE TABLE release_step (
    operation BIGINT PRIMARY KEY,
    set_id BIGINT NOT NULL,
    step TEXT NOT NULL
);
CREATE INDEX release_step_by_set ON release_step (set_id, operation);
