/*
 * The successor's part in a reload: it takes up what the daemon held and the preparer made.
 *
 * It has never been root, so it opens no path that the settings name.
 */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/io.h"
#include "base/kept_files.h"
#include "base/log.h"
#include "base/units.h"
#include "daemon/handover.h"
#include "daemon/reload.h"

#define STATE_LIMIT (32 * MIB)

bool reload_is_successor(void)
{
    return getenv(HANDOVER_VARIABLE) != NULL;
}

static int read_descriptors(int fds[static HANDED_COUNT], struct err *e)
{
    char *rest = getenv(HANDOVER_VARIABLE);
    for (size_t i = 0; i < HANDED_COUNT; i++) {
        fds[i] = rest ? (int)strtol(rest, &rest, 10) : -1;
        if (!rest || *rest++ != ',' || (fds[i] >= 0 && fcntl(fds[i], F_SETFD, FD_CLOEXEC) < 0))
            return err_set(e, -EINVAL, HANDOVER_VARIABLE " is for the daemon alone to set");
    }
    unsetenv(HANDOVER_VARIABLE);
    return 0;
}

/* Libraries such as libcurl make descriptors that outlive an exec. */
static void close_all_but(const int fds[static HANDED_COUNT])
{
    for (unsigned from = STDERR_FILENO + 1, next = 0; next != ~0U; from = next + 1) {
        next = ~0U;
        for (size_t i = 0; i < HANDED_COUNT; i++) {
            if (fds[i] >= (int)from)
                next = MIN(next, (unsigned)fds[i]);
        }
        if (next > from)
            close_range(from, next - 1, 0);
    }
}

/* The exec has made this thread the parent of every thread's children. */
static void note_children(struct buf *children)
{
    struct err e;
    AUTO_BUF struct buf text = {0};
    if (file_read(AT_FDCWD, "/proc/thread-self/children", 16 * MIB, &text, &e) < 0)
        log_warning("processes from before the reload will stay as zombies: %s", e.text);
    char *rest = text.bytes;
    for (pid_t pid; rest && (pid = (pid_t)strtol(rest, &rest, 10)) > 0;)
        buf_add(children, &pid, sizeof pid);
}

void reload_reap_children(struct daemon *daemon)
{
    struct buf *children = &daemon->inherited_children;
    pid_t *pids = (pid_t *)children->bytes;
    size_t left = 0;
    for (size_t i = 0; i < children->length / sizeof *pids; i++) {
        if (waitpid(pids[i], NULL, WNOHANG) == 0)
            pids[left++] = pids[i];
    }
    buf_truncate(children, left * sizeof *pids);
}

static void take_descriptors(struct daemon *daemon, const int fds[static HANDED_COUNT])
{
    daemon->service.data_dir_fd = fds[HANDED_DATA_DIR];
    daemon->lock_fd = fds[HANDED_LOCK];
    daemon->store_dir_fd = fds[HANDED_STORE_DIR];
    daemon->systemd_fd = fds[HANDED_SYSTEMD];
    daemon->service.disk_program_fd = fds[HANDED_PREPARED + PREPARED_DISK_PROGRAM];
    daemon->service.fetch_program_fd = fds[HANDED_PREPARED + PREPARED_FETCH_PROGRAM];
    close(fds[HANDED_PREPARED + PREPARED_PROGRAM]);
}

static int read_state(int state_fd, struct runtime_handover *runtime, struct buf *files,
                      struct err *e)
{
    AUTO_FD int fd = state_fd;
    if (io_read(fd, runtime, sizeof *runtime) < 0)
        return err_sys(e, "reading what was prepared");
    return file_read_fd(fd, STATE_LIMIT, files, e);
}

static int follow_settings(struct daemon *daemon, const struct call *call,
                           const struct runtime_handover *runtime,
                           const int fds[static HANDED_COUNT], struct err *e)
{
    struct serve_options *options = &daemon->options;
    struct service *service = &daemon->service;
    AUTO(message_fds_close) struct message_fds runtime_fds = {.count = RUNTIME_HANDOVER_FDS};
    memcpy(runtime_fds.fd, &fds[HANDED_PREPARED + PREPARED_RUNTIME],
           RUNTIME_HANDOVER_FDS * sizeof *fds);
    if (serve_options_read(call, options, e) < 0 || daemon_plan_runtime(daemon, e) < 0 ||
        runtime_inherit(&options->runtime, runtime, &runtime_fds, &service->runtime, e) < 0)
        return err_code(e);
    service->config = options->service;
    if (listeners_plan(&options->call, runtime_traits(service->runtime), &service->config,
                       &daemon->listeners, e) < 0 ||
        listeners_adopt(daemon->listeners, &fds[HANDED_LISTENERS], e) < 0)
        return err_code(e);
    return daemon_open_store(daemon, e);
}

int reload_succeed(struct daemon *daemon, const struct call *call, struct err *e)
{
    int fds[HANDED_COUNT];
    struct runtime_handover runtime;
    AUTO_BUF struct buf files = {0};
    daemon->account = (struct account){geteuid(), getegid()};
    /* An exec opens our memory to the account's other processes again, so this comes first. */
    if (account_become(&daemon->account, e) < 0 || read_descriptors(fds, e) < 0)
        return err_code(e);
    prctl(PR_SET_NAME, "firsthand"); /* Some kernels name a process after the exec's descriptor. */
    close_all_but(fds);
    take_descriptors(daemon, fds);
    note_children(&daemon->inherited_children);
    if (read_state(fds[HANDED_PREPARED + PREPARED_STATE], &runtime, &files, e) < 0)
        return err_code(e);
    kept_files_replay(&files);
    int result = follow_settings(daemon, call, &runtime, fds, e);
    kept_files_finish();
    /* The preparer has passed these settings, so a failure here is no mistake in them. */
    e->reason = NOT_REFUSED;
    return result < 0 ? err_wrap(e, "the reload has failed") : 0;
}
