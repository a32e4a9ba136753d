#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "store/relay.h"

struct relayed_store {
    struct store base;
    int fd;
};

struct relayed_writer {
    struct store_writer base;
    int channel;
};

int relay_send(int socket, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t count = send(socket, (const char *)bytes + done, length - done, MSG_NOSIGNAL);
        if (count < 0 && errno != EINTR)
            return -errno;
        done += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

/* Channels are all alike, so it does not matter which thread receives which. */
static int open_channel(struct store *store, struct err *e)
{
    int share = ((struct relayed_store *)store)->fd;
    AUTO(message_fds_close) struct message_fds fds = {0};
    char byte = 0;
    if (message_send(share, &byte, 1, NULL, e) < 0 || message_receive(share, &byte, 1, &fds, e) < 0)
        return err_wrap(e, "reaching the daemon's store");
    if (fds.count != 1)
        return err_set(e, -EAGAIN, "the daemon is short of threads or descriptors");
    return fd_take(&fds.fd[0]);
}

/* To a reader this is an outage, since the next daemon serves the same share. */
static int lost_channel(struct err *e)
{
    return err_set(e, -EAGAIN, "the daemon's store has gone");
}

static int exchange(int channel, const struct relay_request *request, const void *bytes,
                    struct relay_reply *reply, struct err *e)
{
    if (relay_send(channel, request, sizeof *request) < 0 ||
        (bytes && relay_send(channel, bytes, request->length) < 0) ||
        io_read(channel, reply, sizeof *reply) < 0)
        return lost_channel(e);
    return reply->code < 0 ? err_set(e, (int)reply->code, "%s", reply->text) : 0;
}

/* Returns the channel, for whatever follows the reply. */
static int start(struct store *store, const struct relay_request *request,
                 struct relay_reply *reply, struct err *e)
{
    AUTO_FD int channel = open_channel(store, e);
    if (channel < 0 || exchange(channel, request, NULL, reply, e) < 0)
        return err_code(e);
    return fd_take(&channel);
}

static struct relay_request about_key(enum relay_operation operation, const char *key)
{
    struct relay_request request = {.operation = operation};
    TEXT_COPY(request.key, key);
    return request;
}

static struct relay_request about_object(enum relay_operation operation,
                                         const struct store_object *object)
{
    struct relay_request request = about_key(operation, object->key);
    request.size = object->size;
    TEXT_COPY(request.version, object->version);
    return request;
}

static int relayed_open(struct store *store, const char *key, struct store_object **out,
                        struct err *e)
{
    struct relay_request request = about_key(RELAY_OPEN, key);
    struct relay_reply reply = {0};
    AUTO_FD int channel = start(store, &request, &reply, e);
    return channel < 0 ? channel : store_object_by_version(reply.size, reply.version, out, e);
}

static int relayed_read(struct store_object *object, uint64_t offset, void *out, size_t length,
                        struct err *e)
{
    struct relay_request request = about_object(RELAY_READ, object);
    struct relay_reply reply;
    for (size_t done = 0; done < length; done += request.length) {
        request.offset = offset + done;
        request.length = MIN(length - done, RELAY_MAX_READ);
        AUTO_FD int channel = start(object->store, &request, &reply, e);
        if (channel < 0)
            return channel;
        if (io_read(channel, (char *)out + done, request.length) < 0)
            return lost_channel(e);
    }
    return 0;
}

static void relayed_distrust(struct store_object *object)
{
    struct relay_request request = about_object(RELAY_DISTRUST, object);
    struct relay_reply reply;
    struct err ignored;
    int channel = start(object->store, &request, &reply, &ignored);
    fd_drop(&channel);
}

static int relayed_create(struct store *store, const char *key, struct store_writer **out,
                          struct err *e)
{
    struct relay_request request = about_key(RELAY_CREATE, key);
    struct relay_reply reply;
    AUTO_FD int channel = start(store, &request, &reply, e);
    if (channel < 0)
        return channel;
    struct relayed_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return err_no_memory(e);
    writer->channel = fd_take(&channel);
    *out = &writer->base;
    return 0;
}

static int relayed_write(struct store_writer *writer, const void *bytes, size_t length,
                         struct err *e)
{
    struct relay_request request = {.operation = RELAY_WRITE, .length = length};
    struct relay_reply reply;
    return exchange(((struct relayed_writer *)writer)->channel, &request, bytes, &reply, e);
}

static int relayed_commit(struct store_writer *writer, struct err *e)
{
    struct relay_request request = {.operation = RELAY_COMMIT};
    struct relay_reply reply;
    return exchange(((struct relayed_writer *)writer)->channel, &request, NULL, &reply, e);
}

static void relayed_close_writer(struct store_writer *writer)
{
    fd_drop(&((struct relayed_writer *)writer)->channel);
    free(writer);
}

static void relayed_close(struct store *store)
{
    fd_drop(&((struct relayed_store *)store)->fd);
    free(store);
}

static const struct store_backend relayed_backend = {
    .remote = true,
    .close = relayed_close,
    .create = relayed_create,
    .write = relayed_write,
    .commit = relayed_commit,
    .close_writer = relayed_close_writer,
    .open = relayed_open,
    .read = relayed_read,
    .distrust = relayed_distrust,
};

static int relay_connect(int share_fd, struct store **out, struct err *e)
{
    AUTO_FD int fd = share_fd;
    struct relayed_store *store = malloc(sizeof *store);
    if (!store)
        return err_no_memory(e);
    *store = (struct relayed_store){.base.backend = &relayed_backend, .fd = fd_take(&fd)};
    *out = &store->base;
    return 0;
}

int store_adopt(int shared_fd, const char *prefix, struct store **out, struct err *e)
{
    AUTO_FD int fd = shared_fd;
    if (!store_prefix_is_valid(prefix))
        return err_set(e, -EINVAL, "a shared store's prefix is not valid");
    struct stat status;
    if (fstat(fd, &status) < 0)
        return err_sys(e, "examining a shared store");
    if ((S_ISSOCK(status.st_mode) ? relay_connect : store_open_directory)(fd_take(&fd), out, e) < 0)
        return err_code(e);
    TEXT_COPY((*out)->scope, prefix);
    return 0;
}
