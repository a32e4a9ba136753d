#include "disk/server/fuse_pool.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/scope.h"

#define MAX_WORKERS 16
#define BUFFER_BYTES (FUSE_POOL_MAX_WRITE + 64 * KIB)
#define POLL_FOR_US 80
/* A request that comes this soon after the last one's end is taken to have waited for it. */
#define IN_SERIES_WITHIN_US (2 * POLL_FOR_US)
/* Shorter series, such as those of a start, waste more time in polling than it saves them. */
#define POLL_AFTER_REQUESTS 8
/* This signal interrupts a worker's read of the connection. */
#define REST_SIGNAL SIGUSR1

struct worker {
    struct fuse_pool *pool;
    enum { WORKER_ABSENT, WORKER_WAITING, WORKER_BUSY } state;
    pthread_t thread;
    void *buffer;
};

struct fuse_pool {
    struct fuse_session *session;
    _Atomic int64_t last_end_us;
    _Atomic uint64_t series_length;
    _Atomic bool is_polled;
    pthread_mutex_t lock;
    struct worker workers[MAX_WORKERS];
};

static void *work(void *context);

/* Returns a worker in that state other than `self`, or NULL. */
static struct worker *find_other(struct fuse_pool *pool, const struct worker *self, unsigned state)
{
    for (struct worker *worker = pool->workers; worker < pool->workers + MAX_WORKERS; worker++)
        if (worker != self && worker->state == state)
            return worker;
    return NULL;
}

/* Returns 0 or a positive errno. */
static int add_worker(struct fuse_pool *pool)
{
    struct worker *worker = find_other(pool, NULL, WORKER_ABSENT);
    if (!worker)
        return EAGAIN;
    worker->pool = pool;
    worker->buffer =
        mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (worker->buffer == MAP_FAILED)
        return ENOMEM;
    int failure = pthread_create(&worker->thread, NULL, work, worker);
    if (failure) {
        munmap(worker->buffer, BUFFER_BYTES);
        return failure;
    }
    pthread_detach(worker->thread);
    worker->state = WORKER_WAITING;
    return 0;
}

/* A request may take long, so another worker is started for the next if none is waiting. */
static void set_busy(struct worker *worker, bool busy)
{
    LOCKED(&worker->pool->lock);
    worker->state = busy ? WORKER_BUSY : WORKER_WAITING;
    if (busy && !find_other(worker->pool, worker, WORKER_WAITING))
        add_worker(worker->pool);
}

/* Returns false if the worker has to stay. */
static bool leave(struct worker *worker, bool connected)
{
    LOCKED(&worker->pool->lock);
    if (connected && !find_other(worker->pool, worker, WORKER_WAITING)) {
        madvise(worker->buffer, BUFFER_BYTES, MADV_DONTNEED);
        return false;
    }
    munmap(worker->buffer, BUFFER_BYTES);
    worker->state = WORKER_ABSENT;
    return true;
}

/*
 * Most of a small read's time goes into waking cores that have halted. So while requests come in
 * series, one worker stays awake for the next. It gives way to any other work on its core.
 */
static void poll_briefly(struct fuse_pool *pool)
{
    if (atomic_exchange(&pool->is_polled, true))
        return;
    struct pollfd connection = {.fd = fuse_session_fd(pool->session), .events = POLLIN};
    int64_t deadline = clock_steady_us() + POLL_FOR_US;
    while (poll(&connection, 1, 0) == 0 && clock_steady_us() < deadline)
        sched_yield();
    pool->is_polled = false;
}

static void serve(struct worker *worker, size_t length)
{
    struct fuse_pool *pool = worker->pool;
    bool is_in_series = clock_steady_us() - pool->last_end_us < IN_SERIES_WITHIN_US;
    pool->series_length = is_in_series ? pool->series_length + 1 : 0;
    set_busy(worker, true);
    fuse_session_process_buf(pool->session,
                             &(struct fuse_buf){.mem = worker->buffer, .size = length});
    set_busy(worker, false);
    pool->last_end_us = clock_steady_us();
    if (pool->series_length >= POLL_AFTER_REQUESTS)
        poll_briefly(pool);
}

static void *work(void *context)
{
    struct worker *worker = context;
    struct fuse_session *session = worker->pool->session;
    for (;;) {
        ssize_t length = read(fuse_session_fd(session), worker->buffer, BUFFER_BYTES);
        if (length > 0) {
            serve(worker, (size_t)length);
        } else if (length == 0 || errno != ENOENT) { /* ENOENT: the request was withdrawn */
            bool interrupted = length < 0 && errno == EINTR;
            if (length < 0 && !interrupted && errno != ENODEV && errno != ECONNABORTED)
                log_error("reading a disk's requests: %s", strerrordesc_np(errno));
            if (leave(worker, interrupted))
                return NULL;
        }
    }
}

static void interrupt_only(int number)
{
}

int fuse_pool_start(struct fuse_session *session, struct fuse_pool **out, struct err *e)
{
    if (sigaction(REST_SIGNAL, &(struct sigaction){.sa_handler = interrupt_only}, NULL) < 0)
        return err_sys(e, "handling a signal");
    AUTO_FREE struct fuse_pool *pool = malloc(sizeof *pool);
    if (!pool)
        return err_no_memory(e);
    *pool = (struct fuse_pool){.session = session, .lock = PTHREAD_MUTEX_INITIALIZER};
    LOCKED(&pool->lock);
    if ((errno = add_worker(pool)) != 0)
        return err_sys(e, "starting a thread");
    *out = TAKE(pool);
    return 0;
}

void fuse_pool_rest(void *context)
{
    struct fuse_pool *pool = context;
    LOCKED(&pool->lock);
    for (struct worker *worker = pool->workers; worker < pool->workers + MAX_WORKERS; worker++)
        if (worker->state == WORKER_WAITING)
            pthread_kill(worker->thread, REST_SIGNAL);
}
