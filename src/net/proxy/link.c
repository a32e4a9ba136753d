#include "net/proxy/link.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

/* Pools keep idle connections, so this is as long as the longest session. */
#define JOINED_SILENCE_MS DAY_MS
#define KEEPALIVE_SECONDS 120
#define LINGER_MS MINUTE_MS
#define PUMPS_BETWEEN_LOOKS 32

static void reset_at_close(int fd, bool resets)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){resets, 0}, sizeof(struct linger));
}

int link_open(struct link *link, int fd, struct err *e)
{
    *link = (struct link){.fd = fd, .input = malloc(LINK_BUFFER_BYTES)};
    reset_at_close(fd, true);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* The probes find a peer that the firewall has cut off. */
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_SECONDS}, sizeof(int));
    return link->input ? 0 : err_no_memory(e);
}

void link_close(struct link *link)
{
    SSL_free(link->tls);
    free(link->input);
    buf_free(&link->early);
    buf_free(&link->output);
    fd_drop(&link->fd);
    *link = NO_LINK;
}

/* A short count means that the socket is empty, which saves the call that would say so. */
static ssize_t receive_raw(struct link *link, char *out, size_t size)
{
    if (link->early.length > 0) {
        size = MIN(size, link->early.length);
        memcpy(out, link->early.bytes, size);
        buf_consume(&link->early, size);
        return (ssize_t)size;
    }
    if (!link->may_receive)
        return -EAGAIN;
    ssize_t count = recv(link->fd, out, size, 0);
    link->may_receive = count == (ssize_t)size;
    return count < 0 ? -errno : count;
}

static void queue_raw(struct link *link, const void *bytes, size_t length)
{
    if (!link->cannot_send)
        buf_add(&link->output, bytes, length);
}

static int read_for_tls(BIO *bio, char *out, int size)
{
    ssize_t count = receive_raw(BIO_get_data(bio), out, (size_t)size);
    BIO_clear_retry_flags(bio);
    if (count == -EAGAIN)
        BIO_set_retry_read(bio);
    return count < 0 ? -1 : (int)count;
}

/* Records gather in the output, so a write never has to be repeated, and many share one send. */
static int write_for_tls(BIO *bio, const char *bytes, int length)
{
    queue_raw(BIO_get_data(bio), bytes, (size_t)length);
    return length;
}

static long control_for_tls(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *link_method;

static void make_method(void)
{
    if (!(link_method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "link")))
        return;
    BIO_meth_set_read(link_method, read_for_tls);
    BIO_meth_set_write(link_method, write_for_tls);
    BIO_meth_set_ctrl(link_method, control_for_tls);
}

static bool send_some(struct link *link)
{
    if (link_is_drained(link) && !link->output.failed)
        return false;
    ssize_t count = link->output.failed ? -1
                                        : send(link->fd, link->output.bytes + link->sent,
                                               link->output.length - link->sent, MSG_NOSIGNAL);
    if (count < 0 && !link->output.failed && errno == EAGAIN)
        return false;
    if (count < 0) {
        link->cannot_send = true;
        buf_free(&link->output);
        link->output = (struct buf){0};
    } else if ((link->sent += (size_t)count) == link->output.length) {
        buf_truncate(&link->output, link->sent = 0);
        if (link->is_finishing)
            shutdown(link->fd, SHUT_WR);
    }
    return true;
}

