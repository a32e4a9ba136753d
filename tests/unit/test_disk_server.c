/* The real firsthand-disk, behind a real FUSE mount. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "disk/served_file.h"
#include "disk_fixture.h"

#define DISK_BYTES (16 * MIB)
#define IMAGE_BYTES MIB

struct served {
    struct disk *disk;
    int file;
};

static struct shared_budget budget;
static uint8_t expected[DISK_BYTES], found[DISK_BYTES];

/* The mount is in no directory, and goes with its last descriptor. */
static int mount_fuse(int fuse_fd)
{
    char fd[16];
    TEXT_FORMAT(fd, "%d", fuse_fd);
    const char *const options[][2] = {
        {"fd", fd}, {"rootmode", "40700"}, {"user_id", "0"}, {"group_id", "0"}};
    AUTO_FD int context = fsopen("fuse", FSOPEN_CLOEXEC);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        assert_int_equal(fsconfig(context, FSCONFIG_SET_STRING, options[i][0], options[i][1], 0),
                         0);
    assert_int_equal(fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0), 0);
    return fsmount(context, FSMOUNT_CLOEXEC, 0);
}

static void allow(struct allowance *allowance, uint64_t bytes)
{
    allowance->allowed = allowance->spent + bytes;
}

static int open_budget(void **state)
{
    struct err e;
    return shared_budget_open(-1, &budget, &e);
}

/* Its log goes to the file `log`. */
static int start(struct disk_fixture *fixture, const struct content_source *parent,
                 enum writer writer, int fuse_fd, struct disk **out, struct err *e)
{
    AUTO_FD int program = process_open_sibling("firsthand-disk", e);
    AUTO_FD int overlays = scratch_folder(fixture->scratch, "overlays");
    AUTO_FD int log = openat(fixture->scratch->fd, "log", O_WRONLY | O_CREAT | O_APPEND, 0600);
    AUTO_FD int our_log = dup(STDERR_FILENO);
    struct disk_spec spec = {program,
                             fixture->store,
                             parent,
                             new_tag(),
                             writer,
                             overlays,
                             .overlay_limit = UINT64_MAX,
                             .fuse_fd = fuse_fd,
                             .budget = &budget};
    allow(&budget.budget->overlays, GIB);
    allow(&budget.budget->store, GIB);
    assert_true(program >= 0 && dup2(log, STDERR_FILENO) >= 0);
    int result = disk_start(&spec, out, e);
    dup2(our_log, STDERR_FILENO);
    return result;
}

static int serve(struct disk_fixture *fixture, const struct content_source *parent,
                 enum writer writer, struct served *out, struct err *e)
{
    if (geteuid() != 0)
        skip(); /* mounting without a helper needs root */
    AUTO_FD int fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC), mount = mount_fuse(fuse);
    if (start(fixture, parent, writer, fuse, &out->disk, e) < 0)
        return err_code(e);
    fd_drop(&fuse);
    out->file = openat(mount, SERVED_FILE_NAME, O_RDWR | O_CLOEXEC);
    return out->file < 0 ? err_sys(e, "opening the disk") : 0;
}

static void stop(struct served *served)
{
    fd_drop(&served->file);
    disk_stop(served->disk);
}

static struct content_source serve_new(struct disk_fixture *fixture, enum writer writer,
                                       struct served *out)
{
    memset(expected, 0, sizeof expected);
    fill_randomly(fixture, expected, IMAGE_BYTES);
    struct content_source image = import_image(fixture, DISK_BYTES, expected, IMAGE_BYTES);
    assert_succeeds(serve(fixture, &image, writer, out, &e));
    return image;
}

static void scribble(struct disk_fixture *fixture, const struct served *served, size_t offset,
                     size_t length)
{
    fill_randomly(fixture, expected + offset, length);
    assert_int_equal(io_write_at(served->file, expected + offset, length, offset), 0);
}

static void assert_file_as_expected(const struct served *served)
{
    assert_int_equal(io_read_at(served->file, found, DISK_BYTES, 0), 0);
    assert_true(memcmp(found, expected, DISK_BYTES) == 0);
}

