#include "mcp/lines.h"

#include <string.h>

size_t line_reader_add(struct line_reader *reader, const char *bytes, size_t length)
{
    if (reader->is_whole) {
        buf_free(&reader->line);
        *reader = (struct line_reader){.limit = reader->limit};
    }
    const char *newline = memchr(bytes, '\n', length);
    size_t count = newline ? (size_t)(newline - bytes) : length;
    reader->too_long |= count > reader->limit - reader->line.length;
    if (reader->too_long)
        buf_truncate(&reader->line, 0);
    else
        buf_add(&reader->line, bytes, count);
    reader->is_whole = newline != NULL;
    return count + reader->is_whole;
}

void line_reader_free(struct line_reader *reader)
{
    buf_free(&reader->line);
}
