/* The order in which operations get a sandbox's lock, and each project's share of tasks. */
#include "scratch.h"

#include <semaphore.h>

#include "base/clock.h"
#include "sandbox/sandbox_lock.h"
#include "service/jobs.h"

static struct service service;

static size_t queue_length(struct turn_queue *queue)
{
    size_t length = 0;
    LOCKED(&queue->lock);
    for (const struct turn *turn = queue->latest; turn; turn = turn->earlier)
        length++;
    return length;
}

static size_t passed;

static void *take_turn(void *place)
{
    AUTO_UNLOCK struct sandbox_lock lock = {0};
    struct err e;
    if (sandbox_lock(&lock, &service, "box", &e) == 0)
        *(size_t *)place = ++passed;
    return NULL;
}

static void one_who_leaves_and_returns_goes_behind_those_who_waited(void **state)
{
    pthread_t waiters[8];
    size_t places[COUNT_OF(waiters) + 1] = {0};
    struct sandbox_lock first = {0}, other = {0};
    struct err e;
    assert_int_equal(sandbox_locks_open(&service, &e), 0);
    assert_true(sandbox_try_lock(&first, &service, "box"));
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        assert_int_equal(pthread_create(&waiters[i], NULL, take_turn, &places[i]), 0);
        while (queue_length(first.all) < i + 2)
            clock_sleep_ms(1);
    }
    assert_true(sandbox_try_lock(&other, &service, "another box"));
    sandbox_unlock(&other);
    assert_false(sandbox_try_lock(&other, &service, "box"));

    sandbox_unlock(&first);
    take_turn(&places[COUNT_OF(waiters)]);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        pthread_join(waiters[i], NULL);
    for (size_t i = 0; i < COUNT_OF(places); i++)
        assert_int_equal(places[i], i + 1);
}

static void stall(void *release)
{
    sem_wait(release);
}

static int start_all_it_can(const char *project, sem_t *release)
{
    int started = 0;
    while (started < 100 && task_start(&service, project, stall, release))
        started++;
    return started;
}

static void stalled_tasks_of_some_projects_leave_room_for_another(void **state)
{
    sem_t release;
    struct err e;
    assert_int_equal(jobs_open(&service, &e), 0);
    sem_init(&release, 0, 0);
    int first = start_all_it_can("first", &release), second = start_all_it_can("second", &release);
    int third = start_all_it_can("third", &release), unshared = start_all_it_can(NULL, &release);
    for (int i = 0; i < first + second + third + unshared; i++)
        sem_post(&release);
    jobs_finish(&service);

    assert_int_equal(first, 16);
    assert_int_equal(second, 16);
    assert_int_equal(third, 2);
    assert_int_equal(unshared, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_who_leaves_and_returns_goes_behind_those_who_waited),
        cmocka_unit_test(stalled_tasks_of_some_projects_leave_room_for_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
