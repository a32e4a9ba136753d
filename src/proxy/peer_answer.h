/*
 * peer_answer.h: reads another host's HTTP/1.1 answer: its head, and then its body.
 *
 * Trust: the bytes come from the network, so they may be anything. Nothing here blocks, and a call
 *        that returns -EAGAIN can be repeated.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PEER_MAX_HEADERS 32
#define PEER_HEAD_LIMIT 16384

struct peer_head {
    unsigned status;
    uint64_t length; /* UINT64_MAX unless it was announced */
    size_t header_count;
    struct {
        const char *name, *value;
    } headers[PEER_MAX_HEADERS];
};

/* It starts as zeros, but for its first two members. */
struct peer_answer {
    /* Returns a count, 0 at the end, -EAGAIN, or another negative errno. */
    ssize_t (*receive)(void *state, void *out, size_t size);
    void *state;

    char unread[PEER_HEAD_LIMIT + 1]; /* received but not yet passed on; ends in a NUL */
    size_t unread_length;
    char head_text[PEER_HEAD_LIMIT + 1];
    struct peer_head head;
    bool chunked, ended;
    uint64_t left; /* of the body, or of this chunk */
};

/* Fills in `head`, unless that is done already. -EPROTO if it is malformed. */
int peer_answer_read_head(struct peer_answer *answer);
/* Returns a count, or 0 at the body's end. A body that is cut short is an error. */
ssize_t peer_answer_read_body(struct peer_answer *answer, void *out, size_t size);
/* After a 101: the bytes that follow the head, as they are. */
ssize_t peer_answer_read_raw(struct peer_answer *answer, void *out, size_t size);
