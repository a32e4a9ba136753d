/*
 * Writing to S3. A small object is one PUT; a larger one is a multipart upload, whose parts go out
 * on threads of their own while the next is written.
 *
 * A part waits in a nameless file, not in memory: every sandbox may keep a writer open for hours.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "store/s3.h"
#include "store/xml.h"

#define PART_BYTES (8 * MIB)
enum { MAX_PARTS = 10000, PARTS_IN_FLIGHT = 4 };

struct part {
    struct s3_upload *upload;
    unsigned number; /* from 1; 0 for a whole object */
    int fd;
    size_t length;

    pthread_t thread;
    bool in_flight; /* while set, its thread owns the other fields */
    int result;
    struct err failure;
    char version[STORE_VERSION_SIZE];
};

struct s3_upload {
    struct store_writer base;
    struct s3_store *s3;
    char *id; /* set while the server holds an unfinished upload */
    unsigned parts_started;
    struct buf manifest; /* the parts that have arrived, in order, as XML */
    struct part filling;
    struct part sending[PARTS_IN_FLIGHT]; /* part n is at n % PARTS_IN_FLIGHT */
};

static int put_part(struct part *part, struct err *e)
{
    AUTO_FD int fd = fd_take(&part->fd);
    const struct s3_upload *upload = part->upload;
    AUTO_BUF struct buf query = {0};
    AUTO_RESPONSE struct s3_response response = {0};
    if (part->number) {
        buf_format(&query, "partNumber=%u", part->number);
        sigv4_add_parameter(&query, "uploadId", upload->id);
    }
    struct s3_request request = {.method = "PUT",
                                 .key = upload->base.key,
                                 .query = &query,
                                 .body = {part->length, .fd = fd}};
    if (s3_send(upload->s3->client, &request, &response, e) < 0)
        return err_code(e);
    TEXT_COPY(part->version, response.version);
    return part->version[0] ? 0 : err_set(e, -EPROTO, "S3 took an upload but gave no ETag");
}

static void *put_part_in_background(void *context)
{
    struct part *part = context;
    part->result = put_part(part, &part->failure);
    return NULL;
}

static int await_part(struct s3_upload *upload, struct part *part, struct err *e)
{
    if (!part->in_flight)
        return 0;
    pthread_join(part->thread, NULL);
    part->in_flight = false;
    if (part->result < 0) {
        *e = part->failure;
        return err_wrap(e, "part %u", part->number);
    }
    buf_format(&upload->manifest, "<Part><PartNumber>%u</PartNumber><ETag>", part->number);
    xml_add_escaped(&upload->manifest, part->version);
    buf_add_text(&upload->manifest, "</ETag></Part>");
    return 0;
}

static int begin_multipart(struct s3_upload *upload, struct err *e)
{
    AUTO_BUF struct buf query = {0};
    AUTO_RESPONSE struct s3_response response = {0};
    sigv4_add_parameter(&query, "uploads", "");
    struct s3_request request = {.method = "POST",
                                 .key = upload->base.key,
                                 .query = &query,
                                 .result_name = "InitiateMultipartUploadResult"};
    if (s3_send(upload->s3->client, &request, &response, e) < 0)
        return err_code(e);
    const char *id = xml_text(response.result, "UploadId");
    if (!id || !*id)
        return err_set(e, -EPROTO, "S3 began an upload but gave it no id");
    buf_add_text(&upload->manifest,
                 "<CompleteMultipartUpload xmlns=\"http://s3.amazonaws.com/doc/2006-03-01/\">");
    upload->id = strdup(id);
    return upload->id ? 0 : err_no_memory(e);
}

static int send_filled_part(struct s3_upload *upload, struct err *e)
{
    if (upload->parts_started == MAX_PARTS)
        return err_set(e, -EFBIG, "an object has at most %d parts", MAX_PARTS);
    unsigned number = ++upload->parts_started;
    struct part *part = &upload->sending[number % PARTS_IN_FLIGHT];
    if ((!upload->id && begin_multipart(upload, e) < 0) || await_part(upload, part, e) < 0)
        return err_code(e);
    *part = upload->filling;
    part->number = number;
    errno = pthread_create(&part->thread, NULL, put_part_in_background, part);
    if (errno)
        return err_sys(e, "starting an upload");
    part->in_flight = true;
    upload->filling = (struct part){.upload = upload, .fd = -1};
    return 0;
}

