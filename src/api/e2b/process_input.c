#include "api/e2b/process_input.h"

#include "api/e2b/frames.h"
#include "api/e2b/rpc.h"
#include "api/transfer.h"
#include "base/base64.h"
#include "base/clock.h"
#include "http/request_memory.h"

enum { INPUT_TIMEOUT_MS = MINUTE_MS };

int e2b_process_feed(const struct e2b_process *process, const json_t *input, struct err *e)
{
    static const struct field fields[] = {{"stdin", FIELD_TEXT, .max = REQUEST_JSON_LIMIT},
                                          {"pty", FIELD_TEXT, .max = REQUEST_JSON_LIMIT},
                                          {0}};
    struct stream *stream = command_stream(process->view);
    const char *key = stream_is_terminal(stream) ? "pty" : "stdin", *text = json_text(input, key);
    AUTO_BUF struct buf bytes = {0};
    if (fields_check(input, fields, "input", e) < 0)
        return err_code(e);
    if (!stream_takes_input(stream))
        return err_precondition(e, "the process was started with `stdin` false");
    if (!text || json_object_size(input) != 1)
        return err_precondition(e, "this process takes its input as `%s`", key);
    if (!base64_decode(&bytes, BASE64_STANDARD, text, strlen(text)))
        return err_bad_request(e, "`input.%s` must be base64", key);
    if (buf_check(&bytes, e) < 0)
        return err_code(e);
    int result =
        stream_write(stream, STREAM_APPEND, bytes.bytes, bytes.length, INPUT_TIMEOUT_MS, e);
    return result == -EAGAIN ? err_precondition(e, "the process is not reading its input") : result;
}

struct input_stream {
    struct request *request;
    struct e2b_process process;
    struct buf pending; /* the start of a frame */
};

static void input_stream_close(void *state)
{
    AUTO_FREE struct input_stream *input = state;
    e2b_process_release(&input->process);
    buf_free(&input->pending);
}

static int take_input_message(struct input_stream *input, const json_t *message, struct err *e)
{
    static const struct field fields[] = {{"start", .type = FIELD_OBJECT},
                                          {"data", .type = FIELD_OBJECT},
                                          {"keepalive", .type = FIELD_OBJECT},
                                          {0}};
    const json_t *first = json_object_get(message, "start"),
                 *data = json_object_get(message, "data");
    if (fields_check(message, fields, NULL, e) < 0)
        return err_code(e);
    if (!first == !input->process.view)
        return err_bad_request(e, "the first message, and no other, must be `start`");
    if (first)
        return e2b_process_find_running(input->request, json_object_get(first, "process"),
                                        &input->process, e);
    return data ? e2b_process_feed(&input->process, json_object_get(data, "input"), e) : 0;
}

/* The stream may stay open for hours, so it holds memory only while a frame is arriving. */
static int take_input_frames(void *state, const void *bytes, size_t length, struct err *e)
{
    struct input_stream *input = state;
    struct buf *pending = &input->pending;
    size_t done = 0;
    if (pending->length > 0 &&
        request_memory_reserve(input->request, MEMORY_BODIES, 2 * REQUEST_JSON_LIMIT, e) < 0)
        return err_code(e);
    buf_add(pending, bytes, length);
    if (buf_check(pending, e) < 0)
        return err_code(e);
    for (ssize_t size; (size = connect_frame_measure(pending->bytes + done, pending->length - done,
                                                     REQUEST_JSON_LIMIT, e));
         done += (size_t)size) {
        AUTO_JSON json_t *message = NULL;
        if (size < 0 ||
            rpc_parse_frame(input->request, pending->bytes + done, (size_t)size, &message, e) < 0 ||
            take_input_message(input, message, e) < 0)
            return err_code(e);
        request_memory_set(input->request, MEMORY_PARSED, 0);
    }
    buf_consume(pending, done);
    if (pending->length == 0) {
        buf_free(pending);
        request_memory_set(input->request, MEMORY_BODIES, 0);
    }
    return 0;
}

static int finish_input_stream(void *state, struct request *request, struct err *e)
{
    const struct input_stream *input = state;
    AUTO_BUF struct buf frames = {0};
    if (input->pending.length > 0)
        return err_bad_request(e, "the body ends inside a frame");
    connect_frame_add(&frames, FRAME_MESSAGE, json_object());
    connect_frame_add(&frames, FRAME_END, json_object());
    if (buf_check(&frames, e) < 0)
        return err_code(e);
    return reply_bytes(request, CONNECT_STREAM_TYPE, frames.bytes, frames.length, e);
}

int e2b_stream_input(struct request *request, struct err *e)
{
    struct input_stream *input = calloc(1, sizeof *input);
    if (!input)
        return err_no_memory(e);
    input->request = request;
    request_allow_cutting(request);
    return request_receive(
        request,
        (struct body_sink){input, take_input_frames, finish_input_stream, input_stream_close},
        TRANSFER_UPLOAD_LIMIT, e);
}
