/* The real launcher, asked for things that the daemon would never ask. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "runtime/driver.h"
#include "tests/unit/scratch.h"

static const struct machine_shape shape = {.vcpus = 1, .memory_mb = 64, .disk_sizes = {1 << 20}};

DEFINE_DROP(struct runtime *, runtime_close)
#define AUTO_RUNTIME AUTO(runtime_close_drop)
#define AUTO_SUPERVISOR AUTO(supervisor_close)

static struct runtime *open_runtime(const struct scratch *scratch)
{
    if (geteuid() != 0) {
        print_message("the container runtime needs root\n");
        skip();
    }
    struct runtime_options options = {
        .wanted.name = "container", .data_dir_fd = scratch->fd, .no_network = true};
    struct runtime *runtime = NULL;
    assert_succeeds(runtime_open(&options, &runtime, &e));
    assert_succeeds(runtime_activate(runtime, &e));
    return runtime;
}

static struct supervisor_link open_supervisor(const struct runtime *runtime)
{
    struct supervisor_link supervisor = NO_SUPERVISOR;
    assert_succeeds(supervisor_open(&runtime->launcher, &supervisor, &e));
    return supervisor;
}

/* Nobody serves the disk, whose connection is closed at once. */
static int reserve(struct supervisor_link *supervisor, struct machine_shape wanted, struct err *e)
{
    struct supervisor_call call = {.request = {.type = REQUEST_RESERVE, .shape = wanted},
                                   .wanted_fds = 1};
    int result = supervisor_call(supervisor, &call, e);
    message_fds_close(&call.received);
    return result;
}

static void requests_out_of_turn_are_refused(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO_SUPERVISOR struct supervisor_link supervisor = open_supervisor(runtime);
    for (enum request_type type = 0; type < REQUEST_COUNT; type++) {
        if (type != REQUEST_RESERVE && type != REQUEST_END)
            assert_fails_with(supervisor_ask(&supervisor, type, &e), -EPERM, "not legal");
    }
    assert_succeeds(reserve(&supervisor, shape, &e));
    assert_fails_with(reserve(&supervisor, shape, &e), -EPERM, "not legal");
    assert_fails_with(supervisor_ask(&supervisor, REQUEST_FREEZE, &e), -EPERM, "not legal");
    assert_succeeds(supervisor_ask(&supervisor, REQUEST_HALT, &e));
    assert_fails_with(supervisor_ask(&supervisor, REQUEST_START, &e), -EPERM, "not legal");
}

static void malformed_requests_are_refused(void **state)
{
    const struct scratch *scratch = *state;
    AUTO_RUNTIME struct runtime *runtime = open_runtime(scratch);
    AUTO_SUPERVISOR struct supervisor_link supervisor = open_supervisor(runtime);
    struct supervisor_call with_text = {.request = {.type = REQUEST_RESERVE, .shape = shape},
                                        .payload = &(struct buf){.bytes = "/etc", .length = 4}};
    struct supervisor_call with_fd = {.request = with_text.request,
                                      .fds =
                                          &(struct message_fds){.fd = {scratch->fd}, .count = 1}};
    assert_fails_with(supervisor_ask(&supervisor, REQUEST_COUNT, &e), -EBADMSG, "no such request");
    assert_fails_with(supervisor_call(&supervisor, &with_text, &e), -EBADMSG, "more than it may");
    assert_fails_with(supervisor_call(&supervisor, &with_fd, &e), -EBADMSG, "more than it may");
    assert_succeeds(reserve(&supervisor, shape, &e));
}

static void impossible_shapes_are_refused(void **state)
{
    static const struct {
        struct machine_shape shape;
        const char *error_text;
    } cases[] = {
        {{.vcpus = 0, .memory_mb = 64, .disk_sizes = {4096}}, "vCPUs"},
        {{.vcpus = 1, .memory_mb = UINT32_MAX, .disk_sizes = {4096}}, "memory"},
        {{.vcpus = 1, .memory_mb = 64, .disk_sizes = {4097}}, "pages"},
        {{.vcpus = 1, .memory_mb = 64, .disk_sizes = {0, 4096}}, "needs a disk"},
        {{.vcpus = 1, .memory_mb = 64, .disk_sizes = {4096}, .network = 1}, "no such machine"},
    };
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_SUPERVISOR struct supervisor_link supervisor = open_supervisor(runtime);
        assert_fails_with(reserve(&supervisor, cases[i].shape, &e), -EINVAL, cases[i].error_text);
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
    machine_measure(first, &usage); /* wakes the supervisor, as deadlines otherwise only grow */
    for (int64_t end = clock_steady_ms() + MINUTE_MS; machine_is_held(first); clock_sleep_ms(5))
        assert_true(clock_steady_ms() < end);

    runtime_renew_lease(runtime, clock_steady_ms() + HOUR_MS);
    AUTO(machine_destroy_drop) struct machine *second = reserve_machine(runtime);
    machine_measure(second, &usage);
    assert_true(machine_is_held(second));
}

