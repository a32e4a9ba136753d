#include "runtime/spares.h"

#include "base/clock.h"
#include "base/log.h"

/*
 * Replacing a spare at once would compete for the processor with the sandbox that took it. When the
 * last has gone, more starts are likely to follow, and one is better made beside them.
 */
#define REFILL_DELAY_MS 100
#define RETRY_DELAY_MS (10 * SECOND_MS)

struct spares {
    const struct launcher_link *launcher;
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool stopping;
    int64_t refill_at;
    unsigned wanted, count;
    struct supervisor_link ready[];
};

static bool await_vacancy(struct spares *s)
{
    LOCKED(&s->mutex);
    while (!s->stopping) {
        if (s->count == s->wanted)
            pthread_cond_wait(&s->changed, &s->mutex);
        else if (clock_steady_ms() < s->refill_at)
            clock_wait_until(&s->changed, &s->mutex, s->refill_at);
        else
            return true;
    }
    return false;
}

static void *refill(void *argument)
{
    struct spares *s = argument;
    while (await_vacancy(s)) {
        struct err e;
        struct supervisor_link supervisor;
        int result = supervisor_open(s->launcher, &supervisor, &e);
        LOCKED(&s->mutex);
        if (result < 0) {
            log_warning("keeping a spare: %s", e.text);
            s->refill_at = clock_steady_ms() + RETRY_DELAY_MS;
        } else {
            s->ready[s->count++] = supervisor;
        }
    }
    return NULL;
}

int spares_start(const struct launcher_link *launcher, unsigned count, struct spares **out,
                 struct err *e)
{
    AUTO_FREE struct spares *s = calloc(1, sizeof *s + count * sizeof s->ready[0]);
    if (!s)
        return err_no_memory(e);
    s->launcher = launcher;
    s->wanted = count;
    pthread_mutex_init(&s->mutex, NULL);
    pthread_cond_init(&s->changed, NULL);
    if ((errno = pthread_create(&s->thread, NULL, refill, s)))
        return err_sys(e, "starting the thread that keeps spares");
    *out = TAKE(s);
    return 0;
}

void spares_stop(struct spares *s)
{
    {
        LOCKED(&s->mutex);
        s->stopping = true;
        pthread_cond_signal(&s->changed);
    }
    pthread_join(s->thread, NULL);
    while (s->count > 0)
        supervisor_close(&s->ready[--s->count]);
    free(s);
}

static bool take_ready(struct spares *s, struct supervisor_link *out)
{
    LOCKED(&s->mutex);
    s->refill_at = clock_steady_ms() + (s->count > 1 ? REFILL_DELAY_MS : 0);
    pthread_cond_signal(&s->changed);
    if (s->count == 0)
        return false;
    *out = s->ready[--s->count];
    return true;
}

int spares_take(struct spares *s, struct supervisor_link *out, struct err *e)
{
    while (take_ready(s, out)) {
        if (link_is_up(out->socket))
            return 0;
        supervisor_close(out);
    }
    return supervisor_open(s->launcher, out, e);
}
