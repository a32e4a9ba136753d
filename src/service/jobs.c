#include "service/jobs.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

/* Whatever other projects are doing, each can run its first few tasks. */
enum { TASKS_PER_HOST = 32, TASKS_PER_PROJECT = 16, TASKS_GUARANTEED = 2 };

struct job {
    struct service *service;
    struct job *next;
    char project[ID_SIZE]; /* empty if it counts against no share */
    pthread_t thread;
    void (*task)(void *argument);
    void *argument;
    chore *chore;
    const char *name;
    int64_t pause_ms;
};

static bool pause_unless_closed(struct service *service, int64_t pause_ms)
{
    int64_t deadline = clock_steady_ms() + pause_ms;
    LOCKED(&service->lock);
    while (!service->closed && clock_wait_until(&service->closed_signal, &service->lock, deadline))
        continue;
    return !service->closed;
}

static void repeat_chore(const struct job *job)
{
    struct err previous = {0};
    while (pause_unless_closed(job->service, job->pause_ms)) {
        struct err e = {0};
        if (job->chore(job->service, &e) >= 0)
            e.text[0] = '\0';
        /* An outage fails the same way each time; once in the log is enough. */
        else if (!text_equal(e.text, previous.text))
            log_error("%s: %s", job->name, e.text);
        previous = e;
    }
}

static void *run_job(void *argument)
{
    struct job *job = argument;
    if (job->chore)
        repeat_chore(job);
    else
        job->task(job->argument);

    /* Each thread joins the one that ended before it, so the last join covers them all. */
    struct service *service = job->service;
    pthread_mutex_lock(&service->lock);
    AUTO_FREE struct job *earlier = service->last_ended;
    service->last_ended = job;
    struct job **link = &service->jobs;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    pthread_cond_broadcast(&service->changed);
    pthread_mutex_unlock(&service->lock);
    if (earlier)
        pthread_join(earlier->thread, NULL);
    return NULL;
}

static bool has_share(const struct service *service, const char *project)
{
    unsigned all = 0, own = 0;
    for (const struct job *job = service->jobs; job; job = job->next) {
        all += *job->project != '\0';
        own += text_equal(job->project, project);
    }
    return own < TASKS_GUARANTEED || (own < TASKS_PER_PROJECT && all < TASKS_PER_HOST);
}

static bool start_job(struct job job)
{
    AUTO_FREE struct job *copy = malloc(sizeof job);
    LOCKED(&job.service->lock);
    if (!copy || (*job.project && !has_share(job.service, job.project)))
        return false;
    job.next = job.service->jobs;
    *copy = job;
    if (pthread_create(&copy->thread, NULL, run_job, copy) != 0)
        return false;
    job.service->jobs = TAKE(copy);
    return true;
}

int chore_start(struct service *service, const char *name, chore *run, int64_t pause_ms,
                struct err *e)
{
    struct job job = {.service = service, .chore = run, .name = name, .pause_ms = pause_ms};
    return start_job(job) ? 0 : err_set(e, -EAGAIN, "no thread for %s", name);
}

bool task_start(struct service *service, const char *project, void (*run)(void *argument),
                void *argument)
{
    struct job job = {.service = service, .task = run, .argument = argument};
    TEXT_COPY(job.project, project ? project : "");
    return start_job(job);
}

void background_finish(struct service *service)
{
    pthread_mutex_lock(&service->lock);
    service->closed = true;
    pthread_cond_broadcast(&service->closed_signal);
    while (service->jobs)
        pthread_cond_wait(&service->changed, &service->lock);
    AUTO_FREE struct job *last = TAKE(service->last_ended);
    pthread_mutex_unlock(&service->lock);
    if (last)
        pthread_join(last->thread, NULL);
}
