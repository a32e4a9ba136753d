/*
 * `firsthand migrate`: from SQLite and the directory store to PostgreSQL and S3.
 *
 * Objects go first, then all rows in one transaction, so the new database is empty until the move
 * is whole. Meanwhile a marker in the bucket says whose objects these are: only that entitles a
 * second run to go on in a bucket that is not empty.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "client/client.h"
#include "command/data_dir.h"
#include "command/output.h"
#include "command/progress.h"
#include "records/transfer.h"
#include "snapshot/layout.h"
#include "snapshot/record.h"
#include "store/mirror.h"

#define MARKER_KEY "migration"
#define DATABASE_FILE "records.db"

struct migration {
    int data_dir_fd, scratch_fd;
    char scratch[PATH_MAX];
    struct keyring *keyring;
    struct db *from_db, *to_db;
    struct store *from_store, *to_store;
    json_t *objects; /* the source's inventory */
    uint64_t bytes;
    int copied, rows, verified;
};

static void migration_end(struct migration *migration)
{
    struct err ignored;
    json_decref(migration->objects);
    store_close(migration->from_store);
    store_close(migration->to_store);
    db_close_drop(&migration->from_db);
    db_close_drop(&migration->to_db);
    keyring_close(migration->keyring);
    if (migration->scratch_fd >= 0) {
        AUTO_FD int parent =
            openat(migration->scratch_fd, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        file_remove_tree(parent, strrchr(migration->scratch, '/') + 1, &ignored);
    }
    fd_drop(&migration->scratch_fd);
    fd_drop(&migration->data_dir_fd);
}

static int copy_to_scratch(const struct migration *migration, const char *name, struct err *e)
{
    AUTO_FD int from = openat(migration->data_dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (from < 0)
        return err_sys(e, "opening %s", name);
    AUTO_FD int to = openat(migration->scratch_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ssize_t count = to < 0 ? -1 : 1;
    while (count > 0)
        count = sendfile(to, from, NULL, GIB);
    return count < 0 ? err_sys(e, "copying %s to %s", name, migration->scratch) : 0;
}

/* SQLite writes to a database that it opens, so it is given a copy. */
static int open_database_copy(struct migration *migration, struct err *e)
{
    const char *parent = getenv("TMPDIR");
    TEXT_FORMAT(migration->scratch, "%s/firsthand-migrate-XXXXXX", parent ? parent : "/var/tmp");
    if (!mkdtemp(migration->scratch) ||
        (migration->scratch_fd = open(migration->scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return err_sys(e, "making %s", migration->scratch);
    if (copy_to_scratch(migration, DATABASE_FILE, e) < 0 ||
        (copy_to_scratch(migration, DATABASE_FILE "-wal", e) < 0 && e->code != -ENOENT))
        return err_code(e);
    return db_open(DATABASE_FILE, migration->scratch_fd, &migration->from_db, e);
}

static int open_source(struct migration *migration, const char *path, struct err *e)
{
    migration->data_dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (migration->data_dir_fd < 0)
        return err_sys(e, "opening %s", path);
    if (flock(migration->data_dir_fd, LOCK_EX | LOCK_NB) < 0)
        return err_set(e, -EBUSY, "%s is in use\nStop its daemon first.", path);
    int fd = dir_open(migration->data_dir_fd, "keys", e);
    if (fd < 0 || keyring_open(fd, false, &migration->keyring, e) < 0 ||
        (fd = dir_open(migration->data_dir_fd, "store", e)) < 0 ||
        store_open_directory(fd, &migration->from_store, e) < 0 ||
        open_database_copy(migration, e) < 0)
        return err_wrap(e, "reading the installation in %s", path);
    return 0;
}

static int open_target(struct migration *migration, const struct call *call, struct err *e)
{
    int spool_fd = dir_make(migration->scratch_fd, "spool", e);
    if (spool_fd < 0 ||
        store_open_s3(call_value(call, "store"), spool_fd, 0, &migration->to_store, e) < 0)
        return err_code(e);
    return db_open(call_value(call, "database"), migration->scratch_fd, &migration->to_db, e);
}

/* Returns 1 if the database already holds this installation, and 0 if it holds none. */
static int is_migrated(const struct migration *migration, struct err *e)
{
    int64_t counts[2] = {0};
    if (db_numbers(migration->to_db,
                   "SELECT COUNT(*), COUNT(*) FILTER (WHERE key_identity = $1) FROM installation",
                   DB_ARGS(DB_STR(keyring_identity(migration->keyring))), counts, e) < 0)
        return err_code(e);
    if (counts[0] != counts[1])
        return err_set(e, -EEXIST, "the database holds another installation\nName an empty one.");
    return counts[1] > 0;
}

static int take_inventory(struct store *store, json_t *sizes, struct err *e)
{
    if (store_inventory(store, "images/", sizes, e) < 0)
        return err_code(e);
    return store_inventory(store, "projects/", sizes, e);
}

static int reserve_bucket(const struct migration *migration, const json_t *present, struct err *e)
{
    AUTO_BUF struct buf marker = {0};
    const char *identity = keyring_identity(migration->keyring);
    int found = store_get(migration->to_store, MARKER_KEY, KEY_ID_SIZE, &marker, e);
    if (found == -ENOENT && json_object_size(present) == 0)
        return store_put(migration->to_store, MARKER_KEY, identity, strlen(identity), e);
    if (found < 0 && found != -ENOENT)
        return found;
    if (!text_equal(buf_text(&marker), identity))
        return err_set(e, -EEXIST, "the store is already in use\nName an empty bucket or prefix.");
    return 0;
}

static void show_progress(void *progress, uint64_t bytes)
{
    progress_add(progress, bytes);
}

static int copy_objects(struct migration *migration, struct err *e)
{
    AUTO_JSON json_t *present = json_object();
    const char *key;
    const json_t *size;
    if (take_inventory(migration->from_store, migration->objects, e) < 0 ||
        take_inventory(migration->to_store, present, e) < 0 ||
        reserve_bucket(migration, present, e) < 0)
        return err_code(e);
    json_object_foreach (migration->objects, key, size)
        migration->bytes += (uint64_t)json_integer_value(size);

    AUTO_PROGRESS struct progress *progress =
        progress_start("Copying", PROGRESS_BYTES, migration->bytes);
    struct mirror mirror = {migration->from_store, migration->to_store,
                            migration->objects,    present,
                            show_progress,         progress};
    migration->copied = store_mirror(&mirror, e);
    json_object_clear(present);
    if (migration->copied < 0 || take_inventory(migration->to_store, present, e) < 0)
        return err_code(e);
    if (!json_equal(present, migration->objects))
        return err_set(e, -EIO, "the bucket does not list what was copied to it");
    return 0;
}

/* The columns are a record's owner, its id and its envelope. */
static int verify_record(void *context, const char *const *columns, size_t count, struct err *e)
{
    struct migration *migration = context;
    const char *owner = columns[0], *id = columns[1];
    AUTO_BUF struct buf stored = {0};
    struct snapshot_record record;
    char key[STORE_KEY_SIZE];
    if (record_open(migration->keyring, columns[2], owner, id, &record, e) < 0 ||
        store_get(migration->to_store, layout_record_key(key, owner, id), ENVELOPE_LIMIT, &stored,
                  e) < 0 ||
        record_open(migration->keyring, buf_text(&stored), owner, id, &record, e) < 0)
        return e->code == -EAGAIN
                   ? e->code
                   : err_set(e, e->code,
                             "%s\n`firsthand fsck` on the old installation shows what is damaged.",
                             e->text);
    migration->verified++;
    return 0;
}

static int copy_rows(struct migration *migration, struct err *e)
{
    AUTO_PROGRESS struct progress *progress = progress_start("Checking", PROGRESS_TIME, 0);
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (db_run(migration->from_db,
               "SELECT project_id, id, envelope FROM snapshots WHERE status = 'created'"
               " UNION ALL SELECT id, id, envelope FROM images WHERE envelope <> ''",
               NULL, verify_record, migration, e) < 0 ||
        transaction_begin_alone(&transaction, migration->to_db, e) < 0 ||
        is_migrated(migration, e) < 0 ||
        (migration->rows = db_transfer(migration->from_db, &transaction, e)) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int report(const struct call *call, const struct migration *migration, struct err *e)
{
    static const struct column columns[] = {
        {"objects", "objects", CELL_PLAIN},
        {"copied in this run", "copied", CELL_PLAIN},
        {"size", "bytes", CELL_SIZE},
        {"rows", "rows", CELL_PLAIN},
        {"records verified", "verified", CELL_PLAIN},
        {0},
    };
    AUTO_JSON json_t *summary =
        json_pack("{sI si sI si si}", "objects", (json_int_t)json_object_size(migration->objects),
                  "copied", migration->copied, "bytes", (json_int_t)migration->bytes, "rows",
                  migration->rows, "verified", migration->verified);
    return summary ? print_result(call, columns, summary, e) : err_no_memory(e);
}

static int migrate(const struct call *call, struct err *e)
{
    char path[PATH_MAX];
    const char *database = call_value(call, "database");
    if (!database || !call_value(call, "store") ||
        !(text_after(database, "postgres://") || text_after(database, "postgresql://")))
        return err_wrong_call(e, "name both --database postgres://... and --store s3://...");
    AUTO(migration_end)
    struct migration migration = {.data_dir_fd = -1, .scratch_fd = -1, .objects = json_object()};
    if (open_source(&migration, data_dir_path(path, call), e) < 0 ||
        open_target(&migration, call, e) < 0)
        return err_code(e);
    int migrated = is_migrated(&migration, e);
    if (migrated < 0 ||
        (!migrated && (copy_objects(&migration, e) < 0 || copy_rows(&migration, e) < 0)) ||
        store_delete(migration.to_store, MARKER_KEY, e) < 0)
        return err_code(e);
    if (migrated)
        return err_set(e, -EEXIST,
                       "this installation has already moved to that database\n"
                       "Start `firsthand serve` with the same --database and --store.");
    return report(call, &migration, e);
}

static const struct flag migrate_flags[] = {
    {"database", "URL", .help = "an empty database: postgres://user@host/name"},
    {"store", "URL", .help = "an empty bucket or prefix: s3://bucket/prefix"},
    FLAG_JSON,
    {0},
};

static const struct command migrate_commands[] = {
    {
        .name = "migrate",
        .summary = "Copy a single-machine installation to PostgreSQL and S3",
        .details =
            "Stop the daemon first. The data directory is only read, and a run that was cut\n"
            "short goes on where it was. Afterwards, start `firsthand serve` on the same\n"
            "data directory, with the same --database and --store.",
        .flags = {migrate_flags, operator_flags},
        .run = migrate,
    },
    {0},
};
REGISTER_COMMANDS(migrate_commands);
