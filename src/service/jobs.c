#include "service/jobs.h"

#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

/* Whatever other projects are doing, each can run its first few tasks. */
enum { TASKS_PER_HOST = 32, TASKS_PER_PROJECT = 16, TASKS_GUARANTEED = 2 };

struct background_job {
    struct service *service;
    struct background_job *next;
    char project[ID_SIZE]; /* empty if it counts against no share */
    pthread_t thread;
    void (*task)(void *argument);
    void *argument;
    periodic_job *periodic;
    const char *name;
    int64_t pause_ms;
};

struct job_list {
    pthread_mutex_t lock;
    pthread_cond_t changed, closed_signal;
    struct background_job *running, *last_ended;
    bool closed;
};

int jobs_open(struct service *service, struct err *e)
{
    return service_add_state(service, jobs, e);
}

static bool pause_unless_closed(struct job_list *list, int64_t pause_ms)
{
    int64_t deadline = clock_steady_ms() + pause_ms;
    LOCKED(&list->lock);
    while (!list->closed && clock_wait_until(&list->closed_signal, &list->lock, deadline))
        continue;
    return !list->closed;
}

static void repeat(const struct background_job *job)
{
    struct err previous = {0};
    while (pause_unless_closed(job->service->jobs, job->pause_ms)) {
        struct err e = {0};
        if (job->periodic(job->service, &e) >= 0)
            e.text[0] = '\0';
        /* An outage fails the same way each time; once in the log is enough. */
        else if (!text_equal(e.text, previous.text))
            log_error("%s: %s", job->name, e.text);
        previous = e;
    }
}

static void *run_job(void *argument)
{
    struct background_job *job = argument;
    if (job->periodic)
        repeat(job);
    else
        job->task(job->argument);

    /* Each thread joins the one that ended before it, so the last join covers them all. */
    struct job_list *list = job->service->jobs;
    pthread_mutex_lock(&list->lock);
    AUTO_FREE struct background_job *earlier = list->last_ended;
    list->last_ended = job;
    struct background_job **link = &list->running;
    while (*link != job)
        link = &(*link)->next;
    *link = job->next;
    pthread_cond_broadcast(&list->changed);
    pthread_mutex_unlock(&list->lock);
    if (earlier)
        pthread_join(earlier->thread, NULL);
    return NULL;
}

static bool has_share(const struct job_list *list, const char *project)
{
    unsigned all = 0, own = 0;
    for (const struct background_job *job = list->running; job; job = job->next) {
        all += *job->project != '\0';
        own += text_equal(job->project, project);
    }
    return own < TASKS_GUARANTEED || (own < TASKS_PER_PROJECT && all < TASKS_PER_HOST);
}

static bool start_job(struct background_job job)
{
    struct job_list *list = job.service->jobs;
    AUTO_FREE struct background_job *copy = malloc(sizeof job);
    LOCKED(&list->lock);
    if (!copy || (*job.project && !has_share(list, job.project)))
        return false;
    job.next = list->running;
    *copy = job;
    if (pthread_create(&copy->thread, NULL, run_job, copy) != 0)
        return false;
    list->running = TAKE(copy);
    return true;
}

int periodic_job_start(struct service *service, const char *name, periodic_job *run,
                       int64_t pause_ms, struct err *e)
{
    struct background_job job = {
        .service = service, .periodic = run, .name = name, .pause_ms = pause_ms};
    return start_job(job) ? 0 : err_set(e, -EAGAIN, "no thread for %s", name);
}

bool task_start(struct service *service, const char *project, void (*run)(void *argument),
                void *argument)
{
    struct background_job job = {.service = service, .task = run, .argument = argument};
    TEXT_COPY(job.project, project ? project : "");
    return start_job(job);
}

void jobs_finish(struct service *service)
{
    struct job_list *list = service->jobs;
    pthread_mutex_lock(&list->lock);
    list->closed = true;
    pthread_cond_broadcast(&list->closed_signal);
    while (list->running)
        pthread_cond_wait(&list->changed, &list->lock);
    AUTO_FREE struct background_job *last = TAKE(list->last_ended);
    pthread_mutex_unlock(&list->lock);
    if (last)
        pthread_join(last->thread, NULL);
}
