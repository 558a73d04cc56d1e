-- Servers of schema 1 go on beside this one until a feature that they do not know is stored.

-- The features that the worker has declared, separated by spaces.
ALTER TABLE worker_session ADD COLUMN features TEXT NOT NULL DEFAULT '';

-- The values that a task was sent with, which become the deployed ones if it succeeds. Null if there are none.
-- Servers of schema 1 do not note them, and so leave `has_task_values` at 0.
ALTER TABLE lease ADD COLUMN task_values TEXT; -- JSON
ALTER TABLE lease ADD COLUMN has_task_values INTEGER NOT NULL DEFAULT 0;

-- Servers of schema 1 look at `oldest_schema` only now and then, and never for a request. These triggers stop each of
-- their writes that matters as soon as it has been raised. Later servers look at it in every write, and turn triggers
-- off. A migration that changes rows of these tables must lower `oldest_schema` meanwhile.
CREATE VIEW too_old AS SELECT 1;
CREATE TRIGGER refuse_too_old INSTEAD OF INSERT ON too_old WHEN (SELECT oldest_schema FROM installation) > 1
BEGIN
    SELECT RAISE(ABORT, 'a newer version of Stackfleet has changed the database; upgrade this one');
END;
CREATE TRIGGER rollout_insert BEFORE INSERT ON rollout BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER rollout_update BEFORE UPDATE ON rollout BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER rollout_delete BEFORE DELETE ON rollout BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER operation_insert BEFORE INSERT ON operation BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER operation_update BEFORE UPDATE ON operation BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER operation_delete BEFORE DELETE ON operation BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER stack_set_insert BEFORE INSERT ON stack_set BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER stack_set_update BEFORE UPDATE ON stack_set BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER organization_insert BEFORE INSERT ON organization BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER credential_insert BEFORE INSERT ON credential BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER credential_update BEFORE UPDATE ON credential BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER role_grant_insert BEFORE INSERT ON role_grant BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER role_grant_delete BEFORE DELETE ON role_grant BEGIN INSERT INTO too_old VALUES (1); END;
CREATE TRIGGER event_delete BEFORE DELETE ON event BEGIN INSERT INTO too_old VALUES (1); END;

-- `key reseal` of schema 1 would miss the newer encrypted columns, and still declare the old key unused.
CREATE TRIGGER key_in_use_delete BEFORE DELETE ON key_in_use
BEGIN
    SELECT RAISE(ABORT, 'a newer version of Stackfleet has changed the database; reseal with that one');
END;
