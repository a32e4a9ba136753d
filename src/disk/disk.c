#include "disk/disk.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/log.h"
#include "base/message.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "disk/protocol.h"
#include "disk/shared_memory.h"
#include "snapshot/layout.h"

/* A start may wait a minute for an earlier server, then sync its overlays and read the store. */
#define START_TIMEOUT_MS (5 * MINUTE_MS)
/* A cut or a settle waits for the requests in progress, which may be waiting for the store. */
#define REQUEST_TIMEOUT_MS (2 * MINUTE_MS)
/* A server that is told to go may first have to sync overlays that were cut but never settled. */
#define EXIT_TIMEOUT_MS MINUTE_MS
#define STORE_TIMEOUT_MS (5 * MINUTE_MS)
/* The slowest store that is served, in bytes of overlay a second. */
#define SLOWEST_STORE (128 * KIB)
/* Discards change blocks and leave no bytes in an overlay, so the disk's size adds time too. */
#define SLOWEST_SCAN (32 * MIB)

#define STOPPED_TIMEOUT_MS (2 * SECOND_MS)
#define ABANDONED_TIMEOUT_MS (3 * SECOND_MS)
#define SUPERVISE_EVERY_MS 500
#define FULL_WAIT_MS MINUTE_MS

/* Each daemon that died while it waited has left one reply, and none has much time to do that. */
enum { MAX_STALE_REPLIES = 64 };

/* A store that is a directory has no shares to serve, so the last two may be missing. */
enum { LENT_BUDGET, LENT_CONTROL, LENT_GAUGE, LENT_PIDFD, LENT_PROJECT_SHARE, LENT_IMAGE_SHARE };

struct disk {
    struct process server;
    int control, gauge_fd, project_share, image_share;
    int budget_fd; /* borrowed */
    struct volume_gauge *gauge;
    enum writer writer;
    uint64_t size;
    char project[ID_SIZE], image[ID_SIZE];
    bool serves, is_inherited;
    uint32_t last_number;
    unsigned stale_allowed;
    _Atomic int64_t stopped_since, kill_at; /* on the steady clock; 0 for neither */
    atomic_bool killed;
};

#ifdef FIRSTHAND_TEST_HOOKS
static int64_t shortened(int64_t duration, const char *variable)
{
    const char *text = getenv(variable);
    uint64_t shorter;
    return text && text_to_u64(text, &shorter) ? MIN(duration, (int64_t)shorter) : duration;
}
#else
#define shortened(duration, variable) (duration)
#endif

