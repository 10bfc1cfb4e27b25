-- Oracle's dictionary views. Each shows only what the session's role has a privilege on.

CREATE OR REPLACE FUNCTION standin.yes(flag boolean) RETURNS text LANGUAGE sql IMMUTABLE
RETURN CASE WHEN flag THEN 'YES' ELSE 'NO' END;

-- Replacing a view cannot change its columns.
DROP VIEW IF EXISTS standin.relations CASCADE;

CREATE VIEW standin.relations AS
SELECT c.oid AS relid, standin.swap(n.nspname) AS owner, standin.swap(c.relname) AS name,
       c.relkind, c.relfilenode, c.reltuples, c.relpages
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.oid >= 16384 AND c.relkind IN ('r', 'v') AND standin.visible(c.oid)
    AND n.nspname NOT IN ('sys', 'oracle', 'public', 'standin', 'standin_public', 'utl_file');

CREATE VIEW standin_public.all_tables AS
SELECT r.owner, r.name AS table_name, 'USERS'::text AS tablespace_name, 'VALID'::text AS status,
       CASE WHEN t.index_organized THEN 'IOT' END AS iot_type,
       CASE WHEN t.row_dependencies THEN 'ENABLED' ELSE 'DISABLED' END AS dependencies,
       'NO'::text AS partitioned, 'N'::text AS temporary, 'N'::text AS secondary, 'NO'::text AS nested,
       'NO'::text AS dropped, 'NO'::text AS external, 'DISABLED'::text AS row_movement,
       CASE WHEN r.reltuples >= 0 THEN r.reltuples::bigint::numeric END AS num_rows,
       CASE WHEN r.reltuples >= 0 THEN r.relpages::numeric END AS blocks,
       CASE WHEN r.reltuples > 0 THEN round(r.relpages * 7300.0 / r.reltuples)::numeric END AS avg_row_len
FROM standin.relations r LEFT JOIN standin.tables t USING (relid)
WHERE r.relkind = 'r';

CREATE VIEW standin_public.all_indexes AS
SELECT r.owner, standin.swap(x.relname) AS index_name, 'NORMAL'::text AS index_type,
       r.owner AS table_owner, r.name AS table_name,
       CASE WHEN i.indisunique AND NOT EXISTS (
           SELECT FROM pg_constraint k WHERE k.conindid = i.indexrelid AND k.condeferrable AND k.contype <> 'f')
       THEN 'UNIQUE' ELSE 'NONUNIQUE' END AS uniqueness,
       'VALID'::text AS status, 'NO'::text AS partitioned, 'VISIBLE'::text AS visibility
FROM standin.relations r JOIN pg_index i ON i.indrelid = r.relid JOIN pg_class x ON x.oid = i.indexrelid;

CREATE VIEW standin_public.all_ind_columns AS
SELECT r.owner AS index_owner, standin.swap(x.relname) AS index_name, r.owner AS table_owner,
       r.name AS table_name, coalesce(standin.swap(a.attname), 'SYS_NC0000' || k.place || '$') AS column_name,
       k.place::numeric AS column_position, 'ASC'::text AS descend
FROM standin.relations r JOIN pg_index i ON i.indrelid = r.relid JOIN pg_class x ON x.oid = i.indexrelid
CROSS JOIN unnest(i.indkey::smallint[]) WITH ORDINALITY k (attnum, place)
LEFT JOIN pg_attribute a ON a.attrelid = r.relid AND a.attnum = k.attnum;

CREATE VIEW standin_public.all_objects AS
SELECT r.owner, r.name AS object_name, NULL::text AS subobject_name,
       CASE r.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END AS object_type,
       r.relid::bigint::numeric AS object_id,
       CASE WHEN t.index_organized THEN NULL ELSE nullif(r.relfilenode::bigint, 0)::numeric END AS data_object_id,
       coalesce(t.last_ddl, '2000-01-01')::public.ora_date AS last_ddl_time, 'VALID'::text AS status,
       to_char(coalesce(t.defined, '2000-01-01'), 'YYYY-MM-DD:HH24:MI:SS') AS "timestamp"
FROM standin.relations r LEFT JOIN standin.tables t USING (relid)
UNION ALL
SELECT r.owner, r.name, NULL, 'MATERIALIZED VIEW', r.relid::bigint + 1, NULL, t.last_ddl::public.ora_date, 'VALID', NULL
FROM standin.relations r JOIN standin.mviews USING (relid) JOIN standin.tables t USING (relid)
UNION ALL
SELECT r.owner, standin.swap(x.relname), NULL, 'INDEX', x.oid::bigint, x.relfilenode::bigint,
       coalesce(t.last_ddl, '2000-01-01')::public.ora_date, 'VALID', NULL
