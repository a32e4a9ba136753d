#include "disk/server/upkeep.h"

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

struct upkeep {
    struct volume *volume;
    int64_t store_ahead_from; /* on the steady clock, like the other times */

    pthread_mutex_t lock; /* all that follows */
    pthread_cond_t changed;
    int64_t last_use, cut_expected_until;
    bool asleep;
    void (*rest)(void *context);
    void *rest_context;
};

static enum urgency urgency_of(struct upkeep *upkeep)
{
    LOCKED(&upkeep->lock);
    return clock_steady_ms() < upkeep->cut_expected_until ? CUT_IS_NEAR : AT_LEISURE;
}

/* Returns whether it stored anything. */
static bool store_ahead(struct upkeep *upkeep)
{
    struct err e;
    if (clock_steady_ms() < upkeep->store_ahead_from)
        return false;
    int result = volume_store_ahead(upkeep->volume, urgency_of(upkeep), &e);
    if (result < 0 && result != OVER_QUOTA)
        log_warning("storing blocks ahead of a snapshot: %s", e.text);
    if (result < 0)
        upkeep->store_ahead_from = clock_steady_ms() + PAUSE_AFTER_FAILURE_MS;
    return result > 0;
}

/* Returns false, without waiting, if the disk has become idle. */
static bool await_tick(struct upkeep *upkeep)
{
    LOCKED(&upkeep->lock);
    int64_t now = clock_steady_ms();
    bool urgent = now < upkeep->cut_expected_until;
    upkeep->asleep = !urgent && now - upkeep->last_use >= IDLE_AFTER_MS;
    if (upkeep->asleep)
        return false;
    clock_wait_until(&upkeep->changed, &upkeep->lock,
                     now + (urgent ? URGENT_TICK_MS : LEISURELY_TICK_MS));
    return true;
}

static void rest_until_used(struct upkeep *upkeep)
{
    struct err e;
    if (volume_commit_ahead(upkeep->volume, &e) < 0)
        log_warning("storing blocks ahead of a snapshot: %s", e.text);
    volume_rest(upkeep->volume);
    malloc_trim(0);
    LOCKED(&upkeep->lock);
    if (upkeep->rest)
        upkeep->rest(upkeep->rest_context);
    while (upkeep->asleep)
        pthread_cond_wait(&upkeep->changed, &upkeep->lock);
}

static void *keep_up(void *context)
{
    struct upkeep *upkeep = context;
    setpriority(PRIO_PROCESS, 0, NICENESS); /* on Linux: this thread, and those that it starts */
    for (;;)
        if (!store_ahead(upkeep) && !await_tick(upkeep))
            rest_until_used(upkeep);
    return NULL;
}

int upkeep_start(struct volume *volume, bool store_ahead, struct upkeep **out, struct err *e)
{
    AUTO_FREE struct upkeep *upkeep = malloc(sizeof *upkeep);
    if (!upkeep)
        return err_no_memory(e);
    *upkeep = (struct upkeep){.volume = volume,
                              .store_ahead_from = store_ahead ? 0 : INT64_MAX,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER,
                              .last_use = clock_steady_ms()};
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, keep_up, upkeep)) != 0)
        return err_sys(e, "starting a thread");
    pthread_detach(thread);
    *out = TAKE(upkeep);
    return 0;
}

void upkeep_on_idle(struct upkeep *upkeep, void (*rest)(void *context), void *context)
{
    LOCKED(&upkeep->lock);
    upkeep->rest = rest;
    upkeep->rest_context = context;
}

void upkeep_note_use(struct upkeep *upkeep)
{
    LOCKED(&upkeep->lock);
    upkeep->last_use = clock_steady_ms();
    if (upkeep->asleep)
        pthread_cond_signal(&upkeep->changed);
    upkeep->asleep = false;
}

void upkeep_expect_cut(struct upkeep *upkeep, bool expected)
{
    LOCKED(&upkeep->lock);
    upkeep->cut_expected_until = expected ? clock_steady_ms() + CUT_EXPECTED_FOR_MS : 0;
    if (expected)
        pthread_cond_signal(&upkeep->changed);
}
