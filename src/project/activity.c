#include "project/activity.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "service/jobs.h"

enum { FLUSH_EVERY_MS = 250, MAX_WAITING = 65536, REPEAT_WINDOW = 64, MAX_LOOKS = 65536 };

#define LOOK_WINDOW (10 * MINUTE_MS)

struct activity_queue {
    pthread_mutex_t flushing;
    pthread_mutex_t lock;
    struct buf waiting; /* of struct activity_row */
    size_t being_written;
    uint32_t sequence;
    json_t *looks; /* when each recent look was entered, as the time since boot, oldest first */
};

int activity_open(struct service *service, struct err *e)
{
    if (service_add_state(service, activity, e) < 0)
        return err_code(e);
    return periodic_job_start(service, "writing the activity log", activity_flush, FLUSH_EVERY_MS,
                              e);
}

void activity_close(struct service *service)
{
    struct err e;
    if (activity_flush(service, &e) < 0)
        log_error("writing the activity log: %s", e.text);
    buf_free(&service->activity->waiting);
    json_decref(service->activity->looks);
}

static bool count_as_repeat(struct activity_queue *queue, const struct activity_row *entry)
{
    struct activity_row *rows = (struct activity_row *)queue->waiting.bytes;
    size_t count = queue->waiting.length / sizeof *rows;
    for (size_t i = count; i > queue->being_written && count - i < REPEAT_WINDOW; i--) {
        struct activity_row *row = &rows[i - 1];
        if (text_equal(row->object, entry->object) && text_equal(row->verb, entry->verb) &&
            text_equal(row->actor, entry->actor) &&
            text_equal(row->project_id, entry->project_id)) {
            row->times++;
            return true;
        }
    }
    return false;
}

void activity_note(struct service *service, const char *project, const char *actor,
                   const char *verb, const char *object)
{
    struct activity_queue *queue = service->activity;
    struct activity_row entry = {.times = 1};
    TEXT_COPY(entry.project_id, project);
    TEXT_COPY(entry.actor, actor);
    TEXT_COPY(entry.verb, verb);
    text_escape(entry.object, sizeof entry.object, object, strlen(object));

    LOCKED(&queue->lock);
    if (count_as_repeat(queue, &entry))
        return;
    /* The sequence number orders the entries of one millisecond. */
    uint64_t random;
    random_fill(&random, sizeof random);
    TEXT_FORMAT(entry.id, "act_%08" PRIx32 "%016" PRIx64, queue->sequence++, random);
    entry.created_at = clock_wall_ms();
    bool has_room = queue->waiting.length < MAX_WAITING * sizeof entry;
    if (has_room)
        buf_add(&queue->waiting, &entry, sizeof entry);
    if (!has_room || queue->waiting.failed)
        log_error("not in the activity log: %s %s %s %s", project, actor, verb, entry.object);
    queue->waiting.failed = false;
}

/* A look that is forgotten early is entered again, so none goes unrecorded. */
static void forget_old_looks(json_t *looks, int64_t now)
{
    void *oldest;
    while ((oldest = json_object_iter(looks)) &&
           (json_object_size(looks) >= MAX_LOOKS ||
            now - json_integer_value(json_object_iter_value(oldest)) >= LOOK_WINDOW))
        json_object_del(looks, json_object_iter_key(oldest));
}

static bool is_new_look(struct activity_queue *queue, const char *key)
{
    LOCKED(&queue->lock);
    int64_t now = clock_boot_ms();
    if (!queue->looks)
        queue->looks = json_object();
    forget_old_looks(queue->looks, now);
    if (json_object_get(queue->looks, key))
        return false;
    json_object_set_new_nocheck(queue->looks, key, json_integer(now));
    return true;
}

void activity_note_look(struct service *service, const char *project, const char *actor,
                        const char *verb, const char *object)
{
    char key[sizeof(struct activity_row)];
    TEXT_FORMAT(key, "%s %s %s %s", project, actor, verb, object);
    if (is_new_look(service->activity, key))
        activity_note(service, project, actor, verb, object);
}

static int insert_all(struct db *db, const struct buf *batch, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (buf_check(batch, e) < 0 || transaction_begin_unchecked(&transaction, db, e) < 0)
        return err_code(e);
    for (size_t at = 0; at < batch->length; at += sizeof(struct activity_row)) {
        const struct activity_row *row = (const struct activity_row *)(batch->bytes + at);
        /* An earlier try may have committed without our hearing of it. */
        if (db_exec(db,
                    "INSERT INTO activity VALUES ($1, $2, $3, $4, $5, $6, $7)"
                    " ON CONFLICT DO NOTHING",
                    DB_ARGS(DB_STR(row->id), DB_STR(row->project_id), DB_STR(row->actor),
                            DB_STR(row->verb), DB_STR(row->object), DB_INT(row->times),
                            DB_INT(row->created_at)),
                    e) < 0)
            return err_code(e);
    }
    return transaction_commit(&transaction, e);
}

int activity_flush(struct service *service, struct err *e)
{
    struct activity_queue *queue = service->activity;
    AUTO_BUF struct buf batch = {0};
    LOCKED(&queue->flushing);
    {
        LOCKED(&queue->lock);
        if (queue->waiting.length == 0)
            return 0;
        buf_add(&batch, queue->waiting.bytes, queue->waiting.length);
        queue->being_written = batch.length / sizeof(struct activity_row);
    }
    if (insert_all(service->db, &batch, e) < 0)
        return err_code(e);
    LOCKED(&queue->lock);
    buf_consume(&queue->waiting, batch.length);
    queue->being_written = 0;
    return 0;
}
