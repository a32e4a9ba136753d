/* Builds and pulls: one request starts the work, follows it, and cancels it by hanging up. */
#include <string.h>

#include "api/native/build_request.h"
#include "api/native/native.h"
#include "api/paging.h"
#include "api/vercel/follow.h"
#include "base/fields.h"
#include "build/build.h"
#include "catalog/builds.h"
#include "project/activity.h"

#define OPTIONS_LIMIT (4 * MIB)
/* The project's quota is the real limit on a context. */
#define BODY_LIMIT (4 * TIB)

static int send_more(void *state, struct hearsay *body, struct err *e)
{
    int more = build_read(state, body, clock_steady_ms() + SECOND_MS, e);
    if (more != 0)
        return more;
    json_t *last = json_pack("{so}", "image", project_image_json(build_result(state)));
    return hearsay_add_json_line(body, last) ? 0 : err_no_memory(e);
}

static void close_build(void *state)
{
    build_close(state);
}

/*
 * Takes `*build` once it has started. The entry comes before any guest can prevent it by failing.
 */
static int start_and_follow(struct request *request, const char *verb, struct build **build,
                            struct err *e)
{
    if (build_start(*build, e) < 0)
        return err_code(e);
    activity_note(request_service(request), request_project(request), request_actor(request), verb,
                  build_name(*build));
    return reply_followed(request,
                          (struct followed){TAKE(*build), send_more, close_build,
                                            "the server failed; its log has the cause"},
                          e);
}

struct build_upload {
    struct build *build;
    struct buf options;
    bool has_options;
};

static void upload_close(void *state)
{
    struct build_upload *upload = state;
    build_close_drop(&upload->build);
    buf_free(&upload->options);
    free(upload);
}
DEFINE_DROP(struct build_upload *, upload_close)

static int read_options(struct build_upload *upload, struct err *e)
{
    AUTO_JSON json_t *options = NULL;
    AUTO(build_request_free) struct build_request request = {0};
    AUTO_BUF struct buf text = upload->options;
    struct err why;
    size_t cost;
    upload->options = (struct buf){0};
    upload->has_options = true;
    if (buf_check(&text, e) < 0 || json_check_size(buf_text(&text), text.length, &cost, e) < 0)
        return err_code(e);
    if (json_parse(buf_text(&text), text.length, &options, &why) < 0)
        return err_bad_request(e, "the body's first line: %s", why.text);
    if (build_request_read(options, &request, e) < 0)
        return err_code(e);
    return build_describe(upload->build, &request, e);
}

static int upload_write(void *state, const void *bytes, size_t length, struct err *e)
{
    struct build_upload *upload = state;
    size_t used = 0;
    if (!upload->has_options) {
        const char *newline = memchr(bytes, '\n', length);
        used = newline ? (size_t)(newline + 1 - (const char *)bytes) : length;
        if (upload->options.length + used > OPTIONS_LIMIT)
            return err_refuse(e, -EFBIG, REFUSED_PAYLOAD_TOO_LARGE,
                              "a build's options may take 4 MiB");
        buf_add(&upload->options, bytes, used);
        if (newline && read_options(upload, e) < 0)
            return err_code(e);
    }
    return build_receive(upload->build, (const char *)bytes + used, length - used, e);
}

static int upload_finish(void *state, struct request *request, struct err *e)
{
    struct build_upload *upload = state;
    if (!upload->has_options && read_options(upload, e) < 0)
        return err_code(e);
    return start_and_follow(request, "image.build", &upload->build, e);
}

static int receive_build(struct request *request, struct err *e)
{
    AUTO(upload_close_drop) struct build_upload *upload = calloc(1, sizeof *upload);
    if (!upload)
        return err_no_memory(e);
    if (build_open(request_service(request), request_project(request), &upload->build, e) < 0)
        return err_code(e);
    struct body_sink sink = {TAKE(upload), upload_write, upload_finish, upload_close};
    return request_receive(request, sink, BODY_LIMIT, e);
}

static int start_pull(struct request *request, struct err *e)
{
    AUTO(build_request_free) struct build_request pull = {0};
    AUTO(build_close_drop) struct build *build = NULL;
    if (pull_request_read(request_body(request), &pull, e) < 0 ||
        build_open(request_service(request), request_project(request), &build, e) < 0 ||
        build_describe(build, &pull, e) < 0)
        return err_code(e);
    return start_and_follow(request, "image.pull", &build, e);
}

static json_t *build_json(const void *row)
{
    const struct build_row *build = row;
    return json_pack("{ss ss ss sO ss sI sI}", "id", build->id, "kind",
                     build_kind_words[build->kind], "name", build->name, "images", build->images,
                     "status",
                     build->status == BUILD_FAILED ? "failed" : build_status_words[build->status],
                     "createdAt", build->created_at, "updatedAt", build->updated_at);
}

static int list_builds(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    if (list_reply_begin(&list, request, "builds", build_json, e) < 0 ||
        builds_list_all(request_service(request), request_project(request), &list.page, &list.next,
                        e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int host_for_build(const struct request *request, struct host_choice *out, struct err *e)
{
    return choose_with_room(request, NULL, 0, 0, out, e);
}

const struct route native_build_routes[] = {
    {"POST", "/v1/images/build", receive_build, ACCESS_WRITE, .runs_on = host_for_build,
     .streams_body = true},
    {"POST", "/v1/images/pull", start_pull, ACCESS_WRITE, .runs_on = host_for_build},
    {"GET", "/v1/builds", list_builds, ACCESS_READ, any_host, .answers_head = true},
    {0},
};
