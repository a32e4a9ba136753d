#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "store/relay.h"

/* A socket and the thread that serves it: a share, or one of its channels. */
struct relay_socket {
    LIST_ENTRY(relay_socket) siblings;
    struct store_relay *relay;
    int fd;
    struct relay_socket *share; /* NULL for a share, which alone uses the fields below */
    char prefix[STORE_KEY_SIZE];
    bool writable;
    size_t channels;
};

struct store_relay {
    struct store *store;
    struct cache *cache;

    pthread_mutex_t lock;
    pthread_cond_t link_ended;
    LIST_HEAD(, relay_socket) links;
    bool closing;
};

static int send_reply(int channel, int result, const struct store_object *object,
                      const struct err *e)
{
    struct relay_reply reply = {.code = MIN(result, 0)};
    if (result < 0) {
        /* The error's first clause is dropped, since the client's store.c adds the same one. */
        const char *clause_end = strstr(e->text, ": ");
        TEXT_COPY(reply.text, clause_end ? clause_end + 2 : e->text);
    } else if (object) {
        reply.size = object->size;
        TEXT_COPY(reply.version, object->version);
    }
    int sent = relay_send(channel, &reply, sizeof reply);
    return result < 0 ? result : sent;
}

/* read() drops any descriptor that the client attaches, without ever opening it here. */
static bool receive(int channel, struct relay_request *request)
{
    return io_read(channel, request, sizeof *request) == 0 &&
           memchr(request->key, '\0', sizeof request->key) &&
           memchr(request->version, '\0', sizeof request->version);
}

static int authorize(const struct relay_socket *share, const struct relay_request *request,
                     struct err *e)
{
    if (request->operation > RELAY_CREATE || request->length > RELAY_MAX_READ)
        return err_set(e, -EINVAL, "the request is malformed");
    if (!store_key_is_valid(request->key) || !text_after(request->key, share->prefix))
        return err_set(e, -EACCES, "that key lies outside %s", share->prefix);
    if (request->operation == RELAY_CREATE && !share->writable)
        return err_set(e, -EACCES, "%s is shared for reading only", share->prefix);
    return 0;
}

/*
 * Expired credentials, a lapsed certificate or a wrong policy are the operator's to mend, and say
 * nothing about the object. So a guest waits as in an outage, where an error would end its disk.
 */
static int refusal_as_outage(int result)
{
    return result == -EACCES || result == -EREMOTEIO || result == -EPROTO ? -EAGAIN : result;
}

static void serve_open(const struct relay_socket *channel, const char *key)
{
    AUTO(store_object_close_drop) struct store_object *object = NULL;
    struct err e;
    int result = store_object_open(channel->relay->store, key, &object, &e);
    send_reply(channel->fd, refusal_as_outage(result), object, &e);
}

/* A false version or size gains a client nothing: the store refuses the read, so none is cached. */
static void serve_object(const struct relay_socket *channel, const struct relay_request *request)
{
    struct store_relay *relay = channel->relay;
    struct store_object object = {.store = relay->store, .size = request->size};
    AUTO_FREE uint8_t *chunks = NULL;
    struct err e;
    TEXT_COPY(object.key, request->key);
    TEXT_COPY(object.version, request->version);
    if (request->operation == RELAY_DISTRUST) {
        cache_forget(relay->cache, &object);
        send_reply(channel->fd, 0, NULL, NULL);
        return;
    }
    int result = cache_read(relay->cache, &object, request->offset, request->length, &chunks, &e);
    if (send_reply(channel->fd, refusal_as_outage(result), NULL, &e) == 0)
        relay_send(channel->fd, chunks + request->offset % CACHE_CHUNK_BYTES, request->length);
}

struct relayed_draft {
    struct store_writer *writer;
    struct cache *cache;
    struct cache_draft cached;
};

/* After a failure the rest is still read, so that the client gets as far as the reply. */
static int extend_draft(int channel, struct relayed_draft *draft, uint64_t length, struct err *e)
{
    char bytes[CACHE_CHUNK_BYTES];
    int result = 0;
    for (size_t step; length > 0; length -= step) {
        step = MIN(length, sizeof bytes);
        if (io_read(channel, bytes, step) < 0)
            return err_sys(e, "receiving an object");
        if (result == 0 && (result = store_write(draft->writer, bytes, step, e)) == 0)
            cache_draft_add(draft->cache, &draft->cached, bytes, step);
    }
    return result;
}

static int commit_draft(struct relayed_draft *draft, struct err *e)
{
    if (store_commit(draft->writer, e) < 0)
        return err_code(e);
    cache_draft_commit(draft->cache, &draft->cached, draft->writer);
    return 0;
}

