-- What Oracle's dictionary knows and PostgreSQL's does not, and the upkeep of it.

CREATE SCHEMA IF NOT EXISTS standin;
-- Comes early on every session's search path, like Oracle's public synonyms.
CREATE SCHEMA IF NOT EXISTS standin_public;

CREATE TABLE IF NOT EXISTS standin.database (dbid numeric, resetlogs_change numeric);
INSERT INTO standin.database
SELECT 1e9 + floor(random() * 1e9), 1 WHERE NOT EXISTS (SELECT FROM standin.database);

CREATE TABLE IF NOT EXISTS standin.tables (
    relid oid PRIMARY KEY,
    row_dependencies boolean NOT NULL DEFAULT false,
    index_organized boolean NOT NULL DEFAULT false,
    last_ddl timestamp(0),
    defined timestamp(0)
);
CREATE TABLE IF NOT EXISTS standin.unused_columns (relid oid, attnum smallint);
CREATE TABLE IF NOT EXISTS standin.logs (
    master oid PRIMARY KEY,
    log oid NOT NULL,
    primary_key boolean NOT NULL DEFAULT false,
    rowids boolean NOT NULL DEFAULT false,
    sequenced boolean NOT NULL DEFAULT false,
    commit_scn boolean NOT NULL DEFAULT false,
    new_values boolean NOT NULL DEFAULT false,
    staging boolean NOT NULL DEFAULT false,
    purge_deferred boolean NOT NULL DEFAULT false,
    purge_asynchronous boolean NOT NULL DEFAULT false,
    listed text[] NOT NULL DEFAULT '{}',
    last_purge timestamp(0),
    rows_purged bigint
);
CREATE TABLE IF NOT EXISTS standin.mviews (
    id serial,
    relid oid PRIMARY KEY,
    master oid NOT NULL,
    query text NOT NULL,
    search_path text NOT NULL,
    method text NOT NULL,
    subscribed boolean NOT NULL DEFAULT false,
    refreshed timestamp(0),
    refreshed_scn bigint,
    -- The error that a fast refresh gives until the next complete one.
    broken integer
);
CREATE TABLE IF NOT EXISTS standin.direct_loads (master oid, scn bigint, stamp timestamp(0), xid numeric);
CREATE TABLE IF NOT EXISTS standin.commits (xid numeric PRIMARY KEY);
CREATE SEQUENCE IF NOT EXISTS standin.log_sequence;
CREATE SEQUENCE IF NOT EXISTS standin.identities;

-- seerdb sends a message of this form as that ORA error.
CREATE OR REPLACE FUNCTION standin.raise(code integer, message text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'ORA-%: %', to_char(code, 'FM00000'), message;
END $$;

-- The same mapping as names.swap.
CREATE OR REPLACE FUNCTION standin.swap(name name) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN name ~ '^[a-z][a-z0-9_$#]*$' THEN upper(name)
    WHEN name ~ '^[A-Z][A-Z0-9_$#]*$' THEN lower(name)
    ELSE name::text
END;

CREATE OR REPLACE FUNCTION standin.system_date() RETURNS public.ora_date LANGUAGE sql STABLE
RETURN date_trunc('second', statement_timestamp() AT TIME ZONE 'UTC');

-- What seerdb compares to learn of another session's DDL.
CREATE OR REPLACE FUNCTION standin.ddl_generation() RETURNS text LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN (SELECT count(*) || ':' || coalesce(max(id), 0) FROM sys.ora_ddl_log);
END $$;

CREATE OR REPLACE FUNCTION standin.next_identity() RETURNS numeric LANGUAGE sql
RETURN nextval('standin.identities');

CREATE OR REPLACE FUNCTION standin.relation(name text) RETURNS regclass LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass(name) IS NULL THEN
        PERFORM standin.raise(942, 'table or view does not exist');
    END IF;
    RETURN to_regclass(name);
END $$;

CREATE OR REPLACE FUNCTION standin.visible(relid oid) RETURNS boolean LANGUAGE sql STABLE
RETURN has_table_privilege(relid, 'SELECT, INSERT, UPDATE, DELETE, REFERENCES');

CREATE OR REPLACE FUNCTION standin.any_visible(name text) RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM pg_class WHERE relname = name AND relnamespace::regnamespace::text <> 'sys' AND standin.visible(oid));

