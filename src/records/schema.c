/* The tables, and the migrations that lead to them. */

#include <inttypes.h>

#include "base/clock.h"
#include "records/driver.h"
#include "records/migrate_settings.h"

#define TEXT " TEXT NOT NULL"
#define NUMBER " BIGINT NOT NULL"

/*
 * Migration n is migrations[n - 1], in pieces. A released migration never changes: add the next.
 * No column is NULL; "" and 0 mean none. rows.h says what each column holds.
 */
// clang-format off
static const char *const first[] = {
    "CREATE TABLE installation (key_identity" TEXT " PRIMARY KEY)",

    "CREATE TABLE projects (id" TEXT " PRIMARY KEY, name" TEXT " UNIQUE, team_id" TEXT ","
    "  wrapped_keys" TEXT ", limits" TEXT ", stored_bytes" NUMBER ", sandbox_count" NUMBER ","
    "  created_at" NUMBER ", deleted_at" NUMBER ")",

    "CREATE TABLE tokens (id" TEXT " PRIMARY KEY, project_id" TEXT ", label" TEXT ","
    "  read_only" NUMBER ", created_at" NUMBER ", expires_at" NUMBER ", revoked_at" NUMBER ");"
    "CREATE INDEX tokens_by_project ON tokens (project_id)",

    "CREATE TABLE images (id" TEXT " PRIMARY KEY, name" TEXT ", node_id" TEXT ","
    "  wrapped_keys" TEXT ", envelope" TEXT ", config" TEXT ", stored_bytes" NUMBER ","
    "  created_at" NUMBER ");"
    "CREATE UNIQUE INDEX images_by_name ON images (name) WHERE name <> ''",

    "CREATE TABLE sandboxes (id" TEXT " PRIMARY KEY, project_id" TEXT ", name" TEXT ","
    "  image_id" TEXT ", image_name" TEXT ", settings" TEXT ", session_id" TEXT ","
    "  snapshot_id" TEXT ", snapshot_chosen" NUMBER ", status" TEXT ", cwd" TEXT ","
    "  expires_at" NUMBER ","
    "  created_at" NUMBER ", updated_at" NUMBER ", status_updated_at" NUMBER ","
    "  total_duration" NUMBER ", total_cpu" NUMBER ", total_ingress" NUMBER ","
    "  total_egress" NUMBER ", UNIQUE (project_id, name));"
    "CREATE INDEX sandboxes_by_age ON sandboxes (project_id, created_at, id);"
    "CREATE INDEX sandboxes_by_snapshot ON sandboxes (snapshot_id)",

    "CREATE TABLE tags (sandbox_id" TEXT ", name" TEXT ", value" TEXT ","
    "  PRIMARY KEY (sandbox_id, name))",

    "CREATE TABLE routes (subdomain" TEXT " PRIMARY KEY, sandbox_id" TEXT ", port" NUMBER ","
    "  UNIQUE (sandbox_id, port))",

    "CREATE TABLE sessions (id" TEXT " PRIMARY KEY, project_id" TEXT ", sandbox_id" TEXT ","
    "  sandbox_name" TEXT ", node_id" TEXT ", status" TEXT ", stop_reason" TEXT ","
    "  image_id" TEXT ", source_snapshot" TEXT ", disk_name" TEXT ", disk_parent" TEXT ","
    "  open_tag" TEXT ", guest_written" NUMBER ", vcpus" NUMBER ", memory_mb" NUMBER ","
    "  timeout" NUMBER ", cwd" TEXT ", network_policy" TEXT ", created_at" NUMBER ","
    "  updated_at" NUMBER ", started_at" NUMBER ", requested_stop_at" NUMBER ","
    "  ended_at" NUMBER ", snapshotted_at" NUMBER ", cpu" NUMBER ", ingress" NUMBER ","
    "  egress" NUMBER ", overlay_bytes" NUMBER ", log_bytes" NUMBER ", has_logs" NUMBER ");"
    "CREATE UNIQUE INDEX one_live_session ON sessions (sandbox_id) WHERE ended_at = 0;"
    "CREATE INDEX live_sessions_by_project ON sessions (project_id) WHERE ended_at = 0;"
    "CREATE INDEX live_sessions_by_node ON sessions (node_id) WHERE ended_at = 0;"
    "CREATE INDEX sessions_with_disks ON sessions (project_id) WHERE disk_name <> '';"
    "CREATE INDEX sessions_with_logs ON sessions (node_id, project_id, ended_at)"
    "  WHERE has_logs = 1;"
    "CREATE INDEX sessions_by_age ON sessions (project_id, created_at, id);"
    "CREATE INDEX sessions_by_name ON sessions (project_id, sandbox_name, created_at, id)",

    "CREATE TABLE snapshots (id" TEXT " PRIMARY KEY, project_id" TEXT ", sandbox_id" TEXT ","
    "  sandbox_name" TEXT ", session_id" TEXT ", parent_id" TEXT ", image_id" TEXT ","
    "  status" TEXT ", method" TEXT ", envelope" TEXT ", checksum" TEXT ","
    "  size_bytes" NUMBER ", disk_size" NUMBER ", guest_written" NUMBER ", frozen" NUMBER ","
    "  created_at" NUMBER ", updated_at" NUMBER ", last_used_at" NUMBER ", lifetime" NUMBER ","
    "  expires_at" NUMBER ");"
    "CREATE INDEX snapshots_by_age ON snapshots (project_id, created_at, id);"
    "CREATE INDEX snapshots_by_name ON snapshots (project_id, sandbox_name, created_at, id);"
    "CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, status, created_at);"
    "CREATE INDEX snapshots_by_parent ON snapshots (parent_id, created_at, id);"
    "CREATE INDEX snapshots_by_expiry ON snapshots (expires_at)"
    "  WHERE status = 'created' AND expires_at > 0;"
    "CREATE INDEX passing_snapshots ON snapshots (created_at)"
    "  WHERE status = 'created' AND method IN ('fork', 'checkpoint')",

    "CREATE TABLE nodes (id" TEXT " PRIMARY KEY, address" TEXT ", runtime" TEXT ","
    "  max_sandboxes" NUMBER ", max_memory_mb" NUMBER ", lease" NUMBER ", heartbeat" NUMBER ","
    "  seen_at" NUMBER ", draining" NUMBER ", gone" NUMBER ")",

    "CREATE TABLE activity (id" TEXT " PRIMARY KEY, project_id" TEXT ", actor" TEXT ","
    "  verb" TEXT ", object" TEXT ", times" NUMBER ", created_at" NUMBER ");"
    "CREATE INDEX activity_by_age ON activity (project_id, created_at, id)",
    NULL,
};