static void serve_writer(const struct relay_socket *channel, const char *key)
{
    struct relayed_draft draft = {.cache = channel->relay->cache};
    struct relay_request next;
    struct err e;
    cache_draft_start(&draft.cached);
    int result = store_create(channel->relay->store, key, &draft.writer, &e);
    while (send_reply(channel->fd, result, NULL, &e) == 0 && receive(channel->fd, &next)) {
        if (next.operation == RELAY_WRITE)
            result = extend_draft(channel->fd, &draft, next.length, &e);
        else if (next.operation == RELAY_COMMIT)
            result = commit_draft(&draft, &e);
        else
            result = err_set(&e, -EINVAL, "the request is malformed");
    }
    store_writer_close(draft.writer);
}

static void serve_channel(const struct relay_socket *channel)
{
    struct relay_request request;
    struct err e;
    if (!receive(channel->fd, &request))
        return;
    if (authorize(channel->share, &request, &e) < 0)
        send_reply(channel->fd, e.code, NULL, &e);
    else if (request.operation == RELAY_OPEN)
        serve_open(channel, request.key);
    else if (request.operation == RELAY_CREATE)
        serve_writer(channel, request.key);
    else
        serve_object(channel, &request);
}

static void await_channels(struct relay_socket *share, size_t at_most)
{
    struct store_relay *relay = share->relay;
    LOCKED(&relay->lock);
    while (share->channels > at_most)
        pthread_cond_wait(&relay->link_ended, &relay->lock);
}

static int start_link(const struct relay_socket *pattern, int socket, struct err *e);

static int open_channel(struct relay_socket *share, int *out_fd, struct err *e)
{
    const struct relay_socket pattern = {.relay = share->relay, .share = share};
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "sharing the store");
    AUTO_FD int theirs = ends[1];
    if (start_link(&pattern, ends[0], e) < 0)
        return err_code(e);
    *out_fd = fd_take(&theirs);
    return 0;
}

/* A request stays in the socket until it has its reply, for the next daemon if this one dies. */
static void serve_share(struct relay_socket *share)
{
    struct err e;
    for (char byte; TEMP_FAILURE_RETRY(recv(share->fd, &byte, 1, MSG_PEEK)) == 1;) {
        AUTO(message_fds_close) struct message_fds fds = {0};
        await_channels(share, RELAY_MAX_CHANNELS - 1);
        fds.count = open_channel(share, &fds.fd[0], &e) == 0;
        if (message_send(share->fd, &byte, 1, &fds, &e) < 0 || read(share->fd, &byte, 1) != 1)
            break;
    }
    await_channels(share, 0);
}

static void *serve_link(void *context)
{
    AUTO_FREE struct relay_socket *link = context;
    struct store_relay *relay = link->relay;
    if (link->share)
        serve_channel(link);
    else
        serve_share(link);

    LOCKED(&relay->lock);
    LIST_REMOVE(link, siblings);
    fd_drop(&link->fd);
    if (link->share)
        link->share->channels--;
    pthread_cond_broadcast(&relay->link_ended);
    return NULL;
}

static int start_thread(struct relay_socket *link)
{
    pthread_t thread;
    int result = pthread_create(&thread, NULL, serve_link, link);
    return result ? result : pthread_detach(thread);
}

/* Takes the socket. */
static int start_link(const struct relay_socket *pattern, int socket, struct err *e)
{
    struct store_relay *relay = pattern->relay;
    AUTO_FD int ours = socket;
    AUTO_FREE struct relay_socket *link = malloc(sizeof *link);
    if (!link || ours < 0)
        return err_sys(e, "sharing the store");
    *link = *pattern;
    link->fd = ours;

    LOCKED(&relay->lock);
    errno = relay->closing ? ECANCELED : start_thread(link);
    if (errno)
        return err_sys(e, "sharing the store");
    if (link->share)
        link->share->channels++;
    LIST_INSERT_HEAD(&relay->links, link, siblings);
    link = NULL;
    fd_take(&ours);
    return 0;
}

int relay_open(struct store *store, struct cache *cache, struct store_relay **out, struct err *e)
{
    *out = malloc(sizeof **out);
    if (!*out)
        return err_no_memory(e);
    **out = (struct store_relay){.store = store,
                                 .cache = cache,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .link_ended = PTHREAD_COND_INITIALIZER};
    return 0;
}

int relay_serve(struct store_relay *relay, const char *prefix, bool writable, int socket,
                struct err *e)
{
    struct relay_socket pattern = {.relay = relay, .writable = writable};
    TEXT_COPY(pattern.prefix, prefix);
    return start_link(&pattern, fcntl(socket, F_DUPFD_CLOEXEC, 0), e);
}

void relay_close(struct store_relay *relay)
{
    const struct relay_socket *link;
    pthread_mutex_lock(&relay->lock);
    relay->closing = true;
    LIST_FOREACH(link, &relay->links, siblings)
    shutdown(link->fd, SHUT_RDWR);
    while (!LIST_EMPTY(&relay->links))
        pthread_cond_wait(&relay->link_ended, &relay->lock);
    pthread_mutex_unlock(&relay->lock);
    free(relay);
}
