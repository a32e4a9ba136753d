#include "command/progress.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

#define QUIET_MS 400
#define FRAME_MS 100
#define BAR_WIDTH 24
#define WIPE_LINE "\r\033[K"

struct progress {
    char label[64];
    enum progress_unit unit;
    uint64_t total;
    _Atomic uint64_t done;
    int64_t started;
    pthread_t painter;
    pthread_mutex_t mutex;
    pthread_cond_t wake;
    bool ended;
};

static void add_amount(struct buf *line, enum progress_unit unit, uint64_t amount)
{
    char size[UNITS_TEXT_SIZE];
    if (unit == PROGRESS_BYTES)
        buf_add_text(line, size_format(size, amount));
    else
        buf_format(line, "%ju", (uintmax_t)amount);
}

static void add_bar(struct buf *line, uint64_t done, uint64_t total)
{
    double share = done < total ? (double)done / (double)total : 1;
    buf_add_text(line, "[");
    for (int i = 0; i < BAR_WIDTH; i++)
        buf_add_text(line, i < (int)(share * BAR_WIDTH) ? "=" : " ");
    buf_add_text(line, "] ");
}

static void draw(const struct progress *progress)
{
    AUTO_BUF struct buf line = {0};
    uint64_t done = progress->done;
    int64_t elapsed = clock_steady_ms() - progress->started;
    buf_format(&line, "%c %s ", "|/-\\"[elapsed / FRAME_MS % 4], progress -> label);
    if (progress->total)
        add_bar(&line, done, progress->total);
    if (progress->unit != PROGRESS_TIME)
        add_amount(&line, progress->unit, done);
    if (progress->total) {
        buf_add_text(&line, " of ");
        add_amount(&line, progress->unit, progress->total);
    }
    buf_format(&line, " (%jds)", (intmax_t)(elapsed / SECOND_MS));

    /* The line is kept within the window's width, because one that wraps could not be wiped. */
    struct winsize window = {0};
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    fprintf(stderr, WIPE_LINE "%.*s", (known ? window.ws_col : 80) - 1, buf_text(&line));
}

static void *paint(void *context)
{
    struct progress *progress = context;
    bool drawn = false;
    LOCKED(&progress->mutex);
    for (int64_t next = progress->started + QUIET_MS; !progress->ended;) {
        if (clock_wait_until(&progress->wake, &progress->mutex, next))
            continue;
        draw(progress);
        drawn = true;
        next = clock_steady_ms() + FRAME_MS;
    }
    if (drawn)
        fputs(WIPE_LINE, stderr);
    return NULL;
}

struct progress *progress_start(const char *label, enum progress_unit unit, uint64_t total)
{
    if (!isatty(STDERR_FILENO) || text_equal(getenv("TERM"), "dumb"))
        return NULL;
    AUTO_FREE struct progress *progress = malloc(sizeof *progress);
    if (!progress)
        return NULL;
    *progress = (struct progress){.unit = unit,
                                  .total = total,
                                  .started = clock_steady_ms(),
                                  .mutex = PTHREAD_MUTEX_INITIALIZER,
                                  .wake = PTHREAD_COND_INITIALIZER};
    text_escape(progress->label, sizeof progress->label, label, strlen(label));
    return pthread_create(&progress->painter, NULL, paint, progress) == 0 ? TAKE(progress) : NULL;
}

void progress_add(struct progress *progress, uint64_t amount)
{
    if (progress)
        progress->done += amount;
}

void progress_hide(struct progress *progress)
{
    if (!progress)
        return;
    pthread_mutex_lock(&progress->mutex);
    fputs(WIPE_LINE, stderr);
}

void progress_show(struct progress *progress)
{
    if (progress)
        pthread_mutex_unlock(&progress->mutex);
}

void progress_end(struct progress *progress)
{
    if (!progress)
        return;
    pthread_mutex_lock(&progress->mutex);
    progress->ended = true;
    pthread_cond_signal(&progress->wake);
    pthread_mutex_unlock(&progress->mutex);
    pthread_join(progress->painter, NULL);
    free(progress);
}