/* No string in a policy holds a quote, so this text can only be a key. */
#define RENAME_KEY(json, old, new) "REPLACE(" json ", '\"" old "\":', '\"" new "\":')"

static const char *const second[] = {
    "CREATE TABLE disks (id" TEXT " PRIMARY KEY, project_id" TEXT ", node_id" TEXT ","
    "  session_id" TEXT ", role" TEXT ", parent_id" TEXT ", open_tag" TEXT ","
    "  guest_written" NUMBER ", unsaved" NUMBER ", overlay_bytes" NUMBER ","
    "  UNIQUE (session_id, role));"
    "CREATE INDEX disks_by_project ON disks (project_id);"
    "CREATE INDEX disks_by_node ON disks (node_id)",

    "INSERT INTO disks SELECT disk_name, project_id, node_id, id, 'root', disk_parent, open_tag,"
    "  guest_written, CASE WHEN ended_at = 0 THEN 0 ELSE 1 END, overlay_bytes"
    "  FROM sessions WHERE disk_name <> ''",

    "DROP INDEX sessions_with_disks;"
    "ALTER TABLE sessions DROP COLUMN disk_name;"
    "ALTER TABLE sessions DROP COLUMN disk_parent;"
    "ALTER TABLE sessions DROP COLUMN open_tag;"
    "ALTER TABLE sessions DROP COLUMN guest_written;"
    "ALTER TABLE sessions DROP COLUMN overlay_bytes",

    "ALTER TABLE sessions ADD COLUMN seen_at" NUMBER " DEFAULT 0;"
    "ALTER TABLE nodes ADD COLUMN guest_writes_disks" NUMBER " DEFAULT 0;"
    "UPDATE nodes SET guest_writes_disks = 1 WHERE runtime = 'vm'",

    "UPDATE sessions SET network_policy = "
    RENAME_KEY(RENAME_KEY(RENAME_KEY("network_policy", "allowedDomains", "domains"),
                          "allowedCIDRs", "allowed"), "deniedCIDRs", "denied")
    "  WHERE network_policy LIKE '%[%'",
    NULL,
};

