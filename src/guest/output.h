/*
 * output.h: a command's output as lines for its tenant, each with the contents of a JSON string.
 *
 * The lines are ASCII. A character that is split between two writes is kept whole, and each byte
 * that is part of no well-formed UTF-8 character becomes U+FFFD, so the text does not depend on
 * how the output was split into pieces.
 */
#pragma once

#include "base/buf.h"

struct output_format {
    const char *before_stdout, *before_stderr, *after; /* a line's text around the contents */
    bool as_base64;                                    /* the bytes unaltered, in place of text */
    bool has_lengths; /* each line comes after a zero byte and its length, as a big-endian u32 */
};

/* Each reader has its own. It starts as zeros, but for its format. */
struct output_encoder {
    struct output_format format;
    struct {
        uint8_t bytes[4];
        size_t length;
    } unfinished[2];
};

/* Appends at most one line. */
void output_encode(struct output_encoder *encoder, bool is_stderr, const void *bytes, size_t length,
                   struct buf *lines);
/* Appends what was held back, once the output has ended. */
void output_finish(struct output_encoder *encoder, struct buf *lines);
