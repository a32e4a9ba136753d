/*
 * firsthand-proxy: acts on one sandbox's rules, and adds its secrets to its requests.
 *
 * The supervisor starts it when a connection is waiting. It runs inside the sandbox's gateway, as
 * an unprivileged user that can open no file and start no program.
 */
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>

#include "base/confine.h"
#include "base/file.h"
#include "base/log.h"
#include "base/message.h"
#include "net/authorities.h"
#include "net/helper.h"
#include "net/proxy/connection.h"
#include "net/proxy/settings.h"
#include "net/proxy/tls.h"
#include "net/proxy_protocol.h"

static const char allowed_calls[] =
    "accept4 brk clock_gettime clock_nanosleep close connect exit exit_group futex getpid "
    "getrandom "
    "getsockname getsockopt gettid gettimeofday lseek madvise mremap munmap poll ppoll read "
    "recvfrom recvmsg restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn "
    "sched_getaffinity sched_yield sendmsg sendto set_robust_list setsockopt shutdown sigaltstack "
    "time write writev";

/* ENOSYS makes the C library use clone, whose flags a filter can see, in place of clone3. */
static int confine(struct err *e)
{
    const uint32_t allow = SCMP_ACT_ALLOW;
    AUTO_CALL_FILTER struct call_filter filter = call_filter_new(SCMP_ACT_ERRNO(ENOSYS));
    call_filter_add(&filter, allow, allowed_calls);
    call_filter_add_if(&filter, allow, socket, SCMP_A0(SCMP_CMP_EQ, AF_INET, 0),
                       SCMP_A2(SCMP_CMP_EQ, 0, 0));
    call_filter_add_if(&filter, allow, mmap, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    call_filter_add_if(&filter, allow, mprotect, SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    call_filter_add_if(&filter, allow, clone,
                       SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
    return call_filter_load(&filter, e);
}

/* An earlier proxy may have read the same open file. */
static int read_whole(int fd, size_t limit, struct buf *out, struct err *e)
{
    return lseek(fd, 0, SEEK_SET) < 0 ? err_sys(e, "rewinding") : file_read_fd(fd, limit, out, e);
}

static int take_files(bool is_first, struct err *e)
{
    AUTO(message_fds_close) struct message_fds files = {0};
    AUTO_BUF struct buf settings = {0}, authorities = {0};
    char byte;
    if (message_receive(PROXY_SUPERVISOR_FD, &byte, 1, &files, e) < 0)
        return err_code(e);
    if (files.count != 2)
        return err_set(e, -EBADMSG, "the supervisor sent no settings");
    if (is_first && (read_whole(files.fd[1], AUTHORITIES_MAX_BYTES, &authorities, e) < 0 ||
                     tls_set_up(&authorities, e) < 0))
        return err_code(e);
    if (read_whole(files.fd[0], PROXY_MAX_SETTINGS, &settings, e) < 0 ||
        proxy_settings_replace(&settings, e) < 0)
        return err_code(e);
    connections_judge_again();
    return message_send(PROXY_SUPERVISOR_FD, &byte, 1, NULL, e);
}

static int start(struct event_log **log, struct err *e)
{
    struct proxy_setup setup;
    if (message_receive(PROXY_SUPERVISOR_FD, &setup, sizeof setup, NULL, e) != sizeof setup)
        return err_set(e, -EINVAL, "only firsthand-launcher starts this program");
    if (!helper_become(setup.uid, setup.gid) || prctl(PR_SET_DUMPABLE, 0) < 0)
        return err_sys(e, "giving up root");
    /* The libraries read their files now, while they still can. */
    tzset();
    json_object_seed(0);
    if (!OPENSSL_init_ssl(OPENSSL_INIT_LOAD_CONFIG | OPENSSL_INIT_LOAD_SSL_STRINGS, NULL))
        return err_set(e, -EIO, "OpenSSL cannot start");
    if (event_log_map(PROXY_LOG_FD, log, e) < 0 || confine(e) < 0)
        return err_code(e);
    return take_files(true, e);
}

static int run(struct err *e)
{
    struct event_log *log;
    if (start(&log, e) < 0)
        return err_code(e);
    for (;;) {
        struct pollfd watched[] = {{PROXY_SUPERVISOR_FD, POLLIN, 0},
                                   {PROXY_LISTENER_FD, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), -1);
        if (watched[0].revents && take_files(false, e) < 0)
            return err_code(e);
        int fd = watched[1].revents
                     ? accept4(PROXY_LISTENER_FD, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)
                     : -1;
        if (fd >= 0)
            connection_start(fd, &log->requests);
    }
}

int main(void)
{
    struct err e;
    (void)signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 2);
    if (run(&e) != -EPIPE)
        log_error("proxy: %s", e.text);
    _exit(EXIT_FAILURE);
}
