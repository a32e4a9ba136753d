#include "base/parallel.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/scope.h"

struct task_list {
    parallel_task *task;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_bool failed;
    struct err *first_failure;
};

unsigned parallel_cores(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) < 0 ? 1 : (unsigned)CPU_COUNT(&allowed);
}

static void *take_tasks(void *context)
{
    struct task_list *run = context;
    struct err e;
    for (size_t index; !run->failed && (index = run->next++) < run->count;)
        if (run->task(run->context, index, &e) < 0 && !atomic_exchange(&run->failed, true))
            *run->first_failure = e;
    return NULL;
}

int parallel_run(size_t count, unsigned threads, parallel_task *task, void *context, struct err *e)
{
    struct task_list run = {.task = task, .context = context, .count = count, .first_failure = e};
    pthread_t helpers[PARALLEL_MAX_THREADS - 1];
    size_t started = 0;
    /* A helper that cannot start only leaves more for the others. */
    while (started + 1 < threads && started + 1 < count && started < COUNT_OF(helpers) &&
           pthread_create(&helpers[started], NULL, take_tasks, &run) == 0)
        started++;
    take_tasks(&run);
    while (started > 0)
        pthread_join(helpers[--started], NULL);
    return run.failed ? err_code(e) : 0;
}
