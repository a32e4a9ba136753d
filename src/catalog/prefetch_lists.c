#include "catalog/prefetch_lists.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "disk/shared_memory.h"
#include "service/jobs.h"
#include "snapshot/first_blocks.h"

#define RECORD_FOR_MS (30 * SECOND_MS)

enum { MAX_LISTS_OF_PROJECT = 1000 };

/* A list is stored at most twice: when it has first stopped growing, and at the end. */
struct recording {
    struct recording *next;
    char project[ID_SIZE], subject[2 * ID_SIZE];
    int64_t ends_at;
    struct first_blocks *shared;
    struct block_list stored; /* what the subject's own row has */
    uint32_t last_count;
    bool has_paused;
};

struct recording_list {
    pthread_mutex_t lock;
    struct recording *first;
};

int prefetch_lists_open(struct service *service, struct err *e)
{
    return service_add_state(service, recordings, e);
}

static void recording_free(struct recording *recording)
{
    if (recording->shared)
        munmap(recording->shared, sizeof *recording->shared);
    free(recording);
}
DEFINE_DROP(struct recording *, recording_free)

static int read_row(void *context, const char *const *columns, size_t count, struct err *e)
{
    struct recording *recording = context;
    struct block_list *list = &recording->shared->expected;
    char *end;
    for (const char *at = columns[1]; list->count < MAX_FIRST_BLOCKS; at = end) {
        uint32_t block = (uint32_t)strtoul(at, &end, 10);
        if (end == at)
            break;
        list->blocks[list->count++] = block;
    }
    if (text_equal(columns[0], recording->subject))
        recording->stored = *list;
    return 0;
}

static int begin_recording(struct service *service, const struct source *source, bool is_memory,
                           struct err *e)
{
    const struct snapshot_record *record = &source->record;
    AUTO(recording_free_drop) struct recording *recording = calloc(1, sizeof *recording);
    if (!recording)
        return err_no_memory(e);
    recording->ends_at = clock_steady_ms() + RECORD_FOR_MS;
    TEXT_COPY(recording->project, source->content.project.id);
    TEXT_FORMAT(recording->subject, "%s%s",
                *record->sandbox_id ? record->sandbox_id : record->image,
                is_memory ? "/memory" : "");
    AUTO_FD int fd = shared_memory_make("list of first blocks", sizeof *recording->shared, e);
    if (fd < 0 || !(recording->shared = shared_memory_map(fd, sizeof *recording->shared, e)))
        return err_code(e);
    /* A disk that has no list yet begins much as its base image does. */
    if (db_run(service->db,
               "SELECT subject, blocks FROM prefetch_lists WHERE project_id = $1"
               " AND subject IN ($2, $3) ORDER BY subject = $2 DESC LIMIT 1",
               DB_ARGS(DB_STR(recording->project), DB_STR(recording->subject),
                       DB_STR(is_memory ? "" : record->image)),
               read_row, recording, e) < 0)
        return err_code(e);
    LOCKED(&service->recordings->lock);
    recording->next = service->recordings->first;
    service->recordings->first = TAKE(recording);
    return fd_take(&fd);
}

int prefetch_list_share(struct service *service, const struct source *source, bool is_memory)
{
    struct err e;
    if (!store_is_remote(service->store))
        return -1;
    int fd = begin_recording(service, source, is_memory, &e);
    if (fd < 0)
        log_warning("%s is not prefetched: %s", source->content.name, e.text);
    return MAX(fd, -1);
}

static uint32_t count_missing(const struct block_list *wanted, const struct block_list *among)
{
    uint32_t missing = 0, wanted_count = wanted->count, count = among->count;
    for (uint32_t i = 0, j; i < wanted_count; i++) {
        for (j = 0; j < count && among->blocks[j] != wanted->blocks[i];)
            j++;
        missing += j == count;
    }
    return missing;
}

static int write_row(struct db *db, const struct recording *recording,
                     const struct block_list *list, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    for (uint32_t i = 0; i < list->count; i++)
        buf_format(&text, "%s%" PRIu32, i ? " " : "", list->blocks[i]);
    if (buf_check(&text, e) < 0 ||
        db_exec(db,
                "INSERT INTO prefetch_lists SELECT id, $2, $3, $4 FROM projects"
                " WHERE id = $1 AND deleted_at = 0 ON CONFLICT (project_id, subject)"
                " DO UPDATE SET blocks = $3, updated_at = $4",
                DB_ARGS(DB_STR(recording->project), DB_STR(recording->subject),
                        DB_STR(buf_text(&text)), DB_INT(clock_wall_ms())),
                e) < 0)
        return err_code(e);
    return db_exec(db,
                   "DELETE FROM prefetch_lists WHERE project_id = $1 AND updated_at <="
                   " (SELECT updated_at FROM prefetch_lists WHERE project_id = $1"
                   "  ORDER BY updated_at DESC LIMIT 1 OFFSET $2)",
                   DB_ARGS(DB_STR(recording->project), DB_INT(MAX_LISTS_OF_PROJECT)), e);
}

static int store_if_better(struct db *db, struct recording *recording, bool is_final, struct err *e)
{
    /* The server can change its list at any time, so only this copy is looked at. */
    struct block_list used = recording->shared->used;
    uint32_t count = used.count;
    used.count = count = MIN(count, MAX_FIRST_BLOCKS);
    bool pauses = !recording->has_paused && count > 0 && count == recording->last_count;
    recording->last_count = count;
    recording->has_paused |= pauses;
    if ((!pauses && !is_final) || count == 0)
        return 0;
    bool is_wasteful = is_final && recording->stored.count > 2 * count;
    if (!is_wasteful && count_missing(&used, &recording->stored) <= count / 16)
        return 0;
    recording->stored = used;
    return write_row(db, recording, &used, e);
}

static struct recording *take_all(struct recording_list *list)
{
    LOCKED(&list->lock);
    return TAKE(list->first);
}

static int store_lists(struct service *service, struct err *e)
{
    struct recording_list *list = service->recordings;
    int result = 0;
    for (struct recording *next = take_all(list), *recording; (recording = next);) {
        bool is_final = clock_steady_ms() >= recording->ends_at;
        next = recording->next;
        /* After one failure the database is left alone, since each try may take long. */
        if (result >= 0 && !service_is_closing(service))
            result = store_if_better(service->db, recording, is_final, e);
        if (is_final) {
            recording_free(recording);
        } else {
            LOCKED(&list->lock);
            recording->next = list->first;
            list->first = recording;
        }
    }
    return MIN(result, 0);
}

int prefetch_lists_start(struct service *service, struct err *e)
{
    if (!store_is_remote(service->store))
        return 0;
    return periodic_job_start(service, "storing prefetch lists", store_lists, SECOND_MS, e);
}

void prefetch_lists_close(struct service *service)
{
    for (struct recording *next = take_all(service->recordings), *recording; (recording = next);) {
        next = recording->next;
        recording_free(recording);
    }
}