static void assert_snapshot_as_expected(struct disk_fixture *fixture, struct disk *disk,
                                        struct content_source *source)
{
    struct disk_stored stored;
    disk_expect_cut(disk);
    assert_succeeds(disk_cut(disk, &e));
    assert_succeeds(disk_store(disk, DISK_BYTES, &stored, &e));
    source->root = stored.root;
    id_mint(source->name, ID_SNAPSHOT);
    assert_succeeds(disk_settle(disk, source->name, new_tag(), &e));
    memset(found, 0, sizeof found);
    assert_succeeds(read_content(fixture->store, source, found, &e));
    assert_true(memcmp(found, expected, DISK_BYTES) == 0);
}

/* A sanitizer's report, or any complaint of the server's, would be there. */
static void assert_log_is_empty(struct disk_fixture *fixture)
{
    assert_int_equal(scratch_shell(fixture->scratch, "! grep -v 'no Landlock' log >&2"), 0);
}

/* It is this test's only child. */
static pid_t server_pid(void)
{
    AUTO_BUF struct buf children = {0};
    assert_succeeds(file_read(AT_FDCWD, "/proc/thread-self/children", 64, &children, &e));
    pid_t pid = (pid_t)strtol(buf_text(&children), NULL, 10);
    assert_true(pid > 1);
    return pid;
}

static void a_served_disk_is_read_written_punched_and_snapshotted(void **state)
{
    struct served served;
    struct content_source source = serve_new(*state, WRITER_HOST_KERNEL, &served);
    scribble(*state, &served, 1000, 70001);
    scribble(*state, &served, 3 * MIB, 9 * MIB);
    assert_int_equal(
        fallocate(served.file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 500001, 3 * MIB), 0);
    memset(expected + 500001, 0, 3 * MIB);
    assert_file_as_expected(&served);

    assert_snapshot_as_expected(*state, served.disk, &source);
    assert_file_as_expected(&served);
    stop(&served);
    assert_log_is_empty(*state);
}

static void the_file_keeps_its_size(void **state)
{
    struct served served;
    struct stat status;
    serve_new(*state, WRITER_HOST_KERNEL, &served);
    assert_int_equal(pwrite(served.file, "ab", 2, DISK_BYTES - 1), -1);
    assert_int_equal(ftruncate(served.file, 0), -1);
    assert_int_equal(pread(served.file, found, 2, DISK_BYTES - 1), 1);
    assert_int_equal(fstat(served.file, &status), 0);
    assert_int_equal(status.st_size, DISK_BYTES);
    stop(&served);
}

static _Atomic uint64_t room_at_review;
static atomic_bool reviewing;

static void *review_often(void *unused)
{
    while (reviewing) {
        clock_sleep_ms(50);
        if (room_at_review)
            allow(&budget.budget->overlays, room_at_review);
        budget.budget->reviews++;
    }
    return NULL;
}

static void a_write_past_the_budget_waits_for_a_review_and_then_fails(void **state)
{
    struct served served;
    pthread_t reviewer;
    serve_new(*state, WRITER_HOST_KERNEL, &served);
    allow(&budget.budget->overlays, 0);
    room_at_review = 8192;
    reviewing = true;
    assert_int_equal(pthread_create(&reviewer, NULL, review_often, NULL), 0);
    scribble(*state, &served, 0, 8192);
    assert_int_equal(disk_read_counters(served.disk).refused_changes, 0);

    assert_int_equal(io_write_at(served.file, expected, 3 * 4096, 8192), -ENOSPC);
    scribble(*state, &served, 100, 5000);
    reviewing = false;
    pthread_join(reviewer, NULL);

    struct disk_counters claims = disk_read_counters(served.disk);
    assert_true(claims.refused_changes > 0 && claims.failed_changes == 0);
    assert_file_as_expected(&served);
    stop(&served);
}

static void flushed_writes_survive_a_killed_server(void **state)
{
    struct served served;
    struct content_source source = serve_new(*state, WRITER_HOST_KERNEL, &served);
    scribble(*state, &served, 512, 2 * MIB);
    assert_int_equal(fdatasync(served.file), 0);
    assert_true(disk_is_alive(served.disk));
    assert_int_equal(kill(server_pid(), SIGKILL), 0);
    while (disk_is_alive(served.disk))
        clock_sleep_ms(1);
    assert_fails_with(disk_cut(served.disk, &e), -EPIPE, "has gone");
    stop(&served);

    struct disk *recovered;
    assert_succeeds(start(*state, &source, WRITER_HOST_KERNEL, -1, &recovered, &e));
    assert_snapshot_as_expected(*state, recovered, &source);
    disk_stop(recovered);
    assert_int_equal(
        scratch_shell((*(struct disk_fixture **)state)->scratch, "! ls overlays | grep ^overlay"),
        0);
    assert_log_is_empty(*state);
}

