/*
 * link.h: one of the proxy's sockets, with or without TLS, and a bounded buffer each way.
 *
 * Only link_wait blocks, so one thread can carry both directions of two links.
 */
#pragma once

#include <openssl/ssl.h>

#include "base/buf.h"
#include "base/clock.h"

#define LINK_BUFFER_BYTES (64 << 10)
/* How long HTTP waits for a peer, such as a model that thinks before it answers. */
#define LINK_SILENCE_MS HOUR_MS

struct link {
    int fd;
    SSL *tls;
    char *input; /* what has arrived and is not yet taken lies from `start` to `end` */
    size_t start, end;
    struct buf early;  /* what had arrived when TLS began */
    struct buf output; /* as it goes on the wire */
    size_t sent;
    unsigned pumps;
    bool may_receive;
    bool has_ended, was_cut; /* the peer's side; cut if it did not close in good order */
    bool is_finishing, cannot_send;
};

#define NO_LINK ((struct link){.fd = -1})

/* Takes the socket, which must not block, even on failure. */
int link_open(struct link *link, int fd, struct err *e);
/* Unless the link was finished, this resets the connection, and so does the proxy's death. */
void link_close(struct link *link);

/* Takes `tls`, which may be NULL if memory ran out, and returns once its handshake is done. */
int link_start_tls(struct link *link, SSL *tls, int64_t deadline, struct err *e);

/* Sends and receives what it can without waiting. Returns whether anything changed. */
bool link_pump(struct link *link);
/* Waits until either link can be pumped, or fails with -ETIMEDOUT. `other` may be NULL. */
int link_wait(struct link *link, struct link *other, int64_t deadline);

static inline size_t link_unread(const struct link *link)
{
    return link->end - link->start;
}

static inline const char *link_bytes(const struct link *link)
{
    return link->input + link->start;
}

static inline void link_take(struct link *link, size_t length)
{
    link->start += length;
}

/* A writer waits until the link has sent everything. That is what bounds the output. */
static inline bool link_is_drained(const struct link *link)
{
    return link->output.length == 0;
}

void link_write(struct link *link, const void *bytes, size_t length);
/* Ends our side once the output is sent. If `is_cut`, TLS does not say that all has been sent. */
void link_finish(struct link *link, bool is_cut);
/* Finishes, and discards input until the peer closes, so that no reset destroys the output. */
void link_linger(struct link *link, bool is_cut);

/* Carries bytes both ways until both peers have ended, or one has failed. */
void link_join(struct link *one, struct link *other);
