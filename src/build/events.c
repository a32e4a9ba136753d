#include "build/events.h"

#include <stdarg.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "guest/hearsay.h"

enum { MAX_QUEUED = 256 << 10, MAX_SHOWN_OF_STEP = 2000 };

/* Other builds may be waiting for the step that a stalled client holds up. */
#define STALL_TIMEOUT_MS MINUTE_MS

struct build_events {
    struct service *service;
    int64_t deadline;
    atomic_bool is_cancelled;
    const struct instruction *step;
    bool is_announced;

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t changed;
    struct hearsay *queue;
    bool has_ended;
    struct err failure;
};

struct build_events *events_new(struct service *service, int64_t timeout_ms)
{
    AUTO_FREE struct build_events *events = calloc(1, sizeof *events);
    if (!events || !(events->queue = hearsay_new()))
        return NULL;
    events->service = service;
    events->deadline = clock_steady_ms() + timeout_ms;
    return TAKE(events);
}

void events_free(struct build_events *events)
{
    hearsay_free(events->queue);
    free(events);
}

int64_t events_time_left(const struct build_events *events)
{
    return MAX(0, events->deadline - clock_steady_ms());
}

int events_check(void *state, struct err *e)
{
    const struct build_events *events = state;
    if (events->is_cancelled)
        return err_refuse(e, -ECANCELED, REFUSED_ABANDONED, "the build was cancelled");
    if (service_is_closing(events->service))
        return err_refuse(e, -ECANCELED, REFUSED_UNAVAILABLE, "the daemon is shutting down");
    if (events_time_left(events) == 0)
        return err_refuse(e, -ETIMEDOUT, REFUSED_TIMEOUT, "the build has run out of its `timeout`");
    return 0;
}

static int enqueue(struct build_events *events, struct hearsay *lines, struct err *e)
{
    int64_t give_up_at = clock_steady_ms() + STALL_TIMEOUT_MS;
    LOCKED(&events->lock);
    while (hearsay_length(events->queue) > MAX_QUEUED) {
        if (clock_steady_ms() > give_up_at)
            return err_refuse(e, -ETIMEDOUT, REFUSED_TIMEOUT,
                              "the client has read nothing for a minute");
        if (events_check(events, e) < 0)
            return err_code(e);
        clock_wait_until(&events->changed, &events->lock, clock_steady_ms() + BUILD_LOOK_EVERY_MS);
    }
    pthread_cond_broadcast(&events->changed);
    return hearsay_move(events->queue, lines, SIZE_MAX) ? 0 : err_no_memory(e);
}

static int enqueue_json(struct build_events *events, json_t *line, struct err *e)
{
    AUTO_HEARSAY struct hearsay *text = hearsay_new();
    AUTO_JSON json_t *owned = line;
    if (!text || !hearsay_add_json_line(text, TAKE(owned)))
        return err_no_memory(e);
    return enqueue(events, text, e);
}

const struct instruction *events_set_step(struct build_events *events,
                                          const struct instruction *instruction)
{
    const struct instruction *before = events->step;
    events->step = instruction;
    events->is_announced = false;
    return before;
}

int events_announce(struct build_events *events, struct err *e)
{
    const struct instruction *step = events->step;
    if (!step || events->is_announced)
        return 0;
    events->is_announced = true;
    json_t *text = json_string_lossy(step->text, strnlen(step->text, MAX_SHOWN_OF_STEP));
    return enqueue_json(
        events, json_pack("{ss si so}", "stream", "step", "line", (int)step->line, "data", text),
        e);
}

int events_add(struct build_events *events, json_t *line, struct err *e)
{
    AUTO_JSON json_t *owned = line;
    return events_announce(events, e) < 0 ? err_code(e) : enqueue_json(events, TAKE(owned), e);
}

int events_note(struct build_events *events, struct err *e, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return events_add(
        events,
        json_pack("{ss so}", "stream", "note", "data", json_string_lossy(text, strlen(text))), e);
}

int events_pass_on(struct build_events *events, struct hearsay *lines, struct err *e)
{
    return events_announce(events, e) < 0 ? err_code(e) : enqueue(events, lines, e);
}

void events_end(struct build_events *events, const struct err *failure)
{
    LOCKED(&events->lock);
    events->has_ended = true;
    if (failure)
        events->failure = *failure;
    pthread_cond_broadcast(&events->changed);
}

int events_read(struct build_events *events, struct hearsay *out, int64_t deadline, struct err *e)
{
    LOCKED(&events->lock);
    while (hearsay_length(events->queue) == 0) {
        if (events->has_ended) {
            *e = events->failure;
            /* The cause's own code could be -EAGAIN, which here means "nothing yet". */
            return e->code ? -EIO : 0;
        }
        if (!clock_wait_until(&events->changed, &events->lock, deadline))
            return -EAGAIN;
    }
    pthread_cond_broadcast(&events->changed);
    return hearsay_move(out, events->queue, SIZE_MAX) ? 1 : err_no_memory(e);
}

void events_cancel(struct build_events *events)
{
    events->is_cancelled = true;
}