static void a_cut_that_was_not_settled_survives_a_stop(void **state)
{
    struct served served;
    struct content_source source = serve_new(*state, WRITER_HOST_KERNEL, &served);
    scribble(*state, &served, 0, 3 * MIB);
    assert_succeeds(disk_cut(served.disk, &e));
    stop(&served);
    assert_succeeds(serve(*state, &source, WRITER_HOST_KERNEL, &served, &e));
    assert_file_as_expected(&served);
    stop(&served);
}

static void what_a_guest_kernel_wrote_is_not_served_to_the_host_kernel(void **state)
{
    struct served served;
    struct content_source source = serve_new(*state, WRITER_GUEST_KERNEL, &served);
    scribble(*state, &served, 0, 4096);
    assert_int_equal(fsync(served.file), 0);
    stop(&served);
    assert_fails_with(serve(*state, &source, WRITER_HOST_KERNEL, &served, &e), -EMEDIUMTYPE,
                      "vm runtime");

    struct disk *recovered;
    struct disk_stored stored;
    assert_fails_with(start(*state, &source, WRITER_HOST_KERNEL, -1, &recovered, &e), -EMEDIUMTYPE,
                      "written by a guest");
    assert_succeeds(start(*state, &source, WRITER_GUEST_KERNEL, -1, &recovered, &e));
    assert_succeeds(disk_cut(recovered, &e));
    assert_succeeds(disk_store(recovered, DISK_BYTES, &stored, &e));
    assert_int_equal(stored.writer, WRITER_GUEST_KERNEL);
    disk_stop(recovered);
}

static void a_damaged_block_is_an_io_error_and_the_log_names_it(void **state)
{
    struct disk_fixture *fixture = *state;
    struct served served;
    struct content_source source = serve_new(fixture, WRITER_HOST_KERNEL, &served);
    assert_int_equal(scratch_shell(fixture->scratch,
                                   "head -c 600000 /dev/zero | dd of=$(echo "
                                   "store/images/*/packs/*) conv=notrunc status=none"),
                     0);
    assert_int_equal(io_read_at(served.file, found, IMAGE_BYTES, 0), -EIO);
    stop(&served);
    char script[256];
    TEXT_FORMAT(script,
                "grep -q \"reading %s: object $(cd store; echo images/*/packs/*) is damaged\" log",
                source.name);
    assert_int_equal(scratch_shell(fixture->scratch, script), 0);
}

static void the_server_is_filtered_and_has_none_of_our_environment(void **state)
{
    struct disk_fixture *fixture = *state;
    struct served served;
    char script[256];
    assert_int_equal(setenv("AWS_SECRET_ACCESS_KEY", "canary", 1), 0);
    serve_new(fixture, WRITER_HOST_KERNEL, &served);
    TEXT_FORMAT(script,
                "cd /proc/%d && test -r environ && ! grep -q canary environ && ! grep -h ^Seccomp: "
                "task/*/status | grep -v 2",
                server_pid());
    assert_int_equal(scratch_shell(fixture->scratch, script), 0);
    stop(&served);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        disk_test(a_served_disk_is_read_written_punched_and_snapshotted),
        disk_test(the_file_keeps_its_size),
        disk_test(a_write_past_the_budget_waits_for_a_review_and_then_fails),
        disk_test(flushed_writes_survive_a_killed_server),
        disk_test(a_cut_that_was_not_settled_survives_a_stop),
        disk_test(what_a_guest_kernel_wrote_is_not_served_to_the_host_kernel),
        disk_test(a_damaged_block_is_an_io_error_and_the_log_names_it),
        disk_test(the_server_is_filtered_and_has_none_of_our_environment),
    };
    return cmocka_run_group_tests(tests, open_budget, NULL);
}