static const char *const third[] = {
    "ALTER TABLE routes ADD COLUMN token" TEXT " DEFAULT '';"
    "ALTER TABLE sandboxes ADD COLUMN wake_blocked" NUMBER " DEFAULT 0",

    "CREATE TABLE project_images (id" TEXT " PRIMARY KEY, project_id" TEXT ", name" TEXT ","
    "  snapshot_id" TEXT ", checksum" TEXT ", disk_size" NUMBER ", config" TEXT ","
    "  created_at" NUMBER ");"
    "CREATE UNIQUE INDEX project_images_by_name ON project_images (project_id, name)"
    "  WHERE name <> '';"
    "CREATE INDEX project_images_by_project ON project_images (project_id);"
    "CREATE INDEX project_images_by_snapshot ON project_images (snapshot_id);"
    "CREATE INDEX unnamed_project_images ON project_images (id) WHERE name = ''",

    "ALTER TABLE sandboxes ADD COLUMN project_image_id" TEXT " DEFAULT '';"
    "ALTER TABLE snapshots ADD COLUMN project_image_id" TEXT " DEFAULT '';"
    "ALTER TABLE snapshots ADD COLUMN pinned" NUMBER " DEFAULT 0;"
    "ALTER TABLE snapshots ADD COLUMN build_key" TEXT " DEFAULT '';"
    "CREATE INDEX sandboxes_by_project_image ON sandboxes (project_image_id)"
    "  WHERE project_image_id <> '';"
    "CREATE INDEX snapshots_by_project_image ON snapshots (project_image_id)"
    "  WHERE project_image_id <> '';"
    "CREATE INDEX snapshots_by_build_key ON snapshots (project_id, build_key)"
    "  WHERE build_key <> ''",

    "CREATE TABLE drives (id" TEXT " PRIMARY KEY, project_id" TEXT ", name" TEXT ","
    "  region" TEXT ", max_size" NUMBER ", image_id" TEXT ", snapshot_id" TEXT ","
    "  parent_id" TEXT ", root_id" TEXT ", created_at" NUMBER ", updated_at" NUMBER ","
    "  UNIQUE (project_id, name));"
    "CREATE INDEX drives_by_age ON drives (project_id, created_at, id);"
    "ALTER TABLE disks ADD COLUMN drive_id" TEXT " DEFAULT '';"
    "ALTER TABLE disks ADD COLUMN read_only" NUMBER " DEFAULT 0;"
    "CREATE UNIQUE INDEX one_writer ON disks (drive_id) WHERE drive_id <> '' AND read_only = 0",
    NULL,
};

static const char *const fourth[] = {
    "ALTER TABLE projects ADD COLUMN secret_changes" NUMBER " DEFAULT 0;"
    "CREATE TABLE secrets (id" TEXT " PRIMARY KEY, project_id" TEXT ", name" TEXT ","
    "  domains" TEXT ", header" TEXT ", sealed" TEXT ", created_at" NUMBER ","
    "  updated_at" NUMBER ", UNIQUE (project_id, name));"
    "CREATE INDEX secrets_by_age ON secrets (project_id, created_at, id);"
    "CREATE TABLE project_keys (project_id" TEXT ", purpose" TEXT ", sealed" TEXT ","
    "  PRIMARY KEY (project_id, purpose))",
    NULL,
};

static const char *const fifth[] = {
    "ALTER TABLE sessions ADD COLUMN processes_restored" NUMBER " DEFAULT 0;"
    "ALTER TABLE sessions ADD COLUMN boot_reason" TEXT " DEFAULT '';"
    "ALTER TABLE disks ADD COLUMN memory_id" TEXT " DEFAULT '';"
    "ALTER TABLE snapshots ADD COLUMN memory_checksum" TEXT " DEFAULT '';"
    "ALTER TABLE snapshots ADD COLUMN memory_size_bytes" NUMBER " DEFAULT 0;"
    "ALTER TABLE snapshots ADD COLUMN memory_mb" NUMBER " DEFAULT 0;"
    "ALTER TABLE snapshots ADD COLUMN vcpus" NUMBER " DEFAULT 0",
    NULL,
};

static const char *const sixth[] = {
    "ALTER TABLE sandboxes ADD COLUMN delete_at" NUMBER " DEFAULT 0;"
    "CREATE INDEX sandboxes_by_deletion ON sandboxes (delete_at) WHERE delete_at > 0",
    NULL,
};

static const char *const seventh[] = {
    "ALTER TABLE tokens ADD COLUMN scope_sandbox" TEXT " DEFAULT '';"
    "ALTER TABLE tokens ADD COLUMN scope_tag" TEXT " DEFAULT ''",
    NULL,
};