static int complete_multipart(struct s3_upload *upload, struct err *e)
{
    AUTO_BUF struct buf query = {0};
    AUTO_RESPONSE struct s3_response response = {0};
    for (unsigned oldest_first = 1; oldest_first <= PARTS_IN_FLIGHT; oldest_first++) {
        unsigned slot = (upload->parts_started + oldest_first) % PARTS_IN_FLIGHT;
        if (await_part(upload, &upload->sending[slot], e) < 0)
            return err_code(e);
    }
    buf_add_text(&upload->manifest, "</CompleteMultipartUpload>");
    sigv4_add_parameter(&query, "uploadId", upload->id);
    struct s3_request request = {.method = "POST",
                                 .key = upload->base.key,
                                 .query = &query,
                                 .body = {upload->manifest.length, .bytes = upload->manifest.bytes},
                                 .result_name = "CompleteMultipartUploadResult"};
    if (buf_check(&upload->manifest, e) < 0 ||
        s3_send(upload->s3->client, &request, &response, e) < 0)
        return err_code(e);
    const char *version = xml_text(response.result, "ETag");
    if (!version)
        return err_set(e, -EPROTO, "S3 completed an upload but gave no ETag");
    /* The ETag header always has its quotes, but some servers leave them out here. */
    TEXT_FORMAT(upload->base.version, *version == '"' ? "%s" : "\"%s\"", version);
    free(TAKE(upload->id));
    return 0;
}

int s3_create(struct store *store, const char *key, struct store_writer **out, struct err *e)
{
    struct s3_upload *upload = calloc(1, sizeof *upload);
    if (!upload)
        return err_no_memory(e);
    upload->s3 = s3_of(store);
    upload->filling = (struct part){.upload = upload, .fd = -1};
    *out = &upload->base;
    return 0;
}

int s3_write(struct store_writer *writer, const void *bytes, size_t length, struct err *e)
{
    struct s3_upload *upload = (struct s3_upload *)writer;
    struct part *part = &upload->filling;
    for (size_t done = 0, step; done < length; done += step) {
        if (part->length == PART_BYTES && send_filled_part(upload, e) < 0)
            return err_code(e);
        if (part->fd < 0)
            part->fd = openat(upload->s3->spool_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
        step = MIN(length - done, PART_BYTES - part->length);
        if (part->fd < 0 || io_write(part->fd, (const char *)bytes + done, step) < 0)
            return err_sys(e, "keeping a part in the cache directory");
        part->length += step;
    }
    return 0;
}

int s3_commit(struct store_writer *writer, struct err *e)
{
    struct s3_upload *upload = (struct s3_upload *)writer;
    if (upload->id)
        return send_filled_part(upload, e) < 0 ? err_code(e) : complete_multipart(upload, e);
    int result = put_part(&upload->filling, e);
    TEXT_COPY(writer->version, upload->filling.version);
    return result;
}

int s3_abort_upload(struct s3_store *s3, const char *key, const char *upload_id, struct err *e)
{
    AUTO_BUF struct buf query = {0};
    AUTO_RESPONSE struct s3_response response = {0};
    sigv4_add_parameter(&query, "uploadId", upload_id);
    struct s3_request request = {.method = "DELETE", .key = key, .query = &query};
    int result = s3_send(s3->client, &request, &response, e);
    return response.status == 404 ? 0 : result;
}

/* An upload that cannot be aborted now is a draft, and is cleared like one. */
void s3_close_writer(struct store_writer *writer)
{
    struct s3_upload *upload = (struct s3_upload *)writer;
    struct err ignored;
    for (size_t i = 0; i < PARTS_IN_FLIGHT; i++)
        await_part(upload, &upload->sending[i], &ignored);
    if (upload->id)
        s3_abort_upload(upload->s3, writer->key, upload->id, &ignored);
    fd_drop(&upload->filling.fd);
    buf_free(&upload->manifest);
    free(upload->id);
    free(upload);
}