struct start {
    struct machine *machine;
    int result;
};

static void *start_machine(void *argument)
{
    struct start *start = argument;
    struct err e;
    int channel = -1;
    start->result = machine_start(start->machine, &channel, &e);
    return NULL;
}

static void a_kill_ends_a_start_that_waits_for_its_disk(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO(machine_destroy_drop) struct machine *machine = reserve_machine(runtime);
    AUTO_FD int fuse = -1;
    assert_succeeds(machine_take_disk(machine, 0, &fuse, &e));
    pthread_t thread;
    struct start start = {.machine = machine};
    struct machine_usage usage;
    assert_int_equal(pthread_create(&thread, NULL, start_machine, &start), 0);
    clock_sleep_ms(100);
    machine_measure(machine, &usage);
    machine_kill(machine);
    machine_kill(machine);
    pthread_join(thread, NULL);
    assert_int_equal(start.result, -ECANCELED);
    assert_false(machine_has_crashed(machine));
    fd_drop(&fuse);
    machine_halt(machine);
    assert_true(machine_is_held(machine));
}

static pid_t pid_of(const struct supervisor_link *supervisor)
{
    struct err e;
    char path[64];
    AUTO_BUF struct buf info = {0};
    TEXT_FORMAT(path, "/proc/self/fdinfo/%d", supervisor->pidfd);
    assert_int_equal(file_read(AT_FDCWD, path, 4096, &info, &e), 0);
    return (pid_t)strtol(strstr(buf_text(&info), "Pid:") + strlen("Pid:"), NULL, 10);
}

/* Those that have ended are not counted, whether or not they have been reaped. */
static size_t count_children(long pid)
{
    struct err e;
    char path[64];
    AUTO_BUF struct buf children = {0};
    TEXT_FORMAT(path, "/proc/%ld/task/%ld/children", pid, pid);
    assert_int_equal(file_read(AT_FDCWD, path, 4096, &children, &e), 0);
    size_t count = 0;
    for (char *at = (char *)buf_text(&children); (pid = strtol(at, &at, 10)) > 0;) {
        AUTO_FD int child = (int)syscall(SYS_pidfd_open, pid, 0);
        count += child >= 0 && io_wait(child, POLLIN, 0) == -ETIMEDOUT;
    }
    return count;
}

static void a_busy_supervisor_is_waited_for_and_still_kills_its_guest(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO_SUPERVISOR struct supervisor_link supervisor = open_supervisor(runtime);
    struct supervisor_call reserve = {.request = {.type = REQUEST_RESERVE, .shape = shape},
                                      .wanted_fds = 1};
    assert_succeeds(supervisor_call(&supervisor, &reserve, &e));
    /* The start waits in the kernel for a disk server, and there is none. */
    const struct supervisor_request start = {.type = REQUEST_START, .boot.disk_count = 1};
    struct supervisor_reply reply;
    assert_succeeds(message_send(supervisor.socket, &start, sizeof start, NULL, &e));
    assert_int_equal(io_wait(supervisor.socket, POLLIN, clock_steady_ms() + MINUTE_MS), 0);
    assert_int_equal(read(supervisor.socket, &reply, sizeof reply), sizeof reply);
    assert_true(reply.busy);

    assert_int_equal(count_children(pid_of(&supervisor)), 1);
    supervisor_kill(&supervisor);
    int64_t end = clock_steady_ms() + MINUTE_MS;
    while (count_children(pid_of(&supervisor)) > 0 && clock_steady_ms() < end)
        clock_sleep_ms(5);
    size_t left = count_children(pid_of(&supervisor));
    message_fds_close(&reserve.received);
    assert_int_equal(left, 0);
}

