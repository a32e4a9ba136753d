/*
 * envd's /files: downloads and uploads. The bytes pass through unread, and only a guest inflates
 * them.
 */
#include <ctype.h>
#include <strings.h>

#include "api/e2b/e2b.h"
#include "api/e2b/files.h"
#include "api/transfer.h"
#include "base/fields.h"
#include "base/text.h"
#include "http/multipart.h"

#define METADATA_HEADER "X-Metadata-"

/* What an upload's reply may take, at this much for a file besides its path and its metadata. */
enum { MAX_REPLY_BYTES = 4 << 20, BYTES_FOR_A_FILE = 64 };

static ssize_t send_more(void *state, struct hearsay *body)
{
    struct e2b_file_call *call = state;
    struct transfer transfer = {file_task_stream(call->task), call->give_up_at};
    ssize_t count = transfer_download(&transfer, body);
    call->give_up_at = transfer.give_up_at;
    return count;
}

static int download(struct request *request, struct err *e)
{
    AUTO_FILE_CALL struct e2b_file_call *call = NULL;
    const struct file_spec spec = {"file-read", request_query(request, "username"),
                                   .path = request_query(request, "path")};
    if (e2b_file_call_new(request, &call, e) < 0 || e2b_file_call_start(call, spec, e) < 0)
        return err_code(e);
    return reply_hearsay(request, "application/octet-stream",
                         (struct hearsay_source){TAKE(call), send_more, e2b_file_call_free}, e);
}

struct upload {
    struct request *request;
    struct e2b_file_call *call;
    struct multipart parts;
    bool is_multipart, is_writing, has_bad_metadata;
    json_t *metadata, *options, *paths, *written;
    size_t metadata_bytes, reply_bytes;
};

static void upload_free(void *state)
{
    AUTO_FREE struct upload *upload = state;
    e2b_file_call_free_drop(&upload->call);
    multipart_free(&upload->parts);
    json_decref(upload->metadata);
    json_decref(upload->options);
    json_decref(upload->paths);
    json_decref(upload->written);
}
DEFINE_DROP(struct upload *, upload_free)

