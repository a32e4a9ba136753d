#include "disk/disk.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "disk/protocol.h"
#include "snapshot/layout.h"

/* A server that is told to go may first have to sync overlays that were cut but never settled. */
#define EXIT_PATIENCE_MS MINUTE_MS

struct disk {
    struct process server;
    int control;
    struct volume_gauge *gauge;
};

/* Sealed, so that the server cannot shrink it under the daemon's mapping. Returns a descriptor. */
static int make_gauge(struct disk *disk, uint64_t limit, struct err *e)
{
    AUTO_FD int fd = memfd_create("gauge", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, sizeof *disk->gauge) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return err_sys(e, "making a disk's gauge");
    void *memory = mmap(NULL, sizeof *disk->gauge, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return err_sys(e, "mapping a disk's gauge");
    disk->gauge = memory;
    disk->gauge->limit = limit;
    return fd_take(&fd);
}

/* The daemon's environment may hold the store's credentials, so little of it passes. */
static void choose_environment(const char **out, size_t size)
{
    static const char *const passed[] = {
        "LD_LIBRARY_PATH=",
#ifdef __SANITIZE_ADDRESS__
        "ASAN_OPTIONS=",    "UBSAN_OPTIONS=",  "LSAN_OPTIONS=",
#endif
#ifdef FIRSTHAND_TEST_HOOKS
        "LD_PRELOAD=",      "FIRSTHAND_TEST_",
#endif
    };
    size_t count = 0;
    for (char **variable = environ; *variable && count + 1 < size; variable++)
        for (size_t i = 0; i < COUNT_OF(passed); i++)
            if (text_after(*variable, passed[i]))
                out[count++] = *variable;
    out[count] = NULL;
}

static int spawn_server(struct disk *disk, const struct disk_spec *spec, struct err *e)
{
    char project[STORE_KEY_SIZE], image[STORE_KEY_SIZE];
    layout_packs_prefix(project, spec->parent->project.id);
    layout_packs_prefix(image, spec->parent->image.id);
    int ends[2];
    if (message_pair(ends, e) < 0)
        return err_code(e);
    disk->control = ends[0];
    AUTO_FD int control = ends[1], project_fd = -1, image_fd = -1;
    AUTO_FD int gauge_fd = make_gauge(disk, spec->overlay_limit, e);
    if (gauge_fd < 0 || store_share(spec->store, project, true, &project_fd, e) < 0 ||
        store_share(spec->store, image, false, &image_fd, e) < 0)
        return err_code(e);

    const int fds[DISK_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [DISK_FD_CONTROL] = control,
        [DISK_FD_GAUGE] = gauge_fd,
        [DISK_FD_OVERLAYS] = spec->overlay_dir_fd,
        [DISK_FD_PROJECT_PACKS] = project_fd,
        [DISK_FD_IMAGE_PACKS] = image_fd,
        [DISK_FD_FUSE] = spec->fuse_fd,
    };
    const char *environment[32];
    choose_environment(environment, COUNT_OF(environment));
    struct process_spec process = {.argv = (const char *[]){"firsthand-disk", NULL},
                                   .env = environment,
                                   .program_fd = spec->program_fd,
                                   .fds = fds,
                                   .fd_count = COUNT_OF(fds)};
    return process_start(&process, &disk->server, e);
}

static int ask(struct disk *disk, const void *message, size_t length, struct disk_stored *out,
               struct err *e)
{
    struct disk_report report;
    if (message_send(disk->control, message, length, NULL, e) < 0 ||
        message_receive(disk->control, &report, sizeof report, NULL, e) != sizeof report)
        return err_set(e, -EPIPE, "the disk server has gone");
    report.text[sizeof report.text - 1] = '\0';
    if (report.code == -EMEDIUMTYPE)
        return err_refuse(e, -EMEDIUMTYPE, "bad_request", "%s", report.text);
    if (report.code != 0)
        return err_set(e, report.code, "%s", report.text);
    if (out)
        *out = report.stored;
    return 0;
}

int disk_start(const struct disk_spec *spec, struct disk **out, struct err *e)
{
    AUTO(disk_stop_drop) struct disk *disk = malloc(sizeof *disk);
    if (!disk)
        return err_no_memory(e);
    *disk = (struct disk){.control = -1};
    if (spawn_server(disk, spec, e) < 0)
        return err_wrap(e, "starting a disk server");
    struct disk_setup setup = {*spec->parent, spec->tag, spec->writer, .serve = spec->fuse_fd >= 0,
                               .store_ahead = !spec->no_store_ahead};
    int result = ask(disk, &setup, sizeof setup, NULL, e);
    content_source_wipe(&setup.parent);
    if (result == 0)
        *out = TAKE(disk);
    return result;
}

void disk_stop(struct disk *disk)
{
    struct err ignored;
    fd_drop(&disk->control);
    if (disk->server.pid > 0)
        process_wait(&disk->server, clock_steady_ms() + EXIT_PATIENCE_MS, &ignored);
    process_end(&disk->server);
    if (disk->gauge)
        munmap(disk->gauge, sizeof *disk->gauge);
    free(disk);
}

void disk_expect_cut(struct disk *disk)
{
    struct err ignored; /* the cut will say so */
    struct disk_order order = {.kind = ORDER_EXPECT_CUT};
    message_send(disk->control, &order, sizeof order, NULL, &ignored);
}

int disk_cut(struct disk *disk, struct err *e)
{
    struct disk_order order = {.kind = ORDER_CUT};
    return ask(disk, &order, sizeof order, NULL, e);
}

int disk_store(struct disk *disk, struct disk_stored *out, struct err *e)
{
    struct disk_order order = {.kind = ORDER_STORE};
    return ask(disk, &order, sizeof order, out, e);
}

int disk_settle(struct disk *disk, const char *snapshot, struct pack_tag next_tag, struct err *e)
{
    struct disk_order order = {.kind = ORDER_SETTLE, .next_tag = next_tag};
    TEXT_COPY(order.snapshot, snapshot);
    return ask(disk, &order, sizeof order, NULL, e);
}

pid_t disk_server_pid(struct disk *disk)
{
    return disk->server.pid;
}

int disk_server_pidfd(struct disk *disk)
{
    return disk->server.pidfd;
}

bool disk_is_alive(struct disk *disk)
{
    return io_wait(disk->server.pidfd, POLLIN, 0) == -ETIMEDOUT;
}

uint64_t disk_failed_changes(struct disk *disk)
{
    return disk->gauge->failed_changes;
}

uint64_t disk_overlay_bytes(struct disk *disk)
{
    return disk->gauge->bytes;
}

void disk_set_overlay_limit(struct disk *disk, uint64_t bytes)
{
    disk->gauge->limit = bytes;
}
