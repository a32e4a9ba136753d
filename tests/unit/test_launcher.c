/* The real launcher, asked for things that the daemon would never ask. */
#include "base/clock.h"
#include "runtime/state.h"
#include "tests/unit/scratch.h"

static const struct machine_shape shape = {.vcpus = 1, .memory_mb = 64, .disk_sizes = {1 << 20}};

DEFINE_DROP(struct runtime *, runtime_close)
#define AUTO_RUNTIME AUTO(runtime_close_drop)
#define AUTO_KEEPER AUTO(keeper_close)

static struct runtime *open_runtime(const struct scratch *scratch)
{
    if (geteuid() != 0) {
        print_message("the container runtime needs root\n");
        skip();
    }
    struct runtime_options options = {
        .wanted = "container", .data_dir_fd = scratch->fd, .no_network = true};
    struct runtime *runtime = NULL;
    assert_succeeds(runtime_open(&options, &runtime, &e));
    assert_succeeds(runtime_activate(runtime, &e));
    return runtime;
}

static struct keeper_link open_keeper(const struct runtime *runtime)
{
    struct keeper_link keeper = NO_KEEPER;
    assert_succeeds(keeper_open(&runtime->launcher, &keeper, &e));
    return keeper;
}

/* Nobody serves the disk, whose connection is closed at once. */
static int reserve(struct keeper_link *keeper, struct machine_shape wanted, struct err *e)
{
    struct keeper_call call = {.request = {.type = REQUEST_RESERVE, .shape = wanted},
                               .wanted_fds = 1};
    int result = keeper_call(keeper, &call, e);
    message_fds_close(&call.received);
    return result;
}

static void requests_out_of_turn_are_refused(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO_KEEPER struct keeper_link keeper = open_keeper(runtime);
    for (enum request_type type = 0; type < REQUEST_COUNT; type++) {
        if (type != REQUEST_RESERVE)
            assert_fails_with(keeper_ask(&keeper, type, &e), -EPERM, "not legal");
    }
    assert_succeeds(reserve(&keeper, shape, &e));
    assert_fails_with(reserve(&keeper, shape, &e), -EPERM, "not legal");
    assert_fails_with(keeper_ask(&keeper, REQUEST_FREEZE, &e), -EPERM, "not legal");
    assert_succeeds(keeper_ask(&keeper, REQUEST_HALT, &e));
    assert_fails_with(keeper_ask(&keeper, REQUEST_START, &e), -EPERM, "not legal");
}

static void malformed_requests_are_refused(void **state)
{
    const struct scratch *scratch = *state;
    AUTO_RUNTIME struct runtime *runtime = open_runtime(scratch);
    AUTO_KEEPER struct keeper_link keeper = open_keeper(runtime);
    struct keeper_call with_text = {.request = {.type = REQUEST_RESERVE, .shape = shape},
                                    .payload = &(struct buf){.bytes = "/etc", .length = 4}};
    struct keeper_call with_fd = {.request = with_text.request,
                                  .fds = &(struct message_fds){.fd = {scratch->fd}, .count = 1}};
    assert_fails_with(keeper_ask(&keeper, REQUEST_COUNT, &e), -EBADMSG, "no such request");
    assert_fails_with(keeper_call(&keeper, &with_text, &e), -EBADMSG, "more than it may");
    assert_fails_with(keeper_call(&keeper, &with_fd, &e), -EBADMSG, "more than it may");
    assert_succeeds(reserve(&keeper, shape, &e));
}

static void impossible_shapes_are_refused(void **state)
{
    static const struct {
        struct machine_shape shape;
        const char *complaint;
    } cases[] = {
        {{.vcpus = 0, .memory_mb = 64, .disk_sizes = {4096}}, "vCPUs"},
        {{.vcpus = 1, .memory_mb = UINT32_MAX, .disk_sizes = {4096}}, "memory"},
        {{.vcpus = 1, .memory_mb = 64, .disk_sizes = {4097}}, "pages"},
        {{.vcpus = 1, .memory_mb = 64, .disk_sizes = {0, 4096}}, "needs a disk"},
        {{.vcpus = 1, .memory_mb = 64, .disk_sizes = {4096}, .network = 1}, "no such machine"},
    };
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_KEEPER struct keeper_link keeper = open_keeper(runtime);
        assert_fails_with(reserve(&keeper, cases[i].shape, &e), -EINVAL, cases[i].complaint);
    }
}

static struct machine *reserve_machine(struct runtime *runtime)
{
    struct machine_spec spec = {
        .project = "p", .hostname = "h", .vcpus = 1, .memory_mb = 64, .disk_sizes = {1 << 20}};
    struct machine *machine = NULL;
    assert_succeeds(machine_reserve(runtime, &spec, &machine, &e));
    return machine;
}

static void a_disk_that_nobody_serves_fails_the_start(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO(machine_destroy_drop) struct machine *machine = reserve_machine(runtime);
    struct err e;
    int channel = -1;
    assert_true(machine_start(machine, &channel, &e) < 0);
    assert_non_null(strstr(e.text, "opening the disk"));
}

static void machines_end_with_the_daemons_lease(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    runtime_renew_lease(runtime, clock_steady_ms() + HOUR_MS);
    AUTO(machine_destroy_drop) struct machine *first = reserve_machine(runtime);
    struct machine_usage usage;
    runtime_renew_lease(runtime, clock_steady_ms() + 50);
    machine_measure(first, &usage); /* wakes the keeper, as deadlines otherwise only grow */
    for (int64_t end = clock_steady_ms() + MINUTE_MS; machine_is_held(first); clock_sleep_ms(5))
        assert_true(clock_steady_ms() < end);

    runtime_renew_lease(runtime, clock_steady_ms() + HOUR_MS);
    AUTO(machine_destroy_drop) struct machine *second = reserve_machine(runtime);
    machine_measure(second, &usage);
    assert_true(machine_is_held(second));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(requests_out_of_turn_are_refused),
        scratch_test(malformed_requests_are_refused),
        scratch_test(impossible_shapes_are_refused),
        scratch_test(a_disk_that_nobody_serves_fails_the_start),
        scratch_test(machines_end_with_the_daemons_lease),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
