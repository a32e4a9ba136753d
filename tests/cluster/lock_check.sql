-- Fails any transaction that holds one project's lock and changes a row that is not that project's.
-- It is installed in an empty database, and attaches itself to each table as that is made.
CREATE SCHEMA lock_check;

CREATE FUNCTION lock_check.check_row() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    changed jsonb := to_jsonb(CASE TG_OP WHEN 'DELETE' THEN OLD ELSE NEW END);
    owner text := changed ->> CASE TG_TABLE_NAME WHEN 'projects' THEN 'id' ELSE 'project_id' END;
    held oid := (SELECT objid FROM pg_locks
                 WHERE pid = pg_backend_pid() AND locktype = 'advisory' AND objsubid = 2);
BEGIN
    IF held IS NULL THEN
        RETURN NULL;
    END IF;
    IF owner IS NULL AND changed ? 'sandbox_id' THEN
        owner := (SELECT project_id FROM public.sandboxes WHERE id = changed ->> 'sandbox_id');
        IF owner IS NULL THEN
            RETURN NULL;
        END IF;
    END IF;
    IF held IS DISTINCT FROM hashtext(owner)::oid THEN
        RAISE 'a row of % was changed under another project''s lock', TG_TABLE_NAME;
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION lock_check.attach() RETURNS event_trigger LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT object_identity FROM pg_event_trigger_ddl_commands()
                WHERE command_tag = 'CREATE TABLE' LOOP
        EXECUTE format('CREATE TRIGGER lock_check AFTER INSERT OR UPDATE OR DELETE ON %s'
                       ' FOR EACH ROW EXECUTE FUNCTION lock_check.check_row()', name);
    END LOOP;
END $$;

CREATE EVENT TRIGGER lock_check ON ddl_command_end WHEN TAG IN ('CREATE TABLE')
    EXECUTE FUNCTION lock_check.attach();