static int make_gauge(struct disk *disk, uint64_t limit, struct err *e)
{
    int fd = disk->gauge_fd = shared_memory_make("gauge", sizeof *disk->gauge, e);
    if (fd < 0 || !(disk->gauge = shared_memory_map(fd, sizeof *disk->gauge, e)))
        return err_code(e);
    disk->gauge->limit = limit;
    return 0;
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
    /* A server that reads no requests must not be able to hold up their sender. */
    if (fcntl(disk->control, F_SETFL, O_NONBLOCK) < 0)
        return err_sys(e, "preparing a socket");
    if (make_gauge(disk, spec->overlay_limit, e) < 0 ||
        store_share(spec->store, project, true, &project_fd, &disk->project_share, e) < 0 ||
        store_share(spec->store, image, false, &image_fd, &disk->image_share, e) < 0)
        return err_code(e);

    const struct disk_caches *caches = &spec->caches;
    const int fds[DISK_FD_COUNT] = {
        [STDIN_FILENO] = -1,
        [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = STDERR_FILENO,
        [DISK_FD_CONTROL] = control,
        [DISK_FD_GAUGE] = disk->gauge_fd,
        [DISK_FD_OVERLAYS] = spec->overlay_dir_fd,
        [DISK_FD_PROJECT_PACKS] = project_fd,
        [DISK_FD_IMAGE_PACKS] = image_fd,
        [DISK_FD_FUSE] = spec->fuse_fd,
        [DISK_FD_BUDGET] = spec->budget->fd,
        [DISK_FD_IMAGE_CACHE] = caches->are_given ? caches->image_fd : -1,
        [DISK_FD_PROJECT_CACHE] = caches->are_given ? caches->project_fd : -1,
        [DISK_FD_MISSED] = caches->are_given ? caches->missed_fd : -1,
        [DISK_FD_FIRST_BLOCKS] = spec->prefetches ? spec->first_blocks_fd : -1,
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

static int64_t deadline_after(int64_t timeout)
{
    return clock_steady_ms() + shortened(timeout, "FIRSTHAND_TEST_DISK_TIMEOUT_MS");
}

/* Waits until `fd` can be read. False if the server has used up its time. */
static bool await(struct disk *disk, int fd, int64_t deadline)
{
    while (io_wait(fd, POLLIN, MIN(deadline, clock_steady_ms() + SUPERVISE_EVERY_MS)) < 0) {
        if (clock_steady_ms() >= deadline)
            return false;
        disk_supervise(disk);
    }
    return true;
}

/* Callers act on a failure's code, so the server may choose only among those that it needs. */
static int take_failure(const struct disk_reply *reply, struct err *e)
{
    static const int codes[] = {-EAGAIN, -EBADMSG, -EMEDIUMTYPE, -ENOSPC, OVER_QUOTA};
    char text[sizeof reply->text];
    int code = -EIO;
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        code = reply->code == codes[i] ? codes[i] : code;
    text_escape(text, sizeof text, reply->text, strnlen(reply->text, sizeof reply->text));
    return err_set(e, code, "%s", text);
}

/* Returns whether the reply is one that an earlier daemon did not live to read. */
static bool is_stale(struct disk *disk, const struct disk_reply *reply)
{
    bool stale = reply->number != disk->last_number && disk->stale_allowed > 0;
    disk->stale_allowed = stale ? disk->stale_allowed - 1 : 0;
    return stale;
}

static int exchange(struct disk *disk, const void *message, size_t length,
                    const struct message_fds *fds, int64_t timeout, struct disk_stored *out,
                    struct err *e)
{
    struct disk_reply reply;
    int64_t deadline = deadline_after(timeout);
    int sent = message_send(disk->control, message, length, fds, e);
    do {
        if (sent == -EAGAIN || (sent == 0 && !await(disk, disk->control, deadline))) {
            disk_kill(disk, "did not answer in time");
            return err_set(e, -ETIMEDOUT, "the disk server did not answer in time");
        }
        if (sent < 0 ||
            message_receive(disk->control, &reply, sizeof reply, NULL, e) != sizeof reply) {
            disk_kill(disk, NULL); /* in case it has only hung up, or sent something malformed */
            return err_set(e, -EPIPE, "the disk server has gone");
        }
    } while (is_stale(disk, &reply));
    if (reply.code != 0)
        return take_failure(&reply, e);
    if (out)
        *out = reply.stored;
    return 0;
}

static int64_t store_timeout(const struct disk *disk, uint64_t overlay_bytes)
{
    uint64_t seconds = MIN(overlay_bytes, disk->size) / SLOWEST_STORE + disk->size / SLOWEST_SCAN;
    return STORE_TIMEOUT_MS + (int64_t)seconds * SECOND_MS;
}

static int ask(struct disk *disk, struct disk_request request, const struct message_fds *fds,
               int64_t timeout, struct disk_stored *out, struct err *e)
{
    request.number = ++disk->last_number;
    /* An inherited server may first have to finish storing a snapshot for the last daemon. */
    if (disk->stale_allowed > 0)
        timeout += store_timeout(disk, GIB);
    return exchange(disk, &request, sizeof request, fds, timeout, out, e);
}

static struct disk *new_disk(const struct disk_loan *about, const struct shared_budget *budget)
{
    struct disk *disk = malloc(sizeof *disk);
    if (!disk)
        return NULL;
    *disk = (struct disk){.control = -1,
                          .gauge_fd = -1,
                          .project_share = -1,
                          .image_share = -1,
                          .budget_fd = budget->fd,
                          .writer = about->writer,
                          .size = about->size};
    TEXT_COPY(disk->project, about->project);
    TEXT_COPY(disk->image, about->image);
    return disk;
}

int disk_start(const struct disk_spec *spec, struct disk **out, struct err *e)
{
    struct disk_loan about = {.writer = spec->writer, .size = spec->parent->root.disk_size};
    TEXT_COPY(about.project, spec->parent->project.id);
    TEXT_COPY(about.image, spec->parent->image.id);
    AUTO(disk_stop_drop) struct disk *disk = new_disk(&about, spec->budget);
    if (!disk)
        return err_no_memory(e);
    disk->serves = spec->fuse_fd >= 0;
    if (spawn_server(disk, spec, e) < 0)
        return err_wrap(e, "starting a disk server");
    struct disk_setup setup = {DISK_VERSION,
                               *spec->parent,
                               spec->tag,
                               spec->writer,
                               .serve = disk->serves,
                               .store_ahead = !spec->no_store_ahead,
                               .is_memory = spec->is_memory,
                               .has_caches = spec->caches.are_given,
                               .prefetches = spec->prefetches,
                               .overdraft = spec->overdraft,
                               .full_wait_ms =
                                   shortened(FULL_WAIT_MS, "FIRSTHAND_TEST_FULL_WAIT_MS")};
    int result = exchange(disk, &setup, sizeof setup, NULL, START_TIMEOUT_MS, NULL, e);
    content_source_wipe(&setup.parent);
    if (result == -EMEDIUMTYPE && disk->serves && disk->writer == WRITER_HOST_KERNEL)
        return err_refuse(e, -EMEDIUMTYPE, REFUSED_BAD_REQUEST,
                          "this disk was written by a virtual machine's kernel, so only the vm "
                          "runtime can run it");
    if (result == 0)
        *out = TAKE(disk);
    else
        disk_abandon(disk);
    return result;
}

struct message_fds disk_lend(const struct disk *disk, struct disk_loan *out)
{
    *out = (struct disk_loan){.pid = disk->server.pid, .writer = disk->writer, .size = disk->size};
    TEXT_COPY(out->project, disk->project);
    TEXT_COPY(out->image, disk->image);
    return (struct message_fds){{[LENT_BUDGET] = disk->budget_fd,
                                 [LENT_CONTROL] = disk->control,
                                 [LENT_GAUGE] = disk->gauge_fd,
                                 [LENT_PIDFD] = disk->server.pidfd,
                                 [LENT_PROJECT_SHARE] = disk->project_share,
                                 [LENT_IMAGE_SHARE] = disk->image_share},
                                disk->project_share < 0 ? LENT_PROJECT_SHARE
                                                        : LENT_IMAGE_SHARE + 1};
}

static int serve_shares(struct disk *disk, struct message_fds *fds, struct store *store,
                        struct err *e)
{
    char project[STORE_KEY_SIZE], image[STORE_KEY_SIZE];
    disk->project_share = fd_take(&fds->fd[LENT_PROJECT_SHARE]);
    disk->image_share = fd_take(&fds->fd[LENT_IMAGE_SHARE]);
    if (store_serve(store, layout_packs_prefix(project, disk->project), true, disk->project_share,
                    e) < 0)
        return err_code(e);
    return store_serve(store, layout_packs_prefix(image, disk->image), false, disk->image_share, e);
}

int disk_take_over(const struct disk_loan *loan, struct message_fds *fds, struct store *store,
                   const struct shared_budget *budget, struct disk **out, struct err *e)
{
    if (fds->count != (store_is_remote(store) ? LENT_IMAGE_SHARE + 1 : LENT_PROJECT_SHARE))
        return err_set(e, -EINVAL, "its disk server uses another kind of store");
    struct disk *disk = *out = new_disk(loan, budget);
    if (!disk)
        return err_no_memory(e);
    disk->serves = disk->is_inherited = true;
    disk->stale_allowed = MAX_STALE_REPLIES;
    random_fill(&disk->last_number, sizeof disk->last_number);
    disk->server = (struct process){loan->pid, fd_take(&fds->fd[LENT_PIDFD])};
    disk->control = fd_take(&fds->fd[LENT_CONTROL]);
    disk->gauge_fd = fd_take(&fds->fd[LENT_GAUGE]);
    if (!(disk->gauge = shared_memory_map(disk->gauge_fd, sizeof *disk->gauge, e)))
        return err_code(e);
    return store_is_remote(store) ? serve_shares(disk, fds, store, e) : 0;
}

bool disk_has_tag(struct disk *disk, struct pack_tag tag)
{
    uint64_t shown = disk->gauge->tag;
    return memcmp(&shown, &tag, sizeof tag) == 0;
}

/* The process is reaped only with the handle, so that its pidfd stays valid for other threads. */
void disk_end(struct disk *disk)
{
    /* A supervisor may hold the socket too. */
    if (disk->control >= 0)
        shutdown(disk->control, SHUT_RDWR);
    fd_drop(&disk->control);
    if (disk->server.pid > 0 && !await(disk, disk->server.pidfd, deadline_after(EXIT_TIMEOUT_MS))) {
        disk_kill(disk, "did not exit in time");
        io_wait(disk->server.pidfd, POLLIN, clock_steady_ms() + EXIT_TIMEOUT_MS);
    }
}

void disk_stop(struct disk *disk)
{
    disk_end(disk);
    /* An inherited server is someone else's to reap, so its pid may be another's by now. */
    if (disk->is_inherited)
        fd_drop(&disk->server.pidfd);
    else
        process_end(&disk->server);
    fd_drop(&disk->gauge_fd);
    fd_drop(&disk->project_share);
    fd_drop(&disk->image_share);
    if (disk->gauge)
        munmap(disk->gauge, sizeof *disk->gauge);
    free(disk);
}

void disk_expect_cut(struct disk *disk)
{
    struct err ignored; /* the cut reports the failure */
    struct disk_request request = {.kind = DISK_EXPECT_CUT};
    message_send(disk->control, &request, sizeof request, NULL, &ignored);
}

int disk_cut(struct disk *disk, struct err *e)
{
    return ask(disk, (struct disk_request){.kind = DISK_CUT}, NULL, REQUEST_TIMEOUT_MS, NULL, e);
}

int disk_store(struct disk *disk, uint64_t overlay_bytes, struct disk_stored *out, struct err *e)
{
    struct disk_request request = {.kind = DISK_STORE};
    if (ask(disk, request, NULL, store_timeout(disk, overlay_bytes), out, e) < 0)
        return err_code(e);
    out->writer = disk->writer;
    return 0;
}

int disk_forget_packs(struct disk *disk, struct err *e)
{
    struct disk_request request = {.kind = DISK_FORGET_PACKS};
    return ask(disk, request, NULL, REQUEST_TIMEOUT_MS, NULL, e);
}

int disk_settle(struct disk *disk, const char *snapshot, struct pack_tag next_tag, struct err *e)
{
    struct disk_request request = {.kind = DISK_SETTLE, .next_tag = next_tag};
    TEXT_COPY(request.snapshot, snapshot);
    return ask(disk, request, NULL, REQUEST_TIMEOUT_MS, NULL, e);
}

static int ask_to_copy(struct disk *disk, struct disk_request request,
                       const struct memory_copy *copy, const struct message_fds *fds, struct err *e)
{
    request.address = copy->address;
    request.memory_bytes = copy->memory_bytes;
    int64_t seconds = (int64_t)(copy->memory_bytes / SLOWEST_SCAN);
    return ask(disk, request, fds, REQUEST_TIMEOUT_MS + seconds * SECOND_MS, NULL, e);
}

int disk_copy_written(struct disk *disk, const struct memory_copy *copy, struct err *e)
{
    bool is_dumped = copy->dump >= 0;
    const struct disk_request request = {.kind = is_dumped ? DISK_COPY_DUMPED : DISK_COPY_WRITTEN};
    const struct message_fds fds = {
        {is_dumped ? copy->dump : copy->page_map, copy->pages, copy->written}, 3};
    return ask_to_copy(disk, request, copy, &fds, e);
}

int disk_copy_rest(struct disk *disk, const struct memory_copy *copy, struct err *e)
{
    const struct disk_request request = {.kind = DISK_COPY_REST,
                                         .has_file = copy->file >= 0,
                                         .has_written_before = copy->written_before >= 0,
                                         .parent_is_empty = copy->parent_is_empty};
    struct message_fds fds = {{copy->state}, 1};
    if (request.has_file)
        fds.fd[fds.count++] = copy->file;
    if (request.has_written_before)
        fds.fd[fds.count++] = copy->written_before;
    return ask_to_copy(disk, request, copy, &fds, e);
}

pid_t disk_server_pid(struct disk *disk)
{
    return disk->server.pid;
}

bool disk_is_alive(struct disk *disk)
{
    return !disk->killed && io_wait(disk->server.pidfd, POLLIN, 0) == -ETIMEDOUT;
}

void disk_kill(struct disk *disk, const char *why)
{
    if (why && disk_is_alive(disk))
        log_warning("disk server %d is killed, because it %s", disk->server.pid, why);
    disk->killed = true;
    pidfd_send_signal(disk->server.pidfd, SIGKILL, NULL, 0);
}

void disk_abandon(struct disk *disk)
{
    int64_t unset = 0;
    atomic_compare_exchange_strong(&disk->kill_at, &unset,
                                   clock_steady_ms() + ABANDONED_TIMEOUT_MS);
}

/* A tracer's stops are reported to the tracer, so debugging a server does not count. */
static bool is_stopped(const struct disk *disk)
{
    siginfo_t state = {0};
    if (waitid(P_PIDFD, (id_t)disk->server.pidfd, &state, WSTOPPED | WNOHANG | WNOWAIT) == 0)
        return state.si_pid != 0;
    /* After a crash, the server is no child of ours. */
    struct err gone;
    char path[32];
    AUTO_BUF struct buf status = {0};
    TEXT_FORMAT(path, "/proc/%d/status", disk->server.pid);
    return disk->is_inherited && file_read(AT_FDCWD, path, 64 * KIB, &status, &gone) == 0 &&
           strstr(buf_text(&status), "\nState:\tT");
}

void disk_supervise(struct disk *disk)
{
    int64_t now = clock_steady_ms(), since = disk->stopped_since, kill_at = disk->kill_at;
    if (!is_stopped(disk))
        disk->stopped_since = 0;
    else if (!since)
        disk->stopped_since = now;
    else if (now - since >= STOPPED_TIMEOUT_MS)
        disk_kill(disk, "was stopped by a signal");
    if (kill_at && now >= kill_at)
        disk_kill(disk, "was holding up the removal of its disk");
}

struct disk_counters disk_read_counters(struct disk *disk)
{
    const struct volume_gauge *gauge = disk->gauge;
    return (struct disk_counters){gauge->failed_changes,    gauge->refused_changes,
                                  gauge->out_of_space != 0, gauge->open_bytes,
                                  gauge->open_packs_stamp,  gauge->failed_reads};
}
