/* `audit mark`, as a filter or as a relay. */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

#include "audit/mark/filter.h"
#include "audit/mark/listener.h"
#include "audit/print.h"
#include "audit/run.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

enum { READ_SIZE = 1024 * 1024, LONG_REPORT = 32 * 1024, PAUSE_MS = 500, BURST_MS = 10 };

/* Each read is answered at once, since the other end may wait for that before it sends more. */
static int mark_what_arrived(struct filter *filter, struct buf *pending, enum filter_input input,
                             struct err *e)
{
    AUTO_BUF struct buf marked = {0};
    if (marker_lock(filter->marker, e) < 0)
        return err_code(e);
    buf_consume(pending, filter_text(filter, buf_text(pending), pending->length, input, &marked));
    if (filter->unmarked) {
        char why[128];
        TEXT_FORMAT(why, "line %zu is %s", filter->first_unmarked, filter->why_unmarked);
        marker_note_untraced(filter->marker, "unmarked lines", why);
    }
    if (marker_save(filter->marker, e) < 0 || buf_check(&marked, e) < 0)
        return err_code(e);
    if (io_write(STDOUT_FILENO, buf_text(&marked), marked.length) < 0)
        return err_sys(e, "writing the output");
    if (pending->length > FILTER_MAX_MESSAGE)
        return err_set(e, -EFBIG, "line %zu: a report is longer than %d MiB", filter->lines + 1,
                       (int)(FILTER_MAX_MESSAGE / MIB));
    return 0;
}

static bool input_comes_within(int64_t ms)
{
    return io_wait(STDIN_FILENO, POLLIN, clock_steady_ms() + ms) == 0;
}

/* A report that is not whole is parsed again, so a long one is left to double in between. */
static int read_more(struct buf *pending, enum filter_input *input, struct err *e)
{
    size_t held = pending->length;
    bool has_paused = held && *input == INPUT_GOES_ON && !input_comes_within(PAUSE_MS);
    *input = has_paused ? INPUT_PAUSED : INPUT_GOES_ON;
    while (*input == INPUT_GOES_ON) {
        char *room = buf_extend(pending, READ_SIZE);
        ssize_t got = room ? read(STDIN_FILENO, room, READ_SIZE) : 0;
        if (!room || got < 0)
            return room ? err_sys(e, "reading the input") : err_no_memory(e);
        buf_truncate(pending, pending->length - READ_SIZE + (size_t)got);
        if (got == 0)
            *input = INPUT_ENDED;
        else if (held < LONG_REPORT || pending->length > 2 * held ||
                 pending->length > FILTER_MAX_MESSAGE || !input_comes_within(BURST_MS))
            break;
    }
    return 0;
}

static int run_filter(struct marker *marker, struct err *e)
{
    AUTO(filter_free) struct filter filter = {.marker = marker};
    AUTO_BUF struct buf pending = {0};
    for (enum filter_input input = INPUT_GOES_ON; input != INPUT_ENDED;) {
        if (read_more(&pending, &input, e) < 0 ||
            mark_what_arrived(&filter, &pending, input, e) < 0)
            return err_code(e);
    }
    if (filter.unmarked)
        fprintf(stderr, "firsthand: passed on %zu line%s unmarked, first line %zu: %s\n",
                filter.unmarked, plural(filter.unmarked), filter.first_unmarked,
                filter.why_unmarked);
    bool did_nothing = filter.unmarked && !marker->replaced && !marker_is_probing(marker);
    return did_nothing ? EXIT_FINDING : EXIT_SUCCESS;
}

static int run_relay(const struct call *call, struct marker *marker, struct err *e)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    AUTO_FD int stop_fd = signalfd(-1, &stops, SFD_CLOEXEC);
    if (stop_fd < 0)
        return err_sys(e, "watching for signals");
    const struct relay_options options = {call_value(call, "upstream"), call_has(call, "headers"),
                                          call_has(call, "paths")};
    AUTO(relay_stop_drop) struct relay *relay = NULL;
    if (relay_start(&options, marker, &relay, e) < 0)
        return err_code(e);
    AUTO_BUF struct buf url = {0};
    AUTO_FD int listener = relay_listen(call_value(call, "listen"), &url, e);
    if (listener < 0)
        return listener;
    printf("%s\n", buf_text(&url));
    fflush(stdout);
    return relay_accept(relay, listener, stop_fd, e);
}

int audit_mark(const struct call *call, struct err *e)
{
    if (!call_has(call, "marks"))
        return err_wrong_call(e, "--marks FILE is required");
    if (call_has(call, "listen") != call_has(call, "upstream"))
        return err_wrong_call(e, "--listen and --upstream go together");
    if (!call_has(call, "listen") && (call_has(call, "headers") || call_has(call, "paths")))
        return err_wrong_call(e, "--headers and --paths are for a relay, which --listen starts");
    AUTO(patterns_free) struct patterns only = {0}, skip = {0};
    if (patterns_read(call, "only", &only, e) < 0 || patterns_read(call, "skip", &skip, e) < 0)
        return err_code(e);
    AUTO(marker_close) struct marker marker = {.fd = -1, .only = &only, .skip = &skip};
    if (marker_open(&marker, call_value(call, "marks"), e) < 0)
        return err_code(e);
    return call_has(call, "listen") ? run_relay(call, &marker, e) : run_filter(&marker, e);
}
