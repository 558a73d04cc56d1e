-- Whether the operation rolls out a release. Null until it starts, and if a server of schema 1 started it.
ALTER TABLE operation ADD COLUMN is_release INTEGER;
ALTER TABLE operation ADD COLUMN is_rollback INTEGER NOT NULL DEFAULT 0;
-- Whether it is looked at again, while queued, as soon as an operation of its set is held.
ALTER TABLE operation ADD COLUMN may_overtake INTEGER NOT NULL DEFAULT 0;
CREATE INDEX operation_releasing ON operation (set_id, id) WHERE started_at IS NOT NULL AND COALESCE(is_release, 1) = 1;

-- Only the request says that an operation is a rollback, and that is encrypted. An automatic one is named by another.
UPDATE operation SET is_rollback = 1
WHERE (set_id, public_id) IN (SELECT set_id, rollback_operation_id FROM operation WHERE rollback_operation_id IS NOT NULL);

-- The last operation that tried to change the stack, and one of those that rolled out the release which it holds.
ALTER TABLE instance ADD COLUMN last_deployment INTEGER;
ALTER TABLE instance ADD COLUMN deployed_release INTEGER;
ALTER TABLE instance ADD COLUMN has_imported_overrides INTEGER NOT NULL DEFAULT 0;

-- What an operation did for a release, kept from when retention removes the operation.
CREATE TABLE release_step (
    operation INTEGER PRIMARY KEY,
    set_id INTEGER NOT NULL,
    step TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX release_step_by_set ON release_step (set_id, operation);
