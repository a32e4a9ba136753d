#include "disk/server/flusher.h"

#include <malloc.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/log.h"

#define NICENESS 10
#define LEISURELY_TICK_MS 200
#define URGENT_TICK_MS 5
#define IDLE_AFTER_MS (2 * SECOND_MS)
#define CUT_EXPECTED_FOR_MS MINUTE_MS
#define PAUSE_AFTER_FAILURE_MS MINUTE_MS

_Static_assert(IDLE_AFTER_MS > VOLUME_QUIET_MS + LEISURELY_TICK_MS, "the last writes get stored");

struct flusher {
    struct volume *volume;
    int64_t store_ahead_from; /* on the steady clock, like the other times */

    pthread_mutex_t lock; /* guards all that follows */
    pthread_cond_t changed;
    int64_t last_use, cut_expected_until;
    bool asleep;
    void (*rest)(void *context);
    void *rest_context;
};

static enum urgency urgency_of(struct flusher *flusher)
{
    LOCKED(&flusher->lock);
    return clock_steady_ms() < flusher->cut_expected_until ? CUT_IS_NEAR : AT_LEISURE;
}

/* Returns whether it stored anything. */
static bool store_ahead(struct flusher *flusher)
{
    struct err e;
    if (clock_steady_ms() < flusher->store_ahead_from)
        return false;
    int result = volume_store_ahead(flusher->volume, urgency_of(flusher), &e);
    if (result < 0 && result != OVER_QUOTA)
        log_warning("storing blocks ahead of a snapshot: %s", e.text);
    if (result < 0)
        flusher->store_ahead_from = clock_steady_ms() + PAUSE_AFTER_FAILURE_MS;
    return result > 0;
}

/* Returns false, without waiting, if the disk has become idle. */
static bool await_tick(struct flusher *flusher)
{
    LOCKED(&flusher->lock);
    int64_t now = clock_steady_ms();
    bool urgent = now < flusher->cut_expected_until;
    flusher->asleep = !urgent && now - flusher->last_use >= IDLE_AFTER_MS;
    if (flusher->asleep)
        return false;
    clock_wait_until(&flusher->changed, &flusher->lock,
                     now + (urgent ? URGENT_TICK_MS : LEISURELY_TICK_MS));
    return true;
}

static void rest_until_used(struct flusher *flusher)
{
    struct err e;
    if (volume_commit_ahead(flusher->volume, &e) < 0)
        log_warning("storing blocks ahead of a snapshot: %s", e.text);
    volume_rest(flusher->volume);
    malloc_trim(0);
    LOCKED(&flusher->lock);
    if (flusher->rest)
        flusher->rest(flusher->rest_context);
    while (flusher->asleep)
        pthread_cond_wait(&flusher->changed, &flusher->lock);
}

static void *run_flusher(void *context)
{
    struct flusher *flusher = context;
    setpriority(PRIO_PROCESS, 0, NICENESS); /* on Linux: this thread, and those that it starts */
    for (;;)
        if (!store_ahead(flusher) && !await_tick(flusher))
            rest_until_used(flusher);
    return NULL;
}

int flusher_start(struct volume *volume, bool store_ahead, struct flusher **out, struct err *e)
{
    AUTO_FREE struct flusher *flusher = malloc(sizeof *flusher);
    if (!flusher)
        return err_no_memory(e);
    *flusher = (struct flusher){.volume = volume,
                                .store_ahead_from = store_ahead ? 0 : INT64_MAX,
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .changed = PTHREAD_COND_INITIALIZER,
                                .last_use = clock_steady_ms()};
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, run_flusher, flusher)) != 0)
        return err_sys(e, "starting a thread");
    pthread_detach(thread);
    *out = TAKE(flusher);
    return 0;
}

void flusher_on_idle(struct flusher *flusher, void (*rest)(void *context), void *context)
{
    LOCKED(&flusher->lock);
    flusher->rest = rest;
    flusher->rest_context = context;
}

void flusher_note_use(struct flusher *flusher)
{
    LOCKED(&flusher->lock);
    flusher->last_use = clock_steady_ms();
    if (flusher->asleep)
        pthread_cond_signal(&flusher->changed);
    flusher->asleep = false;
}

void flusher_expect_cut(struct flusher *flusher, bool expected)
{
    LOCKED(&flusher->lock);
    flusher->cut_expected_until = expected ? clock_steady_ms() + CUT_EXPECTED_FOR_MS : 0;
    if (expected)
        pthread_cond_signal(&flusher->changed);
}