static const char *const eighth[] = {
    "ALTER TABLE secrets ADD COLUMN version" NUMBER " DEFAULT 1;"
    "ALTER TABLE secrets ADD COLUMN metadata" TEXT " DEFAULT '{}'",
    NULL,
};

static const char *const ninth[] = {
    "CREATE TABLE builds (id" TEXT " PRIMARY KEY, project_id" TEXT ", node_id" TEXT ","
    "  name" TEXT ", images" TEXT ", status" TEXT ", vcpus" NUMBER ", memory_mb" NUMBER ","
    "  created_at" NUMBER ", updated_at" NUMBER ");"
    "CREATE INDEX builds_by_name ON builds (project_id, name, created_at, id);"
    "CREATE INDEX unfinished_builds ON builds (node_id) WHERE status IN ('waiting', 'building')",
    NULL,
};

#define ADD_NUMBER(table, column) "ALTER TABLE " table " ADD COLUMN " column NUMBER " DEFAULT 0;"

static const char *const tenth[] = {
    ADD_NUMBER("sessions", "cpu_percent") ADD_NUMBER("sessions", "memory_bytes")
    ADD_NUMBER("sessions", "cache_bytes") ADD_NUMBER("sessions", "written_bytes")
    ADD_NUMBER("sessions", "oom_kills") ADD_NUMBER("sessions", "metered_at")
    ADD_NUMBER("sessions", "metered_cpu") ADD_NUMBER("sessions", "metered_duration")
    ADD_NUMBER("sessions", "metered_ingress") ADD_NUMBER("sessions", "metered_egress")
    ADD_NUMBER("sessions", "port_ingress") ADD_NUMBER("sessions", "port_egress")
    ADD_NUMBER("projects", "total_cpu") ADD_NUMBER("projects", "total_vcpu")
    ADD_NUMBER("projects", "total_memory") ADD_NUMBER("projects", "total_ingress")
    ADD_NUMBER("projects", "total_egress") ADD_NUMBER("snapshots", "cost")
    "ALTER TABLE snapshots ADD COLUMN tag_set" TEXT " DEFAULT ''",

    "CREATE TABLE metering (project_id" TEXT ", at" NUMBER ", tag_set" TEXT ", cpu_ms" NUMBER ","
    "  vcpu_ms" NUMBER ", memory_mib_ms" NUMBER ", ingress" NUMBER ", egress" NUMBER ","
    "  sessions" NUMBER ", stored_change" NUMBER ", stored_lag" NUMBER ","
    "  PRIMARY KEY (project_id, at, tag_set));"
    "CREATE INDEX metered_minutes ON metering (at) WHERE at % 3600000 <> 0;"
    "CREATE TABLE metered_tags (project_id" TEXT ", tag_set" TEXT ", name" TEXT ", value" TEXT ","
    "  created_at" NUMBER ", PRIMARY KEY (project_id, tag_set, name))",
    NULL,
};

static const char *const sign_ins[] = {
    "CREATE TABLE sign_ins (id" TEXT " PRIMARY KEY, project_id" TEXT ", actor" TEXT ","
    "  is_used" NUMBER ", created_at" NUMBER ", expires_at" NUMBER ");"
    "CREATE INDEX sign_ins_by_project ON sign_ins (project_id, actor)",

    "ALTER TABLE builds ADD COLUMN kind" TEXT " DEFAULT 'template';"
    "CREATE INDEX builds_by_age ON builds (project_id, created_at, id)",
    NULL,
};

static const char *const events[] = {
    "CREATE TABLE events (project_id" TEXT ", id" NUMBER ", type" TEXT ", sandbox_name" TEXT ","
    "  session_id" TEXT ", snapshot_id" TEXT ", reason" TEXT ", created_at" NUMBER ","
    "  PRIMARY KEY (project_id, id));"
    "ALTER TABLE projects ADD COLUMN last_event" NUMBER " DEFAULT 0;"
    "ALTER TABLE projects ADD COLUMN purged_event" NUMBER " DEFAULT 0;"
    "CREATE INDEX all_sandboxes_by_age ON sandboxes (created_at, id)",
    NULL,
};

static const char *const prefetch_lists[] = {
    "CREATE TABLE prefetch_lists (project_id" TEXT ", subject" TEXT ", blocks" TEXT ","
    "  updated_at" NUMBER ", PRIMARY KEY (project_id, subject))",
    NULL,
};
// clang-format on

