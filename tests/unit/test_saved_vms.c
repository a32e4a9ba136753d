/* The cache of saved VMs. Its saver here writes a serial number where QEMU would write a VM. */
#include <fcntl.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "runtime/vm/saved_vms.h"
#include "tests/unit/scratch.h"

static const struct machine_shape small = {.vcpus = 1, .memory_mb = 64, .disk_sizes = {4096}};
static const struct machine_shape large = {.vcpus = 2, .memory_mb = 64, .disk_sizes = {4096}};

static atomic_int saves, last_state_fd;
static atomic_bool failing, held, cancelled;
static int64_t retry_ms;

DEFINE_DROP(struct saved_vms *, saved_vms_close)
#define AUTO_VMS AUTO(saved_vms_close_drop)

static int save(void *context, const struct machine_shape *shape, const struct saved_vm *into,
                struct err *e)
{
    int serial = ++saves;
    last_state_fd = into->state_fd;
    do
        clock_sleep_ms(5);
    while (held);
    if (failing)
        return err_set(e, -EIO, "no boot");
    return io_write(into->state_fd, &serial, sizeof serial);
}

static struct saved_vms *open_cache(const struct scratch *scratch, size_t capacity, int64_t idle_ms)
{
    char qemu[PATH_MAX];
    TEXT_FORMAT(qemu, "%s/qemu", scratch->path);
    assert_int_equal(scratch_shell(scratch, "echo old > qemu"), 0);
    struct saved_vms_options options = {.dir_fd = scratch->fd,
                                        .vmm = qemu,
                                        .capacity = capacity,
                                        .project_capacity = 2,
                                        .project_boots = 2,
                                        .idle_ms = idle_ms,
                                        .retry_ms = retry_ms,
                                        .save = save};
    struct saved_vms *vms = NULL;
    assert_succeeds(saved_vms_open(&options, &vms, &e));
    saves = 0;
    failing = false;
    return vms;
}

static int serial_of(struct saved_vms *vms, const char *project, const struct machine_shape *shape)
{
    struct err e;
    int serial = 0;
    AUTO(saved_vm_close) struct saved_vm vm = NO_SAVED_VM;
    if (saved_vms_get(vms, project, shape, &cancelled, &vm, &e) < 0)
        return -1;
    return io_read(vm.state_fd, &serial, sizeof serial) < 0 ? -1 : serial;
}

static void each_project_and_shape_has_its_own(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 8, HOUR_MS);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(serial_of(vms, "a", &small), 1);
        assert_int_equal(serial_of(vms, "b", &small), 2);
        assert_int_equal(serial_of(vms, "a", &large), 3);
    }
    saved_vms_forget(vms, "a");
    assert_int_equal(serial_of(vms, "b", &small), 2);
    assert_int_equal(serial_of(vms, "a", &small), 4);
}

static void borrowers_cannot_write(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 8, HOUR_MS);
    AUTO(saved_vm_close) struct saved_vm vm = NO_SAVED_VM;
    assert_succeeds(saved_vms_get(vms, "a", &small, &cancelled, &vm, &e));
    assert_int_equal(io_write(vm.memory_fd, "x", 1), -EBADF);
    assert_int_equal(io_write(vm.state_fd, "x", 1), -EBADF);
}

static void a_new_qemu_makes_them_stale(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 8, HOUR_MS);
    assert_int_equal(serial_of(vms, "a", &small), 1);
    assert_int_equal(scratch_shell(*state, "echo new > update && mv update qemu"), 0);
    assert_int_equal(serial_of(vms, "a", &small), 2);
    assert_int_equal(serial_of(vms, "a", &small), 2);
}

static void the_least_recently_used_makes_room(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 2, HOUR_MS);
    assert_int_equal(serial_of(vms, "a", &small), 1);
    assert_int_equal(serial_of(vms, "b", &small), 2);
    assert_int_equal(serial_of(vms, "a", &small), 1);
    assert_int_equal(serial_of(vms, "c", &small), 3);
    assert_int_equal(serial_of(vms, "a", &small), 1);
    assert_int_equal(serial_of(vms, "b", &small), 4);
}

