/* A JSON body, from its first byte until its handler returns. */
#include <string.h>

#include "base/fields.h"
#include "http/request_memory.h"
#include "http/state.h"

/* A body in chunks is taken to be this small until it turns out not to be. */
enum { SMALL_BODY_BYTES = 8 * 1024 };

int request_body_add(struct request *request, const char *bytes, size_t length, struct err *e)
{
    struct buf *raw = &request->raw_body;
    if (request->terms.body != BODY_IS_JSON && request->terms.body != BODY_IS_KEPT)
        return 0;
    size_t before = raw->length, needed = before + length;
    if (needed > request->memory[MEMORY_BODIES]) {
        size_t room = needed <= request->announced ? (size_t)request->announced
                      : needed <= SMALL_BODY_BYTES ? SMALL_BODY_BYTES
                                                   : REQUEST_JSON_LIMIT;
        if (request_memory_reserve(request, MEMORY_BODIES, room, e) < 0)
            return err_code(e);
        /* All of it is allocated at once, since a buffer that doubles would outgrow its share. */
        buf_extend(raw, room - before);
        buf_truncate(raw, before);
    }
    buf_add(raw, bytes, length);
    return buf_check(raw, e);
}

int request_body_parse(struct request *request, struct err *e)
{
    const struct buf *raw = &request->raw_body;
    size_t cost;
    if (raw->length == 0 || request->terms.body == BODY_IS_KEPT ||
        (request->terms.body_is_optional && !memchr(raw->bytes, '{', raw->length))) {
        request->body = json_object();
        return request->body ? 0 : err_no_memory(e);
    }
    request_memory_set(request, MEMORY_BODIES, raw->length);
    if (json_check_size(raw->bytes, raw->length, &cost, e) < 0 ||
        request_memory_reserve(request, MEMORY_PARSED, cost, e) < 0)
        return err_code(e);
    if (json_parse(raw->bytes, raw->length, &request->body, e) < 0)
        return err_bad_request(e, "%s", e->text);
    return json_is_object(request->body) ? 0 : err_bad_request(e, "the body must be a JSON object");
}

void request_body_free(struct request *request)
{
    json_decref(TAKE(request->body));
    buf_free(&request->raw_body);
    request_memory_set(request, MEMORY_PARSED, 0);
    request_memory_set(request, MEMORY_BODIES, 0);
}