/* The metering holds changes, so it begins with what each project stores already. */
static int begin_metering(struct transaction *transaction, struct err *e)
{
    int64_t now = clock_wall_ms();
    return db_exec(transaction->db,
                   "INSERT INTO metering SELECT id, $1, '', 0, 0, 0, 0, 0, 0, stored_bytes, 0"
                   " FROM projects WHERE stored_bytes > 0",
                   DB_ARGS(DB_INT(now - now % MINUTE_MS)), e);
}

static const struct migration {
    const char *const *scripts;
    int (*convert)(struct transaction *transaction, struct err *e); /* runs last, if there is one */
} migrations[] = {{first, NULL},         {second, migrate_settings_to_2},
                  {third, NULL},         {fourth, NULL},
                  {fifth, NULL},         {sixth, NULL},
                  {seventh, NULL},       {eighth, NULL},
                  {ninth, NULL},         {tenth, begin_metering},
                  {sign_ins, NULL},      {events, NULL},
                  {prefetch_lists, NULL}};

static int apply(struct transaction *transaction, int64_t version, struct err *e)
{
    const struct migration *migration = &migrations[version - 1];
    for (const char *const *piece = migration->scripts; *piece; piece++) {
        if (transaction_script(transaction, *piece, e) < 0)
            return err_wrap(e, "migration %" PRId64, version);
    }
    if (migration->convert && migration->convert(transaction, e) < 0)
        return err_wrap(e, "migration %" PRId64, version);
    return db_exec(transaction->db, "INSERT INTO migrations VALUES ($1, $2)",
                   DB_ARGS(DB_INT(version), DB_INT(clock_wall_ms())), e);
}

/* An earlier version cannot use a newer schema, so we wait to see whether a host still runs. */
static int watch_leases(struct db *db, bool *renewed, struct err *e)
{
    const char *sql = "SELECT SUM(heartbeat), MAX(lease) FROM nodes WHERE gone = 0";
    int64_t before[2] = {0}, after[2] = {0};
    if (db_numbers(db, sql, NULL, before, e) < 0)
        return err_code(e);
    clock_sleep_ms(before[1] / 4); /* A host renews its lease six times in a lease. */
    if (db_numbers(db, sql, NULL, after, e) < 0)
        return err_code(e);
    *renewed = after[0] != before[0];
    return 0;
}

static int begin_migration(struct transaction *transaction, struct db *db, int64_t *version,
                           struct err *e)
{
    if (transaction_begin_alone(transaction, db, e) < 0 ||
        transaction_script(transaction,
                           "CREATE TABLE IF NOT EXISTS migrations"
                           " (version" NUMBER " PRIMARY KEY, applied_at" NUMBER ")",
                           e) < 0)
        return err_code(e);
    return db_numbers(db, "SELECT MAX(version) FROM migrations", NULL, version, e);
}

static int migrate(struct db *db, struct err *e)
{
    const int64_t latest = COUNT_OF(migrations);
    int64_t version = 0;
    bool in_use = false;
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (begin_migration(&transaction, db, &version, e) < 0)
        return err_code(e);
    if (version > 0 && version < latest && db_is_shared(db)) {
        /* The wait is longer than a transaction may be idle, and must not hold up other hosts. */
        transaction_rollback(&transaction);
        if (watch_leases(db, &in_use, e) < 0 || begin_migration(&transaction, db, &version, e) < 0)
            return err_code(e);
    }
    if (version < 0 || version > latest)
        return err_set(e, -EPROTO,
                       "its schema is version %" PRId64 ", and this release knows up to %" PRId64
                       "; run a newer Firsthand",
                       version, latest);
    if (in_use && version < latest)
        return err_set(e, -EBUSY,
                       "it needs a migration, and a host of an earlier version is still using it; "
                       "stop every host first");
    while (version < latest) {
        if (apply(&transaction, ++version, e) < 0)
            return err_code(e);
    }
    return transaction_commit(&transaction, e);
}

int64_t db_schema_version(void)
{
    return COUNT_OF(migrations);
}

int db_open(const char *url, int dir_fd, struct db **out, struct err *e)
{
    AUTO(db_close_drop) struct db *db = NULL;
    if (db_create_pool(url, dir_fd, &db, e) < 0)
        return err_code(e);
    if (migrate(db, e) < 0)
        return err_wrap(e, "opening the database");
    *out = TAKE(db);
    return 0;
}