static void a_project_with_many_shapes_evicts_only_its_own(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 3, HOUR_MS);
    assert_int_equal(serial_of(vms, "quiet", &small), 1);
    struct machine_shape shape = small;
    for (int serial = 2; serial <= 6; serial++) {
        shape.memory_mb++;
        assert_int_equal(serial_of(vms, "busy", &shape), serial);
    }
    assert_int_equal(serial_of(vms, "quiet", &small), 1);
    assert_int_equal(serial_of(vms, "busy", &shape), 6);
}

static void a_project_has_only_its_share_booted_at_once(void **state)
{
    static const struct machine_shape third = {.vcpus = 3, .memory_mb = 64, .disk_sizes = {4096}};
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 8, HOUR_MS);
    struct saved_vm vm;
    struct err e;
    held = cancelled = true;
    saved_vms_get(vms, "a", &small, &cancelled, &vm, &e);
    int second = saved_vms_get(vms, "a", &large, &cancelled, &vm, &e);
    int one_more = saved_vms_get(vms, "a", &third, &cancelled, &vm, &e);
    int another_projects = saved_vms_get(vms, "b", &third, &cancelled, &vm, &e);
    held = cancelled = false;
    assert_int_equal(second, -ECANCELED);
    assert_int_equal(one_more, -EBUSY);
    assert_int_equal(another_projects, -ECANCELED);
}

static void an_idle_one_is_dropped_unasked(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 2, 20);
    assert_int_equal(serial_of(vms, "a", &small), 1);
    int64_t deadline = clock_steady_ms() + MINUTE_MS;
    while (fcntl(last_state_fd, F_GETFD) >= 0) {
        assert_true(clock_steady_ms() < deadline);
        clock_sleep_ms(5);
    }
    assert_int_equal(serial_of(vms, "a", &small), 2);
}

static void a_failure_is_tried_again_in_time(void **state)
{
    retry_ms = 0;
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 2, HOUR_MS);
    failing = true;
    assert_int_equal(serial_of(vms, "a", &small), -1);
    failing = false;
    assert_int_equal(serial_of(vms, "a", &small), 2);
}

static void a_failure_to_save_or_to_resume_causes_no_second_boot(void **state)
{
    retry_ms = HOUR_MS;
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 2, HOUR_MS);
    assert_int_equal(serial_of(vms, "a", &small), 1);
    saved_vms_reject(vms, "a", &small, &(struct err){.code = -EIO, .text = "no resume"});
    failing = true;
    for (int round = 0; round < 2; round++) {
        struct saved_vm vm;
        assert_fails_with(saved_vms_get(vms, "a", &small, &cancelled, &vm, &e), -EIO, "no resume");
        assert_fails_with(saved_vms_get(vms, "a", &large, &cancelled, &vm, &e), -EIO, "no boot");
    }
    assert_int_equal(saves, 2);

    failing = false;
    assert_int_equal(scratch_shell(*state, "echo new > update && mv update qemu"), 0);
    assert_int_equal(serial_of(vms, "a", &small), 3);
}

static void a_cancelled_wait_leaves_the_boot_for_the_next(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 2, HOUR_MS);
    held = cancelled = true;
    int serial = serial_of(vms, "a", &small);
    held = cancelled = false;
    assert_int_equal(serial, -1);
    assert_int_equal(serial_of(vms, "a", &small), 1);
}

static void *borrow(void *vms)
{
    return (void *)(intptr_t)serial_of(vms, "a", &small);
}

static void a_crowd_causes_one_boot(void **state)
{
    AUTO_VMS struct saved_vms *vms = open_cache(*state, 2, HOUR_MS);
    pthread_t threads[8];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, borrow, vms), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *serial = NULL;
        pthread_join(threads[i], &serial);
        assert_int_equal((intptr_t)serial, 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_project_and_shape_has_its_own),
        scratch_test(borrowers_cannot_write),
        scratch_test(a_new_qemu_makes_them_stale),
        scratch_test(the_least_recently_used_makes_room),
        scratch_test(a_project_with_many_shapes_evicts_only_its_own),
        scratch_test(a_project_has_only_its_share_booted_at_once),
        scratch_test(an_idle_one_is_dropped_unasked),
        scratch_test(a_failure_is_tried_again_in_time),
        scratch_test(a_failure_to_save_or_to_resume_causes_no_second_boot),
        scratch_test(a_cancelled_wait_leaves_the_boot_for_the_next),
        scratch_test(a_crowd_causes_one_boot),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