static void a_stopped_supervisor_is_killed(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO_SUPERVISOR struct supervisor_link supervisor = open_supervisor(runtime);
    assert_succeeds(reserve(&supervisor, shape, &e));
    assert_int_equal(syscall(SYS_pidfd_send_signal, supervisor.pidfd, SIGSTOP, NULL, 0), 0);
    runtime->launcher.silence_ms = 200;
    /* The stop takes effect a moment after the signal. */
    struct err failure;
    while (supervisor_ask(&supervisor, REQUEST_MEASURE, &failure) == 0)
        continue;
    runtime->launcher.silence_ms = MINUTE_MS;
    assert_int_equal(failure.code, -ETIMEDOUT);
    assert_false(link_is_up(supervisor.socket));
    assert_int_equal(io_wait(supervisor.pidfd, POLLIN, clock_steady_ms() + MINUTE_MS), 0);
}

static void a_stopped_launcher_fails_a_reservation(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    siginfo_t stopped;
    struct supervisor_link supervisor;
    struct err failure;
    kill(runtime->launcher.process.pid, SIGSTOP);
    waitid(P_PID, (id_t)runtime->launcher.process.pid, &stopped, WSTOPPED);
    runtime->launcher.silence_ms = 200;
    int result = supervisor_open(&runtime->launcher, &supervisor, &failure);
    kill(runtime->launcher.process.pid, SIGCONT);
    assert_int_equal(result, -ETIMEDOUT);
}

static void the_launcher_kills_only_its_own_children(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO(process_end) struct process other = {0};
    const struct process_spec spec = {.argv = (const char *const[]){"sleep", "600", NULL}};
    assert_succeeds(process_start(&spec, &other, &e));
    const struct launcher_request request = {.type = LAUNCHER_KILL};
    const struct message_fds pidfd = {.fd = {other.pidfd}, .count = 1};
    assert_succeeds(message_send(runtime->launcher.socket, &request, sizeof request, &pidfd, &e));
    /* Orders are obeyed in turn, so the first has been when this one is. */
    struct supervisor_link supervisor = open_supervisor(runtime);
    supervisor_close(&supervisor);
    struct err e;
    kill(other.pid, SIGTERM);
    assert_int_equal(process_wait(&other, PROCESS_NO_DEADLINE, &e), 128 + SIGTERM);
}

static bool is_in_a_disk_cgroup(pid_t pid)
{
    struct err e;
    char path[32];
    AUTO_BUF struct buf cgroups = {0};
    TEXT_FORMAT(path, "/proc/%d/cgroup", pid);
    assert_int_equal(file_read(AT_FDCWD, path, 4096, &cgroups, &e), 0);
    return strstr(buf_text(&cgroups), "-disk\n");
}

static void await_children_but(pid_t parent, size_t apart_from)
{
    for (int64_t end = clock_steady_ms() + MINUTE_MS; count_children(parent) > apart_from;
         clock_sleep_ms(5))
        assert_true(clock_steady_ms() < end);
}

static void only_the_daemons_children_are_taken_for_disk_servers(void **state)
{
    AUTO_RUNTIME struct runtime *runtime = open_runtime(*state);
    AUTO_SUPERVISOR struct supervisor_link supervisor = open_supervisor(runtime);
    AUTO(process_end) struct process child = {0};
    const struct process_spec spec = {.argv = (const char *const[]){"sleep", "600", NULL}};
    assert_succeeds(process_start(&spec, &child, &e));
    assert_succeeds(supervisor_adopt(&supervisor, supervisor.pidfd, &e));
    assert_succeeds(supervisor_adopt(&supervisor, child.pidfd, &e));
    for (int64_t end = clock_steady_ms() + MINUTE_MS; !is_in_a_disk_cgroup(child.pid);
         clock_sleep_ms(5))
        assert_true(clock_steady_ms() < end);
    await_children_but(runtime->launcher.process.pid, 1);
    assert_false(is_in_a_disk_cgroup(pid_of(&supervisor)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(requests_out_of_turn_are_refused),
        scratch_test(malformed_requests_are_refused),
        scratch_test(impossible_shapes_are_refused),
        scratch_test(a_disk_that_nobody_serves_fails_the_start),
        scratch_test(machines_end_with_the_daemons_lease),
        scratch_test(a_kill_ends_a_start_that_waits_for_its_disk),
        scratch_test(a_busy_supervisor_is_waited_for_and_still_kills_its_guest),
        scratch_test(a_stopped_supervisor_is_killed),
        scratch_test(a_stopped_launcher_fails_a_reservation),
        scratch_test(the_launcher_kills_only_its_own_children),
        scratch_test(only_the_daemons_children_are_taken_for_disk_servers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