FROM standin.relations r JOIN pg_index i ON i.indrelid = r.relid JOIN pg_class x ON x.oid = i.indexrelid
LEFT JOIN standin.tables t USING (relid);

-- A function, so that the work is done only for the tables that a query picks.
CREATE OR REPLACE FUNCTION standin.columns_of(tab oid) RETURNS TABLE (
    column_name text, data_type text, data_type_owner text, data_length numeric, data_precision numeric,
    data_scale numeric, nullable text, column_id numeric, internal_column_id numeric, hidden_column text,
    virtual_column text, user_generated text, identity_column text, char_length numeric, char_used text,
    data_default text)
LANGUAGE plpgsql STABLE ROWS 10 SET search_path = pg_catalog, public
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY
    SELECT CASE WHEN c.unused THEN 'SYS_C' || lpad(c.internal_id::text, 5, '0') || '_00010100:00:00$'
                ELSE standin.swap(c.name) END,
           coalesce(o.data_type, native.spelling),
           CASE WHEN t.typname = 'xml' THEN 'SYS' END,
           coalesce(o.data_length, native.size, a.atttypmod - 4)::numeric,
           (CASE WHEN o.relid IS NOT NULL THEN o.data_precision
                 WHEN t.typname = 'numeric' AND a.atttypmod > 0 THEN a.atttypmod - 4 >> 16 END)::numeric,
           (CASE WHEN o.relid IS NOT NULL THEN o.data_scale
                 WHEN t.typname = 'numeric' AND a.atttypmod > 0 THEN (a.atttypmod - 4 & 2047 # 1024) - 1024
                 WHEN t.typname IN ('int2', 'int4', 'int8') THEN 0
                 WHEN native.spelling LIKE 'TIMESTAMP%' THEN f.digits END)::numeric,
           CASE WHEN a.attnotnull THEN 'N' ELSE 'Y' END,
           (CASE WHEN NOT h.hidden THEN count(*) FILTER (WHERE NOT h.hidden) OVER (ORDER BY c.attnum) END)::numeric,
           c.internal_id::numeric,
           standin.yes(h.hidden),
           standin.yes(a.attgenerated <> '' OR t.typname = 'xml'),
           standin.yes(NOT c.unused),
           standin.yes(pg_get_expr(d.adbin, tab) LIKE '%next_identity%'),
           (CASE WHEN t.typname IN ('varchar', 'bpchar') THEN greatest(a.atttypmod - 4, 0) ELSE 0 END)::numeric,
           CASE WHEN t.typname IN ('varchar', 'bpchar') THEN CASE WHEN o.relid IS NULL THEN 'B' ELSE 'C' END END,
           pg_get_expr(d.adbin, tab)
    FROM standin.internal_columns(tab) c
    JOIN pg_attribute a ON a.attrelid = tab AND a.attnum = c.attnum
    LEFT JOIN pg_type t ON t.oid = a.atttypid
    LEFT JOIN pg_attrdef d ON d.adrelid = tab AND d.adnum = c.attnum
    LEFT JOIN sys.ora_columns o ON o.relid = tab AND o.attnum = c.attnum
    LEFT JOIN sys.ora_tstz_precision z ON z.relid = tab AND z.attnum = c.attnum
    CROSS JOIN LATERAL (SELECT c.unused OR EXISTS (
        SELECT FROM sys.ora_invisible_columns i WHERE i.relid = tab AND i.attnum = c.attnum) AS hidden) h
    CROSS JOIN LATERAL (SELECT coalesce(z.prec, nullif(a.atttypmod, -1),
                                        CASE t.typname WHEN 'nanotime' THEN 9 ELSE 6 END) AS digits) f
    CROSS JOIN LATERAL (
        SELECT replace(coalesce(max(k.spelling), 'VARCHAR2'), '#', f.digits::text) AS spelling,
               CASE WHEN t.typname IN ('varchar', 'bpchar') AND a.atttypmod > 0 THEN NULL
                    ELSE coalesce(max(k.size), 4000) END AS size
        FROM (VALUES
            ('{numeric,int2,int4,int8}'::name[], 'NUMBER', 22), ('{bpchar}', 'CHAR', 2000),
            ('{float4}', 'BINARY_FLOAT', 4), ('{float8}', 'BINARY_DOUBLE', 8),
            ('{ora_date,date}', 'DATE', 7), ('{timestamp,nanotime}', 'TIMESTAMP(#)', 11),
            ('{ora_tstz}', 'TIMESTAMP(#) WITH TIME ZONE', 13),
            ('{timestamptz}', 'TIMESTAMP(#) WITH LOCAL TIME ZONE', 11),
            ('{interval}', 'INTERVAL DAY(9) TO SECOND(6)', 11),
            ('{ora_intervalym}', 'INTERVAL YEAR(9) TO MONTH', 5),
            ('{bytea}', 'RAW', 2000), ('{ora_clob}', 'CLOB', 4000), ('{ora_blob,ora_oson}', 'BLOB', 4000),
            ('{ora_bfile}', 'BFILE', 530), ('{ora_rowid}', 'ROWID', 10), ('{xml}', 'XMLTYPE', 2000),
            ('{jsonb}', 'JSON', 8200), ('{bool}', 'BOOLEAN', 1)) k (types, spelling, size)
        WHERE t.typname = ANY (k.types)) native;
END $$;

CREATE VIEW standin_public.all_tab_cols AS
SELECT r.owner, r.name AS table_name, c.* FROM standin.relations r, standin.columns_of(r.relid) c;

CREATE VIEW standin_public.all_tab_columns AS
SELECT owner, table_name, column_name, data_type, data_type_owner, data_length, data_precision, data_scale,
       nullable, column_id, identity_column, c.char_length, char_used, data_default
FROM standin_public.all_tab_cols c WHERE user_generated = 'YES';

CREATE VIEW standin_public.all_constraints AS
SELECT r.owner, standin.swap(k.conname) AS constraint_name,
       CASE k.contype WHEN 'f' THEN 'R' ELSE upper(k.contype::text) END AS constraint_type,
       r.name AS table_name, 'ENABLED'::text AS status,
       CASE WHEN k.condeferrable THEN 'DEFERRABLE' ELSE 'NOT DEFERRABLE' END AS "deferrable",
       CASE WHEN k.condeferred THEN 'DEFERRED' ELSE 'IMMEDIATE' END AS deferred,
       CASE WHEN k.convalidated THEN 'VALIDATED' ELSE 'NOT VALIDATED' END AS validated,
       CASE WHEN k.contype IN ('p', 'u') THEN r.owner END AS index_owner,
       CASE WHEN k.contype IN ('p', 'u') THEN standin.swap(x.relname) END AS index_name,
       CASE WHEN k.contype = 'f' THEN standin.swap(x.relname) END AS r_constraint_name
FROM standin.relations r JOIN pg_constraint k ON k.conrelid = r.relid
LEFT JOIN pg_class x ON x.oid = k.conindid
WHERE k.conname NOT LIKE 'ora\_raw\_len%';

CREATE VIEW standin_public.all_cons_columns AS
SELECT r.owner, standin.swap(k.conname) AS constraint_name, r.name AS table_name,
       standin.swap(a.attname) AS column_name,
       CASE WHEN k.contype <> 'c' THEN array_position(k.conkey, a.attnum)::numeric END AS position
FROM standin.relations r JOIN pg_constraint k ON k.conrelid = r.relid
JOIN pg_attribute a ON a.attrelid = r.relid AND a.attnum = ANY (k.conkey)
WHERE k.conname NOT LIKE 'ora\_raw\_len%';

CREATE VIEW standin_public.all_tab_privs AS
SELECT r.owner AS grantor, 'READER'::text AS grantee, r.owner AS table_schema, r.name AS table_name,
       p.privilege_type AS privilege, 'NO'::text AS grantable
FROM standin.relations r JOIN pg_class c ON c.oid = r.relid, aclexplode(c.relacl) p
WHERE p.grantee <> c.relowner;

-- A log is seen through a privilege on the log itself, whatever its master allows.
CREATE VIEW standin_public.all_mview_logs AS
SELECT r.owner AS log_owner, standin.swap(m.relname) AS master, r.name AS log_table,
       NULL::text AS log_trigger, standin.yes(l.rowids) AS rowids,
       standin.yes(l.primary_key) AS primary_key, 'NO'::text AS object_id,
       standin.yes(l.listed <> '{}') AS filter_columns, standin.yes(l.sequenced) AS sequence,
       standin.yes(l.new_values) AS include_new_values,
       standin.yes(l.purge_asynchronous) AS purge_asynchronous,
       standin.yes(l.purge_deferred) AS purge_deferred, NULL::public.ora_date AS purge_start,
       NULL::text AS purge_interval, l.last_purge::public.ora_date AS last_purge_date,
       CASE WHEN l.last_purge IS NOT NULL THEN 0::numeric END AS last_purge_status,
       l.rows_purged::numeric AS num_rows_purged, standin.yes(l.commit_scn) AS commit_scn_based,
       standin.yes(l.staging) AS staging_log
FROM standin.logs l JOIN standin.relations r ON r.relid = l.log JOIN pg_class m ON m.oid = l.master;

CREATE VIEW standin_public.all_base_table_mviews AS
SELECT r.owner, standin.swap(m.relname) AS master,
       v.refreshed::public.ora_date AS mview_last_refresh_time, v.id::numeric AS mview_id
FROM standin.logs l JOIN standin.relations r ON r.relid = l.log JOIN pg_class m ON m.oid = l.master
JOIN standin.mviews v ON v.master = l.master AND v.subscribed;

CREATE VIEW standin_public.all_mviews AS
SELECT r.owner, r.name AS mview_name, r.name AS container_name, 'DEMAND'::text AS refresh_mode,
       v.method AS refresh_method, v.refreshed::public.ora_date AS last_refresh_date,
       CASE WHEN v.broken IS NULL THEN 'UNKNOWN' ELSE 'UNUSABLE' END AS staleness
FROM standin.relations r JOIN standin.mviews v USING (relid);

CREATE VIEW standin_public.all_registered_mviews AS
SELECT r.owner, r.name, 'STANDIN'::text AS mview_site, standin.yes(v.subscribed) AS can_use_log,
       'NO'::text AS updatable, 'PRIMARY KEY'::text AS refresh_method, v.id::numeric AS mview_id,
       'ORACLE 8 MATERIALIZED VIEW'::text AS version, v.query AS query_txt
FROM standin.relations r JOIN standin.mviews v USING (relid);

CREATE VIEW standin_public.all_sumdelta AS
SELECT r.relid::bigint::numeric AS "tableobj#", r.relid::bigint::numeric AS "partitionobj#",
       'I'::text AS dmloperation, d.scn::numeric AS scn, d.stamp::public.ora_date AS timestamp,
       NULL::text AS lowrowid, NULL::text AS highrowid, NULL::numeric AS sequence, d.xid
FROM standin.direct_loads d JOIN standin.relations r ON r.relid = d.master;

CREATE OR REPLACE VIEW standin_public.all_summap AS
SELECT xid, standin.scn(pg_xact_commit_timestamp(xmin))::numeric AS commit_scn FROM standin.commits;

-- System privileges are fixed: the reader can only log in.
CREATE OR REPLACE VIEW standin_public.session_privs AS
SELECT privilege FROM unnest('{CREATE SESSION,CREATE TABLE,CREATE MATERIALIZED VIEW}'::text[]) privilege
WHERE privilege = 'CREATE SESSION' OR current_user <> 'standin_reader';

CREATE OR REPLACE VIEW standin_public.user_users AS
SELECT current_setting('seerdb.session_user') AS username, 'USERS'::text AS default_tablespace;

CREATE OR REPLACE VIEW standin_public.v$database AS
SELECT dbid, dbid AS con_dbid, 'STANDIN'::text AS name, 'STANDIN'::text AS db_unique_name,
       resetlogs_change AS "resetlogs_change#", standin.current_scn()::numeric AS current_scn,
       'PRIMARY'::text AS database_role, 'READ WRITE'::text AS open_mode
FROM standin.database;

DO $$
DECLARE
    view record;
BEGIN
    FOR view IN SELECT * FROM (VALUES
        ('tables', 'owner'), ('indexes', 'owner'), ('ind_columns', 'table_owner'), ('objects', 'owner'),
        ('tab_cols', 'owner'), ('tab_columns', 'owner'), ('constraints', 'owner'), ('cons_columns', 'owner'),
        ('mview_logs', 'log_owner'), ('base_table_mviews', 'owner'), ('mviews', 'owner')) v (name, owner)
    LOOP
        EXECUTE format('CREATE VIEW standin_public.user_%1$s AS SELECT * FROM standin_public.all_%1$s '
                       'WHERE %2$s = current_setting(''seerdb.session_user'')', view.name, view.owner);
    END LOOP;
END $$;
