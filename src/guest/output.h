/*
 * output.h: a command's bytes as the NDJSON lines that its tenant reads.
 *
 * The lines are ASCII. A character that is split between two writes is kept whole, and each byte
 * that is part of no well-formed UTF-8 character becomes U+FFFD, so the text does not depend on
 * how the output was cut into pieces.
 */
#pragma once

#include "base/buf.h"

/* Zero-initialise it; one for each reader. */
struct output_encoder {
    bool as_base64; /* the bytes unaltered, in place of text */
    struct {
        uint8_t bytes[4];
        size_t length;
    } unfinished[2];
};

/* Appends at most one line. */
void output_encode(struct output_encoder *encoder, bool is_stderr, const void *bytes, size_t length,
                   struct buf *lines);
/* At the end: appends what was held back. */
void output_finish(struct output_encoder *encoder, struct buf *lines);