-- DROP COLUMN renumbers the later columns, and SET UNUSED does not.
CREATE OR REPLACE FUNCTION standin.internal_columns(tab oid)
RETURNS TABLE (attnum smallint, name name, unused boolean, internal_id bigint) LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT a.attnum, a.attname, a.attisdropped, row_number() OVER (ORDER BY a.attnum)
    FROM pg_attribute a
    WHERE a.attrelid = tab AND a.attnum > 0 AND (NOT a.attisdropped OR EXISTS (
        SELECT FROM standin.unused_columns u WHERE u.relid = tab AND u.attnum = a.attnum));
END;

CREATE OR REPLACE FUNCTION standin.key_columns(tab oid) RETURNS text[] LANGUAGE sql STABLE
RETURN ARRAY(
    SELECT a.attname::text
    FROM pg_constraint k JOIN pg_attribute a ON a.attrelid = tab AND a.attnum = ANY (k.conkey)
    WHERE k.conrelid = tab AND k.contype = 'p'
    ORDER BY a.attnum);

CREATE OR REPLACE FUNCTION standin.touch(tab regclass) RETURNS void LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO standin.tables (relid, last_ddl) VALUES (tab, standin.system_date())
    ON CONFLICT (relid) DO UPDATE SET last_ddl = excluded.last_ddl;
END;

