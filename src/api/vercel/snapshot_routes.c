/* Snapshots, by id: their rows, their signed records and their content. */
#include <string.h>
#include <sys/param.h>

#include "api/vercel/sdk1.h"
#include "api/vercel/vercel.h"
#include "base/log.h"
#include "base/sparse_stream.h"
#include "catalog/snapshots.h"
#include "catalog/source.h"
#include "http/request_memory.h"
#include "sandbox/scoped.h"

static int reply_snapshot(struct request *request, const struct snapshot_row *row, struct err *e)
{
    return reply_json(request, json_pack("{so}", "snapshot", snapshot_json_for(request, row)), e);
}

static int get(struct request *request, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    if (snapshot_find(request_service(request), request_project(request),
                      request_param(request, "snapshot"), &row, e) < 0)
        return err_code(e);
    return reply_snapshot(request, &row, e);
}

static int may_delete(const struct request *request, struct err *e)
{
    return scope_check_snapshot_deletion(request_service(request), request_project(request),
                                         request_scope(request), request_param(request, "snapshot"),
                                         e);
}

static int delete_snapshot(struct request *request, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    if (snapshot_delete(request_service(request), request_project(request),
                        request_param(request, "snapshot"), &row, e) < 0)
        return err_code(e);
    return reply_snapshot(request, &row, e);
}

/* The same check as a restore makes. */
static int open_source(struct request *request, struct snapshot_row *row, struct source *source,
                       struct err *e)
{
    struct service *service = request_service(request);
    const char *project = request_project(request);
    if (snapshot_find_usable(service, project, request_param(request, "snapshot"), row, e) < 0)
        return err_code(e);
    return source_open(service, project, row->id, "", SOURCE_PUBLISHED, source, e);
}

static int get_attestation(struct request *request, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    AUTO(source_close) struct source source = {0};
    if (open_source(request, &row, &source, e) < 0)
        return err_code(e);
    return reply_bytes(request, "application/json", row.envelope, strlen(row.envelope), e);
}

struct disk_reading {
    struct source source;
    struct content_reader *reader;
    uint8_t block[BLOCK_BYTES];
    struct buf unsent;
    bool ended;
};

static void reading_close(void *state)
{
    struct disk_reading *reading = state;
    if (reading->reader)
        content_close(reading->reader);
    source_close(&reading->source);
    buf_free(&reading->unsent);
    free(reading);
}
DEFINE_DROP(struct disk_reading *, reading_close)

/* These texts name only objects of the caller's own project, or of its image. */
static int explain_damage(const struct disk_reading *reading, struct err *e)
{
    if (e->code != -EBADMSG)
        return err_code(e);
    log_error("%s", e->text);
    return err_refuse(e, -EINVAL, REFUSED_SNAPSHOT_DAMAGED, "%s is damaged: %s",
                      reading->source.content.name, e->text);
}

static int reading_open(struct request *request, struct disk_reading **out, struct err *e)
{
    AUTO(snapshot_row_clear) struct snapshot_row row = {0};
    struct disk_reading *reading = *out = calloc(1, sizeof *reading);
    if (!reading)
        return err_no_memory(e);
    if (open_source(request, &row, &reading->source, e) < 0 ||
        request_memory_reserve(request, MEMORY_DISK_READS, 1, e) < 0 ||
        content_open(request_service(request)->store, &reading->source.content, &reading->reader,
                     e) < 0)
        return explain_damage(reading, e);
    return 0;
}

static int read_to_end(struct request *request, struct disk_reading *reading, json_int_t *blocks,
                       struct err *e)
{
    uint64_t offset;
    int more;
    while ((more = content_next(reading->reader, &offset, reading->block, e)) > 0) {
        if (++*blocks % 1024 == 0 && request_is_abandoned(request))
            return err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the client has gone");
    }
    return more;
}

static int read_memory(struct request *request, struct disk_reading *reading, json_int_t *blocks,
                       struct err *e)
{
    struct content_source *content = &reading->source.content;
    content_close(TAKE(reading->reader));
    content->root = reading->source.record.memory.root;
    if (content_open(request_service(request)->store, content, &reading->reader, e) < 0 ||
        read_to_end(request, reading, blocks, e) < 0)
        return err_wrap(e, "its memory");
    return 0;
}

static int verify(struct request *request, struct err *e)
{
    AUTO(reading_close_drop) struct disk_reading *reading = NULL;
    json_int_t blocks = 0;
    if (reading_open(request, &reading, e) < 0)
        return err_code(e);
    if (read_to_end(request, reading, &blocks, e) < 0 ||
        (record_has_memory(&reading->source.record) &&
         read_memory(request, reading, &blocks, e) < 0))
        return explain_damage(reading, e);
    char checksum[CHECKSUM_SIZE];
    record_checksum(checksum, &reading->source.record.root);
    return reply_json(
        request, json_pack("{sb ss sI}", "verified", true, "checksum", checksum, "blocks", blocks),
        e);
}

static ssize_t read_export(void *state, void *out, size_t size)
{
    struct disk_reading *reading = state;
    struct err e;
    while (reading->unsent.length == 0 && !reading->ended && !reading->unsent.failed) {
        uint64_t offset;
        int more = content_next(reading->reader, &offset, reading->block, &e);
        if (more < 0) {
            log_error("exporting: %s", e.text);
            return more;
        }
        reading->ended = more == 0;
        if (reading->ended)
            sparse_encode_end(&reading->unsent, reading->source.record.root.disk_size);
        else
            sparse_encode_data(&reading->unsent, offset, reading->block, BLOCK_BYTES);
    }
    if (reading->unsent.failed)
        return -ENOMEM;
    size_t count = MIN(size, reading->unsent.length);
    memcpy(out, buf_text(&reading->unsent), count);
    buf_consume(&reading->unsent, count);
    return (ssize_t)count;
}

static int export_disk(struct request *request, struct err *e)
{
    AUTO(reading_close_drop) struct disk_reading *reading = NULL;
    if (reading_open(request, &reading, e) < 0)
        return err_code(e);
    sparse_encode_header(&reading->unsent, reading->source.record.root.disk_size);
    struct body_source source = {TAKE(reading), read_export, reading_close};
    return reply_stream(request, SPARSE_CONTENT_TYPE, source, e);
}

const struct route vercel_snapshot_routes[] = {
    {"GET", SNAPSHOT_PATH, get, ACCESS_READ, .runs_on = any_host, .answers_head = true,
     .scoped = snapshot_in_scope},
    {"DELETE", SNAPSHOT_PATH, delete_snapshot, ACCESS_WRITE, .runs_on = any_host,
     .activity = "snapshot.delete", .scoped = may_delete},
    {"GET", SNAPSHOT_PATH "/attestation", get_attestation, ACCESS_READ, .runs_on = any_host,
     .answers_head = true, .scoped = snapshot_in_scope},
    {"POST", SNAPSHOT_PATH "/verify", verify, ACCESS_READ, .runs_on = any_host,
     .ignores_body = true, .scoped = snapshot_in_scope},
    {"GET", SNAPSHOT_PATH "/export", export_disk, ACCESS_READ, .runs_on = any_host,
     .activity = "snapshot.export", .scoped = snapshot_in_scope},

    {"GET", SDK1_SNAPSHOT_PATH, get, ACCESS_READ, .runs_on = any_host, .scoped = snapshot_in_scope},
    {"DELETE", SDK1_SNAPSHOT_PATH, delete_snapshot, ACCESS_WRITE, .runs_on = any_host,
     .activity = "snapshot.delete", .scoped = may_delete},
    {0},
};
