/*
 * The preparer's part in a reload: it checks the settings, reads their files, and starts a
 * launcher.
 *
 * Trust: it may be root, and the daemon is not. So it acts only on its own arguments and files, and
 *        on what the kernel says of its peer. The daemon's message is compared, and nothing more.
 */
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/kept_files.h"
#include "command/data_dir.h"
#include "daemon/handover.h"
#include "daemon/reload.h"

enum { TERMS_TIMEOUT_MS = 10 * SECOND_MS, LIFETIME_S = 120 };

static int receive_terms(json_t **out, struct err *e)
{
    AUTO_FREE char *text = malloc(HANDOVER_TERMS_LIMIT);
    if (!text)
        return err_no_memory(e);
    if (io_wait(PREPARER_SOCKET_FD, POLLIN, clock_steady_ms() + TERMS_TIMEOUT_MS) < 0)
        return err_sys(e, "waiting for the daemon");
    size_t cost;
    ssize_t length = message_receive(PREPARER_SOCKET_FD, text, HANDOVER_TERMS_LIMIT, NULL, e);
    if (length < 0 || json_check_size(text, (size_t)length, &cost, e) < 0)
        return err_code(e);
    return json_parse(text, (size_t)length, out, e);
}

/* A missing directory is not made. It has no identity, and so fails the comparison. */
static int check_terms(struct daemon *daemon, const json_t *running, const char *runtime_name,
                       struct err *e)
{
    char path[PATH_MAX];
    daemon->service.data_dir_fd =
        open(data_dir_path(path, &daemon->options.call), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_JSON json_t *installed = handover_terms(daemon, runtime_name);
    if (!installed)
        return err_no_memory(e);
    return handover_check_terms(running, installed, e);
}

static int identify_daemon(struct daemon *daemon, const struct ucred *peer, struct err *e)
{
    if (account_choose(call_value(&daemon->options.call, "user"), daemon->service.data_dir_fd,
                       &daemon->account, e) < 0)
        return err_code(e);
    if (daemon->account.uid != peer->uid)
        return err_set(e, -EPERM, "a change of the daemon's account needs a restart");
    daemon->options.runtime.daemon = peer->pid;
    return 0;
}

/* The successor could not go on without the bucket, so its credentials are tried first. */
static int try_s3(struct daemon *daemon, struct err *e)
{
    if (!daemon_uses_s3(daemon))
        return 0;
    daemon->store_dir_fd = dir_open(daemon->service.data_dir_fd, "cache", e);
    return daemon->store_dir_fd < 0 ? err_code(e) : daemon_open_store(daemon, e);
}

static int write_state(const struct runtime_handover *runtime, const struct buf *files,
                       struct err *e)
{
    AUTO_FD int fd = memfd_create("reload", MFD_CLOEXEC);
    if (fd < 0 || io_write(fd, runtime, sizeof *runtime) < 0 ||
        io_write(fd, buf_text(files), files->length) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return err_sys(e, "keeping the settings for the new daemon");
    return fd_take(&fd);
}

static int gather_results(struct daemon *daemon, const struct buf *files, struct message_fds *out,
                          struct err *e)
{
    struct service *service = &daemon->service;
    struct runtime_handover runtime;
    struct message_fds runtime_fds = {0};
    runtime_hand_over(TAKE(service->runtime), &runtime, &runtime_fds);
    *out =
        (struct message_fds){.fd = {[PREPARED_PROGRAM] = -1,
                                    [PREPARED_DISK_PROGRAM] = fd_take(&service->disk_program_fd),
                                    [PREPARED_FETCH_PROGRAM] = fd_take(&service->fetch_program_fd),
                                    [PREPARED_STATE] = -1},
                             .count = PREPARED_COUNT};
    memcpy(&out->fd[PREPARED_RUNTIME], runtime_fds.fd, RUNTIME_HANDOVER_FDS * sizeof(int));
    if ((out->fd[PREPARED_PROGRAM] = open("/proc/self/exe", O_RDONLY | O_CLOEXEC)) < 0)
        return err_sys(e, "opening the installed program");
    out->fd[PREPARED_STATE] = write_state(&runtime, files, e);
    return out->fd[PREPARED_STATE] < 0 ? err_code(e) : 0;
}

static int prepare(const struct call *call, const struct ucred *peer, struct buf *files,
                   struct message_fds *out, struct err *e)
{
    AUTO(daemon_close) struct daemon daemon = NO_DAEMON;
    AUTO_JSON json_t *running = NULL;
    struct runtime_traits traits;
    if (receive_terms(&running, e) < 0 || daemon_plan(&daemon, call, &traits, e) < 0 ||
        check_terms(&daemon, running, traits.name, e) < 0 ||
        identify_daemon(&daemon, peer, e) < 0 || try_s3(&daemon, e) < 0 ||
        daemon_open_runtime(&daemon, e) < 0)
        return err_code(e);
    return gather_results(&daemon, files, out, e);
}

int reload_prepare(const struct call *call, struct err *e)
{
    struct ucred peer;
    if (getsockopt(PREPARER_SOCKET_FD, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) <
        0)
        return err_wrong_call(e, "only the daemon gives --" PREPARER_FLAG "; send it SIGHUP");
    /* The daemon may not be allowed to kill us, should we hang on a file. */
    alarm(LIFETIME_S);
    umask(077);

    AUTO_BUF struct buf files = {0};
    AUTO(message_fds_close) struct message_fds prepared = {0};
    struct err refusal;
    kept_files_record(&files);
    bool is_ready = prepare(call, &peer, &files, &prepared, &refusal) == 0;
    kept_files_finish();
    const char *reply = is_ready ? "ready" : refusal.text;
    return message_send(PREPARER_SOCKET_FD, reply, strlen(reply), is_ready ? &prepared : NULL, e);
}