static void note_metadata(void *context, const char *name, const char *value)
{
    struct upload *upload = context;
    char key[NAME_MAX + 1 - (sizeof FILE_ATTRIBUTE_PREFIX - 1)];
    if (strncasecmp(name, METADATA_HEADER, strlen(METADATA_HEADER)) != 0)
        return;
    upload->has_bad_metadata |= !TEXT_COPY(key, name + strlen(METADATA_HEADER)) || !*key;
    for (char *letter = key; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    upload->metadata_bytes += strlen(FILE_ATTRIBUTE_PREFIX) + strlen(key) + strlen(value);
    upload->has_bad_metadata |= json_object_set_new(upload->metadata, key, json_string(value)) < 0;
}

static int read_options(struct upload *upload, struct err *e)
{
    const char *encoding = request_header(upload->request, "Content-Encoding"), *key;
    bool is_gzip = encoding && strcasecmp(encoding, "gzip") == 0;
    json_t *value;
    if (encoding && strcasecmp(encoding, "identity") != 0 && (!is_gzip || upload->is_multipart))
        return err_bad_request(
            e, "the only Content-Encoding is gzip, and only for application/octet-stream");
    request_each_header(upload->request, note_metadata, upload);
    if (upload->has_bad_metadata || upload->metadata_bytes > FILE_MAX_ATTRIBUTE_BYTES)
        return err_bad_request(e,
                               "metadata is UTF-8, with keys of 1 to 246 bytes and %d bytes in all",
                               FILE_MAX_ATTRIBUTE_BYTES);
    upload->options = json_pack("[s]", is_gzip ? "gzip" : "");
    json_object_foreach (upload->metadata, key, value) {
        if (json_array_append_new(upload->options, json_string(key)) < 0 ||
            json_array_append(upload->options, value) < 0)
            return err_no_memory(e);
    }
    return upload->options ? 0 : err_no_memory(e);
}

static int count_in_reply(struct upload *upload, size_t bytes, struct err *e)
{
    upload->reply_bytes += bytes;
    return upload->reply_bytes <= MAX_REPLY_BYTES
               ? 0
               : err_bad_request(e,
                                 "one request's paths and metadata may take %d MiB; send the rest "
                                 "of the files in another",
                                 MAX_REPLY_BYTES >> 20);
}

/* A path in the query is what a signature covers, so it wins over the part's own. */
static int begin_file(void *state, const char *name, const char *filename, struct err *e)
{
    struct upload *upload = state;
    const char *asked = request_query(upload->request, "path"),
               *path = asked && *asked ? asked : filename;
    if (!(upload->is_writing = text_equal(name, "file")))
        return 0;
    if (!path || !*path)
        return err_bad_request(e, "a file needs a `path` in the query, or a filename");
    if (json_object_get(upload->paths, path))
        return err_bad_request(e, "two files of the request have the same path");
    const struct file_spec spec = {"file-write", request_query(upload->request, "username"),
                                   path,         upload->options,
                                   RECORD_OWN,   .takes_input = true};
    if (count_in_reply(upload, BYTES_FOR_A_FILE + strlen(path) + upload->metadata_bytes, e) < 0 ||
        e2b_file_call_start(upload->call, spec, e) < 0)
        return err_code(e);
    return json_object_set_new(upload->paths, path, json_true()) < 0 ? err_no_memory(e) : 0;
}

static int write_bytes(void *state, const void *bytes, size_t length, struct err *e)
{
    struct upload *upload = state;
    if (!upload->is_writing)
        return 0;
    return transfer_upload(&(struct transfer){.stream = file_task_stream(upload->call->task)},
                           bytes, length, e);
}

static int end_file(void *state, struct err *e)
{
    struct upload *upload = state;
    const struct file_entry *entry = &upload->call->entry;
    if (!upload->is_writing)
        return 0;
    stream_end_input(file_task_stream(upload->call->task));
    if (e2b_file_call_finish(upload->call, upload->request, true, e) < 0 ||
        count_in_reply(upload, strlen(entry->path), e) < 0)
        return err_code(e);
    json_t *item = json_pack("{so so ss sO*}", "name", e2b_path_json(entry->path + entry->name_at),
                             "path", e2b_path_json(entry->path), "type", "file", "metadata",
                             json_object_size(upload->metadata) ? upload->metadata : NULL);
    return json_array_append_new(upload->written, item) < 0 ? err_no_memory(e) : 0;
}

static int take_body(void *state, const void *bytes, size_t length, struct err *e)
{
    struct upload *upload = state;
    return upload->is_multipart ? multipart_add(&upload->parts, bytes, length, e)
                                : write_bytes(upload, bytes, length, e);
}

static int finish_upload(void *state, struct request *request, struct err *e)
{
    struct upload *upload = state;
    if ((upload->is_multipart ? multipart_finish(&upload->parts, e) : end_file(upload, e)) < 0)
        return err_code(e);
    if (json_array_size(upload->written) == 0)
        return err_bad_request(e, "the body has no part named `file`");
    return reply_json(request, TAKE(upload->written), e);
}

static bool is_type(const char *given, const char *type)
{
    return given && strncasecmp(given, type, strlen(type)) == 0;
}

static int start_upload(struct request *request, struct err *e)
{
    const char *type = request_header(request, "Content-Type");
    AUTO(upload_free_drop) struct upload *upload = malloc(sizeof *upload);
    if (!upload)
        return err_no_memory(e);
    *upload = (struct upload){.request = request,
                              .is_multipart = is_type(type, "multipart/form-data"),
                              .metadata = json_object(),
                              .paths = json_object(),
                              .written = json_array()};
    if (!upload->is_multipart && !is_type(type, "application/octet-stream"))
        return err_bad_request(
            e, "the Content-Type must be multipart/form-data or application/octet-stream");
    if (read_options(upload, e) < 0 || e2b_file_call_new(request, &upload->call, e) < 0)
        return err_code(e);
    e2b_target_note(request, "file.write");
    const struct multipart_sink files = {upload, begin_file, write_bytes, end_file};
    if ((upload->is_multipart ? multipart_open(&upload->parts, type, files, e)
                              : begin_file(upload, "file", NULL, e)) < 0)
        return err_code(e);
    return request_receive(request,
                           (struct body_sink){TAKE(upload), take_body, finish_upload, upload_free},
                           TRANSFER_UPLOAD_LIMIT, e);
}

const struct route e2b_file_routes[] = {
    {"GET", "/files", download, ACCESS_HOLDER, .runs_on = e2b_target_host},
    {"POST", "/files", start_upload, ACCESS_HOLDER, .runs_on = e2b_target_host,
     .streams_body = true},
    {0},
};
