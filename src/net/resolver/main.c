/*
 * firsthand-resolver: one sandbox's DNS server.
 *
 * The supervisor starts it when a query is waiting, and it ends when none has come for a while. Its
 * listening sockets are in the sandbox's gateway; it runs in the host's network itself, as an
 * unprivileged user that can open no file and start no program.
 */
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/confine.h"
#include "base/io.h"
#include "base/log.h"
#include "base/message.h"
#include "net/helper.h"
#include "net/lookup.h"
#include "net/resolver/resolve.h"

#define WORKERS 16
#define IDLE_MS 30000
#define TCP_TIMEOUT_SECONDS 5
#define LONGEST_QUERY 4096

static const char allowed_calls[] =
    "accept4 brk clock_gettime clock_nanosleep close connect exit_group futex getpid getrandom "
    "gettimeofday madvise mmap mremap munmap poll ppoll read recvfrom recvmsg restart_syscall "
    "sched_yield sendmmsg sendmsg sendto setsockopt sigaltstack write writev";

/* The worker whose turn it is waits for the next query, while the others answer theirs. */
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_started;
static atomic_int busy_workers;
static struct event_log *shared_log;

struct pending_query {
    int connection; /* or -1 for a datagram */
    struct sockaddr_in sender;
    uint8_t query[LONGEST_QUERY];
    ssize_t length;
};

static bool take_query(struct pending_query *pending)
{
    struct pollfd sockets[] = {{LOOKUP_UDP_FD, POLLIN, 0}, {LOOKUP_TCP_FD, POLLIN, 0}};
    socklen_t size = sizeof pending->sender;
    LOCKED(&turn);
    if (poll(sockets, COUNT_OF(sockets), IDLE_MS) == 0 && busy_workers == 0)
        _exit(EXIT_SUCCESS);
    pending->connection =
        sockets[1].revents ? accept4(LOOKUP_TCP_FD, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (pending->connection < 0) {
        pending->length = recvfrom(LOOKUP_UDP_FD, pending->query, sizeof pending->query, 0,
                                   (struct sockaddr *)&pending->sender, &size);
        if (pending->length < 0)
            return false;
    }
    busy_workers++;
    return true;
}

static void serve_datagram(res_state upstream, const struct pending_query *pending)
{
    AUTO_BUF struct buf reply = {0};
    /* The firewall lets no packet of the guest's in with this address. */
    const struct asker asker = {pending->sender.sin_addr.s_addr == htonl(INADDR_LOOPBACK),
                                NS_PACKETSZ, &shared_log->lookups};
    resolve(upstream, &asker, pending->query, (size_t)pending->length, &reply);
    if (reply.length > 0 && !reply.failed)
        sendto(LOOKUP_UDP_FD, reply.bytes, reply.length, 0,
               (const struct sockaddr *)&pending->sender, sizeof pending->sender);
}

static void serve_connection(res_state upstream, struct pending_query *pending)
{
    const struct timeval timeout = {.tv_sec = TCP_TIMEOUT_SECONDS};
    const struct asker guest = {false, NS_MAXMSG, &shared_log->lookups};
    AUTO_FD int fd = pending->connection;
    uint16_t length;
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    while (io_read(fd, &length, sizeof length) == 0 && ntohs(length) <= sizeof pending->query &&
           io_read(fd, pending->query, ntohs(length)) == 0) {
        AUTO_BUF struct buf reply = {0};
        buf_add_u16(&reply, 0);
        resolve(upstream, &guest, pending->query, ntohs(length), &reply);
        if (reply.failed || reply.length == sizeof length)
            return;
        *(uint16_t *)reply.bytes = htons((uint16_t)(reply.length - sizeof length));
        if (io_write(fd, reply.bytes, reply.length) < 0)
            return;
    }
}

static void *work(void *upstream)
{
    pthread_barrier_wait(&all_started);
    for (struct pending_query pending;;) {
        if (!take_query(&pending))
            continue;
        if (pending.connection < 0)
            serve_datagram(upstream, &pending);
        else
            serve_connection(upstream, &pending);
        busy_workers--;
    }
    return NULL;
}

static int start_workers(const struct sockaddr_in *server, struct err *e)
{
    static struct __res_state upstreams[WORKERS];
    pthread_barrier_init(&all_started, NULL, WORKERS + 1);
    for (size_t i = 0; i < WORKERS; i++) {
        pthread_t thread;
        if (res_ninit(&upstreams[i]) < 0)
            return err_sys(e, "reading resolv.conf");
        if (server->sin_family) {
            upstreams[i].nsaddr_list[0] = *server;
            upstreams[i].nscount = 1;
        }
        errno = pthread_create(&thread, NULL, work, &upstreams[i]);
        if (errno)
            return err_sys(e, "starting a thread");
    }
    pthread_barrier_wait(&all_started);
    return 0;
}

static int confine(struct err *e)
{
    const uint32_t allow = SCMP_ACT_ALLOW;
    AUTO_CALL_FILTER struct call_filter filter = call_filter_new(SCMP_ACT_ERRNO(EPERM));
    call_filter_set(&filter, SCMP_FLTATR_CTL_TSYNC, 1);
    call_filter_add_if(&filter, allow, socket, SCMP_A0(SCMP_CMP_EQ, AF_INET, 0));
    call_filter_add_if(&filter, allow, socket, SCMP_A0(SCMP_CMP_EQ, AF_INET6, 0));
    call_filter_add_if(&filter, allow, ioctl, SCMP_A1(SCMP_CMP_EQ, FIONREAD, 0));
    call_filter_add(&filter, allow, allowed_calls);
    return call_filter_load(&filter, e);
}

static int start(struct err *e)
{
    struct lookup_setup setup;
    if (message_receive(LOOKUP_SUPERVISOR_FD, &setup, sizeof setup, NULL, e) != sizeof setup)
        return err_set(e, -EINVAL, "only firsthand-launcher starts this program");
    if (!helper_become(setup.uid, setup.gid) || prctl(PR_SET_DUMPABLE, 0) < 0)
        return err_sys(e, "giving up root");
    if (event_log_map(LOOKUP_LOG_FD, &shared_log, e) < 0)
        return err_code(e);
    /* No worker reads a query before the filter is on. */
    pthread_mutex_lock(&turn);
    if (start_workers(&setup.upstream, e) < 0 || confine(e) < 0)
        return err_code(e);
    pthread_mutex_unlock(&turn);
    return 0;
}

int main(void)
{
    struct err e;
    (void)signal(SIGPIPE, SIG_IGN);
    mallopt(M_ARENA_MAX, 1);
    if (start(&e) < 0)
        log_error("resolver: %s", e.text);
    else /* With no events asked for, only the supervisor's hanging up ends this. */
        TEMP_FAILURE_RETRY(poll(&(struct pollfd){.fd = LOOKUP_SUPERVISOR_FD}, 1, -1));
    _exit(EXIT_FAILURE);
}