CREATE OR REPLACE FUNCTION standin.created(tab regclass, by_row boolean, iot boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF iot AND standin.key_columns(tab) = '{}' THEN
        PERFORM standin.raise(25175, 'no PRIMARY KEY constraint found');
    END IF;
    -- As PCTFREE 10, so that an updated row tends to stay in its block.
    EXECUTE format('ALTER TABLE %s SET (fillfactor = 90)', tab);
    DELETE FROM standin.tables WHERE relid = tab;
    INSERT INTO standin.tables VALUES (tab, by_row, iot);
END $$;

CREATE OR REPLACE FUNCTION standin.declare_time(tab regclass, col text, spelling text, digits integer)
RETURNS void LANGUAGE sql AS $$
    DELETE FROM sys.ora_columns o USING pg_attribute a
    WHERE o.relid = tab AND a.attrelid = tab AND a.attname = col AND o.attnum = a.attnum;
    INSERT INTO sys.ora_columns
    SELECT tab, attnum, spelling, CASE WHEN spelling LIKE '%WITH TIME%' THEN 13 ELSE 11 END, NULL, digits
    FROM pg_attribute WHERE attrelid = tab AND attname = col;
$$;

-- Oracle checks a unique key when the statement ends. PostgreSQL does so only for a deferrable
-- one, so give each index that machinery while its constraint stays not deferrable.
CREATE OR REPLACE FUNCTION standin.altered(tab regclass) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    index oid;
    trigger text;
BEGIN
    FOR index IN SELECT indexrelid FROM pg_index WHERE indrelid = tab AND indisunique AND indimmediate
    LOOP
        trigger := concat('standin_key_', index);
        EXECUTE format('CREATE TRIGGER %I AFTER INSERT OR UPDATE ON %s FOR EACH ROW '
                       'EXECUTE FUNCTION unique_key_recheck()', trigger, tab);
        UPDATE pg_trigger SET tgconstrindid = index WHERE tgrelid = tab AND tgname = trigger;
        UPDATE pg_index SET indimmediate = false WHERE indexrelid = index;
    END LOOP;
    PERFORM standin.touch(tab);
    PERFORM standin.build_log(master) FROM standin.logs WHERE master = tab;
END $$;

-- A foreign key may only be declared against an index that is checked at once.
CREATE OR REPLACE FUNCTION standin.make_keys_referable(tab regclass, referable boolean) RETURNS void
LANGUAGE sql AS $$
    UPDATE pg_index SET indimmediate = referable
    WHERE indexrelid IN (
        SELECT tgconstrindid FROM pg_trigger WHERE tgrelid = tab AND tgname LIKE 'standin\_key\_%');
$$;

CREATE OR REPLACE FUNCTION standin.drop_primary_key(tab regclass) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    key name := (SELECT conname FROM pg_constraint WHERE conrelid = tab AND contype = 'p');
BEGIN
    IF key IS NULL THEN
        PERFORM standin.raise(2441, 'Cannot drop nonexistent primary key');
    END IF;
    EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', tab, key);
END $$;

CREATE OR REPLACE FUNCTION standin.set_unused(tab regclass, col text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO standin.unused_columns
    SELECT tab, attnum FROM pg_attribute WHERE attrelid = tab AND attname = col;
    EXECUTE format('ALTER TABLE %s DROP COLUMN %I', tab, col);
END $$;

-- Rewrites the table, which gives it a new DATA_OBJECT_ID and new ROWIDs.
CREATE OR REPLACE FUNCTION standin.move(tab regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE INDEX standin_move ON %s ((1))', tab);
    EXECUTE format('CLUSTER %s USING standin_move', tab);
    EXECUTE format('DROP INDEX %s.standin_move',
                   (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = tab));
END $$;

CREATE OR REPLACE FUNCTION standin.dropping(tab regclass) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (SELECT FROM standin.logs WHERE log = tab) THEN
        PERFORM standin.raise(32417, 'must use DROP MATERIALIZED VIEW LOG to drop a log');
    ELSIF EXISTS (SELECT FROM standin.mviews WHERE relid = tab) THEN
        PERFORM standin.raise(12083, 'must use DROP MATERIALIZED VIEW to drop a materialized view');
    END IF;
    PERFORM standin.drop_log(master) FROM standin.logs WHERE master = tab;
    DELETE FROM standin.tables WHERE relid = tab;
    DELETE FROM standin.unused_columns WHERE relid = tab;
    DELETE FROM standin.direct_loads WHERE master = tab;
END $$;

CREATE OR REPLACE FUNCTION standin.truncate(tab regclass, purge boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('LOCK TABLE %s', tab);
    -- A table that was never filled keeps its DATA_OBJECT_ID.
    IF pg_relation_size(tab) > 0 THEN
        EXECUTE format('TRUNCATE %s', tab);
    END IF;
    PERFORM standin.touch(tab);
    DELETE FROM standin.direct_loads WHERE master = tab;
    UPDATE standin.mviews SET broken = 32321 WHERE master = tab;
    PERFORM standin.truncate(log, false) FROM standin.logs WHERE master = tab AND purge;
END $$;

-- Whether a table that this transaction has locked was created or rewritten after its snapshot.
-- pg_class is read as of the snapshot, and pg_relation_filenode as of now.
CREATE OR REPLACE FUNCTION standin.read_a_replaced_table() RETURNS boolean LANGUAGE sql STABLE
RETURN EXISTS (
    SELECT FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
    WHERE l.pid = pg_backend_pid() AND l.relation >= 16384
        AND (pg_identify_object('pg_class'::regclass, l.relation, 0)).type = 'table'
        AND c.relfilenode IS DISTINCT FROM pg_relation_filenode(l.relation));

CREATE OR REPLACE VIEW standin.statements AS
SELECT * FROM jsonb_to_recordset(current_setting('standin.report')::jsonb -> 'statements')
    AS r (username text, sql_text text, executions bigint, rows_sent bigint);

CREATE OR REPLACE VIEW standin.faults AS
SELECT * FROM jsonb_to_recordset(current_setting('standin.report')::jsonb -> 'faults')
    AS r (pattern text, stage text, matched bigint, fired bigint);