static ssize_t receive_plain(struct link *link, char *out, size_t size)
{
    if (!link->tls)
        return receive_raw(link, out, size);
    if (!link->may_receive && link->early.length == 0 && !SSL_has_pending(link->tls))
        return -EAGAIN;
    int count = SSL_read(link->tls, out, (int)size);
    if (count > 0)
        return count;
    int why = SSL_get_error(link->tls, count);
    if (why == SSL_ERROR_WANT_READ)
        return -EAGAIN;
    ERR_clear_error();
    return why == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

/* A peer that never reads could otherwise have TLS queue answers to its key updates for ever. */
static bool wants_input(const struct link *link)
{
    return link->fd >= 0 && !link->has_ended && link_unread(link) < LINK_BUFFER_BYTES &&
           link->output.length < 8 * LINK_BUFFER_BYTES;
}

static bool receive_some(struct link *link)
{
    bool changed = false;
    if (link->start > 0 && (link->start == link->end || link->end == LINK_BUFFER_BYTES)) {
        memmove(link->input, link_bytes(link), link_unread(link));
        link->end -= link->start;
        link->start = 0;
    }
    while (wants_input(link) && link->end < LINK_BUFFER_BYTES) {
        ssize_t count = receive_plain(link, link->input + link->end, LINK_BUFFER_BYTES - link->end);
        if (count == -EAGAIN)
            break;
        link->end += (size_t)MAX(count, 0);
        link->has_ended = count <= 0;
        link->was_cut = count < 0;
        changed = true;
    }
    return changed;
}

bool link_pump(struct link *link)
{
    bool has_sent = send_some(link);
    /* While the other direction is busy, nobody polls. */
    link->may_receive |= ++link->pumps % PUMPS_BETWEEN_LOOKS == 0;
    return receive_some(link) || has_sent;
}

static struct pollfd interest_of(const struct link *link)
{
    short events =
        (short)(link ? (wants_input(link) ? POLLIN : 0) | (link_is_drained(link) ? 0 : POLLOUT)
                     : 0);
    return (struct pollfd){.fd = events ? link->fd : -1, .events = events};
}

int link_wait(struct link *link, struct link *other, int64_t deadline)
{
    struct pollfd watched[] = {interest_of(link), interest_of(other)};
    int64_t left = deadline - clock_steady_ms();
    if (left <= 0 || TEMP_FAILURE_RETRY(poll(watched, COUNT_OF(watched), (int)left)) <= 0)
        return -ETIMEDOUT;
    link->may_receive |= (watched[0].revents & ~POLLOUT) != 0;
    if (other)
        other->may_receive |= (watched[1].revents & ~POLLOUT) != 0;
    return 0;
}

static int explain_handshake(const SSL *tls, struct err *e)
{
    long verified = SSL_get_verify_result(tls);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    ERR_clear_error();
    if (verified != X509_V_OK)
        return err_set(e, -EKEYREJECTED, "its certificate does not verify: %s",
                       X509_verify_cert_error_string(verified));
    return err_set(e, -EPROTO, "the TLS handshake failed: %s",
                   reason ? reason : "the connection was closed");
}

int link_start_tls(struct link *link, SSL *tls, int64_t deadline, struct err *e)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_method);
    link->tls = tls;
    BIO *bio = tls && link_method ? BIO_new(link_method) : NULL;
    if (!bio)
        return err_no_memory(e);
    BIO_set_data(bio, link);
    SSL_set_bio(tls, bio, bio);
    SSL_set_read_ahead(tls, 1);
    SSL_set_default_read_buffer_len(tls, LINK_BUFFER_BYTES);
    buf_add(&link->early, link_bytes(link), link_unread(link));
    link->start = link->end = 0;
    for (int result; (result = SSL_do_handshake(tls)) != 1;) {
        int failure =
            SSL_get_error(tls, result) == SSL_ERROR_WANT_READ ? 0 : explain_handshake(tls, e);
        send_some(link);
        if (failure)
            return failure;
        if (link_wait(link, NULL, deadline) < 0)
            return err_set(e, -ETIMEDOUT, "the TLS handshake timed out");
    }
    return 0;
}

void link_write(struct link *link, const void *bytes, size_t length)
{
    if (!link->tls) {
        queue_raw(link, bytes, length);
    } else if (length > 0 && SSL_write(link->tls, bytes, (int)length) <= 0) {
        ERR_clear_error();
        link->cannot_send = true;
    }
}

void link_finish(struct link *link, bool is_cut)
{
    if (link->is_finishing)
        return;
    link->is_finishing = true;
    reset_at_close(link->fd, false);
    if (link->tls && !is_cut && SSL_shutdown(link->tls) < 0)
        ERR_clear_error();
    if (link_is_drained(link))
        shutdown(link->fd, SHUT_WR);
}

void link_linger(struct link *link, bool is_cut)
{
    int64_t deadline = clock_steady_ms() + LINK_SILENCE_MS;
    link_finish(link, is_cut);
    while (!(link->has_ended && link_is_drained(link)) && clock_steady_ms() < deadline) {
        link_take(link, link_unread(link));
        if (link_is_drained(link))
            deadline = MIN(deadline, clock_steady_ms() + LINGER_MS);
        if (!link_pump(link))
            link_wait(link, NULL, deadline);
    }
}

static bool carry(struct link *from, struct link *to)
{
    size_t length = link_unread(from);
    if (!link_is_drained(to) || to->is_finishing || (length == 0 && !from->has_ended))
        return false;
    link_write(to, link_bytes(from), length);
    link_take(from, length);
    if (length == 0 && from->was_cut && !to->tls)
        to->is_finishing = true; /* The close passes the reset on. */
    else if (length == 0)
        link_finish(to, from->was_cut);
    return true;
}

static bool is_done(const struct link *from, const struct link *to)
{
    return to->is_finishing && link_is_drained(to) && (from->was_cut || from->is_finishing) &&
           link_is_drained(from);
}

void link_join(struct link *one, struct link *other)
{
    while (!is_done(one, other) && !is_done(other, one)) {
        /* What a peer sent before it stopped reading still goes on, and then nothing does. */
        one->was_cut |= one->has_ended && one->cannot_send;
        other->was_cut |= other->has_ended && other->cannot_send;
        bool changed = carry(one, other);
        changed |= carry(other, one);
        changed |= link_pump(one);
        changed |= link_pump(other);
        if (!changed && link_wait(one, other, clock_steady_ms() + JOINED_SILENCE_MS) < 0)
            return;
    }
}
