#include "cleanrun/carry.h"

#include <sys/param.h>

#include "base/clock.h"
#include "guest/result_file.h"

enum { LOOK_EVERY_MS = 250 };

static int open_builtin(struct guest *guest, const char *name, unsigned flags, json_t *args,
                        struct stream **out, struct err *e)
{
    AUTO_JSON json_t *owned = args;
    struct task_spec task = {.kind = OPEN_BUILTIN,
                             .flags = flags | OPEN_AS_ROOT | OPEN_PASS_OR_FAIL,
                             .program = name,
                             .args = owned,
                             .failure_reason = REFUSED_COPY_FAILED};
    return owned ? stream_open(guest, &task, out, e) : err_no_memory(e);
}

/* Nothing stops a reader, so the wait also ends when the receiving sandbox fails or stops. */
static ssize_t await_piece(struct stream *from, struct stream *to, struct hearsay *piece,
                           int64_t deadline, struct err *e)
{
    for (;;) {
        int64_t next_look = MIN(deadline, clock_steady_ms() + LOOK_EVERY_MS);
        ssize_t count = stream_read(from, piece, WIRE_MAX_DATA, next_look, e);
        if (count != -EAGAIN || next_look == deadline)
            return count;
        int receiver = stream_await_end(to, NULL, 0, e);
        if (receiver < 0 && receiver != -EAGAIN)
            return receiver;
    }
}

static int pump(struct stream *from, struct stream *to, struct copy_budget *left, struct err *e)
{
    char limit[UNITS_TEXT_SIZE];
    AUTO_HEARSAY struct hearsay *piece = hearsay_new();
    if (!piece)
        return err_no_memory(e);
    for (ssize_t count; (count = await_piece(from, to, piece, left->deadline, e));) {
        if (count < 0)
            return (int)count;
        if ((uint64_t)count > left->bytes)
            return err_refuse(e, -EINVAL, REFUSED_COPY_FAILED,
                              "a run's copies may hold %s together",
                              size_format(limit, PLAN_COPY_BYTES));
        left->bytes -= (uint64_t)count;
        /* The deadline is checked here too, since a guest that never stalls times no wait out. */
        if (clock_steady_ms() >= left->deadline)
            return -EAGAIN;
        int passed = stream_pass_on(to, piece, left->deadline, e);
        passed = stream_explain_write(to, passed, left->deadline, e);
        if (passed < 0)
            return passed;
    }
    stream_end_input(to);
    return stream_await_end(to, NULL, left->deadline, e);
}

int carry(struct guest *reader, const struct copy *copy, struct guest *sandbox,
          struct copy_budget *left, struct err *e)
{
    AUTO_STREAM struct stream *from = NULL, *to = NULL;
    if (open_builtin(reader, "disk-pack", OPEN_WITH_OUTPUT,
                     args_with_exclusions(copy->path, ".", copy->exclude), &from, e) < 0 ||
        open_builtin(sandbox, "place", OPEN_WITH_INPUT,
                     args_with_exclusions(copy->target, copy->path, copy->exclude), &to, e) < 0)
        return err_code(e);
    int result = pump(from, to, left, e);
    if (result == -EAGAIN)
        return err_refuse(e, -EINVAL, REFUSED_COPY_FAILED,
                          "a run's copies may take %d minutes together",
                          (int)(PLAN_COPY_TIME_MS / MINUTE_MS));
    return result;
}
