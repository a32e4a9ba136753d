/* lines.h: cuts a stream of bytes into lines, in bounded memory however long one is. */
#pragma once

#include "base/buf.h"

/* It starts as zeros, but for its limit. */
struct line_reader {
    size_t limit;
    struct buf line; /* without its newline; empty if it is too long */
    bool too_long;
    bool is_whole;
};

/*
 * Takes bytes up to the end of a line, and returns how many. If `is_whole` is then set, use the
 * line before the next call.
 */
size_t line_reader_add(struct line_reader *reader, const char *bytes, size_t length);
void line_reader_free(struct line_reader *reader);
