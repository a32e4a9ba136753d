/*
 * Version 1 stored a sandbox's settings under the keys of the request that had set them. Both forms
 * are spelled out here, so that this migration stays the same when settings.c moves on.
 */
#include "records/migrate_settings.h"

#include <string.h>

#include "base/id.h"
#include "base/json.h"
#include "base/text.h"

static json_int_t lifetime_of(const json_t *object, const char *key)
{
    return json_object_get(object, key) ? json_int(object, key) : -1;
}

static int toggle_of(const json_t *object, const char *key)
{
    return !json_object_get(object, key) ? 0 : json_flag(object, key) ? 2 : 1;
}

static json_t *convert(const json_t *old)
{
    const json_t *rule = json_object_get(old, "keepLastSnapshots");
    const json_t *policy = json_object_get(old, "networkPolicy");
    /* clang-format off */
    return json_pack(
        "{si sO sO sO sb sb si si sI s{sI sI sb} sO ss sO sO s{sO sO* sO* sO*} s{sO* sO*}}",
        "version", 2,
        "vcpus", json_object_get(old, "vcpus"),
        "memory_mb", json_object_get(old, "memory"),
        "timeout", json_object_get(old, "timeout"),
        "persistent", json_flag(old, "persistent"),
        "exclusive", json_flag(old, "sealed"),
        "auto_resume", toggle_of(old, "autoResume"),
        "no_sudo", toggle_of(old, "noSudo"),
        "snapshot_lifetime", lifetime_of(old, "snapshotExpiration"),
        "retention", "count", (json_int_t)json_int(rule, "count"),
                     "lifetime", lifetime_of(rule, "expiration"),
                     "deletes_older", json_flag(rule, "deleteEvicted"),
        "ports", json_object_get(old, "ports"),
        "default_cwd", "/vercel/sandbox",
        "env", json_object_get(old, "env"),
        "tags", json_object_get(old, "tags"),
        "network", "mode", json_object_get(policy, "mode"),
                   "domains", json_object_get(policy, "allowedDomains"),
                   "allowed", json_object_get(policy, "allowedCIDRs"),
                   "denied", json_object_get(policy, "deniedCIDRs"),
        "annotations", "region", json_object_get(old, "region"),
                       "runtime", json_object_get(old, "runtime"));
    /* clang-format on */
}

static int convert_row(void *by_id, const char *const *columns, size_t count, struct err *e)
{
    AUTO_JSON json_t *old = NULL;
    if (json_parse(columns[1], strlen(columns[1]), &old, e) < 0)
        return err_wrap(e, "the settings of sandbox %s", columns[0]);
    if (json_object_set_new(by_id, columns[0], convert(old)) < 0)
        return err_set(e, -EBADMSG, "the settings of sandbox %s are incomplete", columns[0]);
    return 0;
}

/* Converts a few rows after the id `last`, and moves that on. Returns how many there were. */
static int convert_batch(struct db *db, char last[static ID_SIZE], struct err *e)
{
    AUTO_JSON json_t *by_id = json_object();
    int count = db_run(db, "SELECT id, settings FROM sandboxes WHERE id > $1 ORDER BY id LIMIT 64",
                       DB_ARGS(DB_STR(last)), convert_row, by_id, e);
    if (count < 0)
        return count;
    const char *id;
    json_t *settings;
    json_object_foreach (by_id, id, settings) {
        AUTO_BUF struct buf text = {0};
        json_append(&text, settings);
        if (buf_check(&text, e) < 0 ||
            db_exec(db, "UPDATE sandboxes SET settings = $2 WHERE id = $1",
                    DB_ARGS(DB_STR(id), DB_STR(text.bytes)), e) < 0)
            return err_code(e);
        text_copy(last, ID_SIZE, id);
    }
    return count;
}

int migrate_settings_to_2(struct transaction *transaction, struct err *e)
{
    char last[ID_SIZE] = "";
    int count = 1;
    while (count > 0)
        count = convert_batch(transaction->db, last, e);
    return count;
}
