-- The SQLite migration of the same number has the comments.

-- This is the servers' write lock. Without it, changing the tables one by one could deadlock with a running server.
SELECT pg_advisory_xact_lock(7450, 1);

ALTER TABLE worker_session ADD COLUMN features TEXT NOT NULL DEFAULT '';

ALTER TABLE lease ADD COLUMN task_values TEXT, ADD COLUMN has_task_values BIGINT NOT NULL DEFAULT 0;

-- Later servers set `stackfleet.checks_schema`. So must a migration that changes rows of these tables.
CREATE FUNCTION refuse_too_old() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT oldest_schema FROM installation) > 1 THEN
        RAISE EXCEPTION 'a newer version of Stackfleet has changed the database; upgrade this one';
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER refuse_too_old BEFORE INSERT OR UPDATE OR DELETE ON rollout
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_too_old();
CREATE TRIGGER refuse_too_old BEFORE INSERT OR UPDATE OR DELETE ON operation
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_too_old();
CREATE TRIGGER refuse_too_old BEFORE INSERT OR UPDATE ON stack_set
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_too_old();
CREATE TRIGGER refuse_too_old BEFORE INSERT ON organization
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_too_old();
CREATE TRIGGER refuse_too_old BEFORE INSERT OR UPDATE ON credential
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_too_old();
CREATE TRIGGER refuse_too_old BEFORE INSERT OR DELETE ON role_grant
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_too_old();
CREATE TRIGGER refuse_too_old BEFORE DELETE ON event
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_too_old();

CREATE FUNCTION refuse_old_reseal() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'a newer version of Stackfleet has changed the database; reseal with that one';
END $$;

CREATE TRIGGER refuse_old_reseal BEFORE DELETE ON key_in_use FOR EACH ROW
    WHEN (current_setting('stackfleet.checks_schema', true) IS NULL) EXECUTE FUNCTION refuse_old_reseal();
