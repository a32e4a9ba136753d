/* E2B's volumes, which are the project's drives. */
#include "api/authentication.h"
#include "api/e2b/e2b.h"
#include "api/e2b/identity.h"
#include "api/e2b/replies.h"
#include "catalog/drives.h"
#include "sandbox/lists.h"

enum { MAX_LISTED = 10000 };

static json_t *volume_json(const struct drive_row *drive)
{
    return json_pack("{ss ss}", "volumeID", drive->id, "name", drive->name);
}

/* The token lets its holder write, so a read-only caller gets "". Clients require the field. */
static int reply_volume(struct request *request, unsigned status, const struct drive_row *drive,
                        struct err *e)
{
    AUTO_JSON json_t *volume = volume_json(drive);
    char token[E2B_TOKEN_SIZE] = "";
    if (authorise_write(request, e) == 0 &&
        e2b_token_make(request_service(request), TOKEN_FOR_VOLUME, drive->id, token, e) < 0)
        return err_code(e);
    if (json_object_set_new(volume, "token", json_string(token)) < 0)
        return err_no_memory(e);
    return reply_json_status(request, status, TAKE(volume), e);
}

static int create(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"name", FIELD_TEXT, 1, 255, .required = true}, {0}};
    const struct drive_spec spec = {.name = json_text(request_body(request), "name")};
    struct drive_row drive = {0};
    if (fields_check(request_body(request), fields, NULL, e) < 0)
        return err_code(e);
    int made =
        drive_get_or_create(request_service(request), request_project(request), &spec, &drive, e);
    if (made <= 0)
        return made < 0 ? made : err_conflict(e, "a volume named %s exists already", drive.name);
    request_set_object(request, drive.name);
    return reply_volume(request, 201, &drive, e);
}

static int get(struct request *request, struct err *e)
{
    struct drive_row drive = {0};
    if (drive_find(request_service(request), request_project(request),
                   request_param(request, "volume"), &drive, e) < 0)
        return err_code(e);
    return reply_volume(request, 200, &drive, e);
}

static int destroy(struct request *request, struct err *e)
{
    struct drive_row drive = {0};
    if (drive_delete(request_service(request), request_project(request),
                     request_param(request, "volume"), &drive, e) < 0)
        return err_code(e);
    request_set_object(request, drive.name);
    return e2b_reply_empty(request, 204, e);
}

static void add_volume(void *items, const void *row)
{
    json_array_append_new(items, volume_json(row));
}

/* E2B's clients ask for no further page. */
static int list(struct request *request, struct err *e)
{
    AUTO_JSON json_t *items = json_array();
    AUTO_BUF struct buf next = {0};
    const struct list_query query = {LIST_DRIVES, request_project(request), .order = BY_CREATION};
    const struct page_request page = {.limit = MAX_LISTED, .visit = add_volume, .context = items};
    if (reply_reserve(request, PAGE_MAX_BYTES, e) < 0 ||
        list_visit(request_service(request), &query, &page, &next, e) < 0)
        return err_code(e);
    if (next.length)
        return err_bad_request(e, "the project has over %d volumes; list them with GET /v1/drives",
                               MAX_LISTED);
    return reply_json(request, TAKE(items), e);
}

const struct route e2b_volume_routes[] = {
    {"GET", "/volumes", list, ACCESS_READ, .runs_on = any_host},
    {"POST", "/volumes", create, ACCESS_WRITE, .runs_on = any_host, .activity = "drive.create"},
    {"GET", "/volumes/{volume}", get, ACCESS_READ, .runs_on = any_host},
    {"DELETE", "/volumes/{volume}", destroy, ACCESS_WRITE, .runs_on = any_host,
     .activity = "drive.delete"},
    {0},
};
