/* `audit mark`, as a filter or as a relay. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "audit/mark/filter.h"
#include "audit/mark/relay.h"
#include "audit/patterns.h"
#include "audit/print.h"
#include "audit/run.h"
#include "base/io.h"
#include "base/text.h"

enum { READ_SIZE = 1024 * 1024 };

/* Each read is answered at once, since the other end may wait for that before it sends more. */
static int mark_what_arrived(struct filter *filter, struct buf *pending, bool is_last,
                             struct err *e)
{
    AUTO_BUF struct buf marked = {0};
    if (marker_lock(filter->marker, e) < 0)
        return err_code(e);
    buf_consume(pending, filter_text(filter, buf_text(pending), pending->length, is_last, &marked));
    if (marker_save(filter->marker, e) < 0 || buf_check(&marked, e) < 0)
        return err_code(e);
    if (io_write(STDOUT_FILENO, buf_text(&marked), marked.length) < 0)
        return err_sys(e, "writing the output");
    if (pending->length > FILTER_MAX_MESSAGE)
        return err_set(e, -EFBIG, "line %zu: a report is longer than %d MiB", filter->lines + 1,
                       (int)(FILTER_MAX_MESSAGE / MIB));
    return 0;
}

static int run_filter(struct marker *marker, struct err *e)
{
    struct filter filter = {.marker = marker};
    AUTO_BUF struct buf pending = {0};
    for (ssize_t got = 1; got > 0;) {
        char *room = buf_extend(&pending, READ_SIZE);
        if (!room)
            return err_no_memory(e);
        if ((got = read(STDIN_FILENO, room, READ_SIZE)) < 0)
            return err_sys(e, "reading the input");
        buf_truncate(&pending, pending.length - READ_SIZE + (size_t)got);
        if (mark_what_arrived(&filter, &pending, got == 0, e) < 0)
            return err_code(e);
    }
    if (filter.unmarked)
        fprintf(stderr,
                "firsthand: passed on %zu line%s unmarked, first line %zu: not JSON or key=value\n",
                filter.unmarked, plural(filter.unmarked), filter.first_unmarked);
    return filter.unmarked && !marker->marked ? EXIT_FINDING : EXIT_SUCCESS;
}

static int run_relay(const struct call *call, struct marker *marker, struct err *e)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    AUTO(relay_stop_drop) struct relay *relay = NULL;
    if (relay_start(call_value(call, "listen"), call_value(call, "upstream"), marker, &relay, e) <
        0)
        return err_code(e);
    printf("%s\n", relay_url(relay));
    fflush(stdout);
    sigwait(&stops, &(int){0});
    return EXIT_SUCCESS;
}

int audit_mark(const struct call *call, struct err *e)
{
    if (!call_has(call, "marks"))
        return err_wrong_call(e, "--marks FILE is required");
    if (call_has(call, "listen") != call_has(call, "upstream"))
        return err_wrong_call(e, "--listen and --upstream go together");
    AUTO(patterns_free) struct patterns only = {0}, skip = {0};
    if (patterns_read(call, "only", &only, e) < 0 || patterns_read(call, "skip", &skip, e) < 0)
        return err_code(e);
    AUTO(marker_close) struct marker marker = {.fd = -1, .only = &only, .skip = &skip};
    if (marker_open(&marker, call_value(call, "marks"), e) < 0)
        return err_code(e);
    return call_has(call, "listen") ? run_relay(call, &marker, e) : run_filter(&marker, e);
}
