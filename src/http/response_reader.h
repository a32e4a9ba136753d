/*
 * response_reader.h: reads an HTTP/1.1 response from a connection: its head, and then its body.
 *
 * Trust: the bytes may be anything. Nothing here blocks, and a call that returns -EAGAIN can be
 *        repeated.
 */
#pragma once

#include "http/head.h"

#define RESPONSE_READER_BYTES 16384

/* Zero-initialise it, and set `receive` and `state`. The owner frees `head`. */
struct response_reader {
    /* Returns a count, 0 at the end, -EAGAIN, or another negative errno. */
    ssize_t (*receive)(void *state, void *out, size_t size);
    void *state;

    char unread[RESPONSE_READER_BYTES + 1]; /* received but not yet passed on; ends in a NUL */
    size_t unread_length;
    struct http_head head;
    uint64_t length; /* of the body, or HTTP_UNKNOWN_LENGTH */
    bool has_head, is_chunked, ended;
    uint64_t left; /* of the body, or of this chunk */
};

/* Fills in `head` and `length`, unless that is done already. -EPROTO if the head is malformed. */
int response_read_head(struct response_reader *reader);
/* Returns a count, or 0 at the body's end. A truncated body is an error. */
ssize_t response_read_body(struct response_reader *reader, void *out, size_t size);
/* Reads the bytes that follow a 101, as they are. */
ssize_t response_read_raw(struct response_reader *reader, void *out, size_t size);
