#include "http/response_reader.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

static size_t take_unread(struct response_reader *reader, void *out, size_t size)
{
    size_t count = MIN(size, reader->unread_length);
    if (out)
        memcpy(out, reader->unread, count);
    reader->unread_length -= count;
    memmove(reader->unread, reader->unread + count, reader->unread_length + 1);
    return count;
}

ssize_t response_read_raw(struct response_reader *reader, void *out, size_t size)
{
    return reader->unread_length ? (ssize_t)take_unread(reader, out, size)
                                 : reader->receive(reader->state, out, size);
}

/* Receives until `end` follows the first `skip` unread bytes. Returns the length through it. */
static ssize_t buffer_through(struct response_reader *reader, size_t skip, const char *end)
{
    for (;;) {
        size_t length = reader->unread_length;
        const char *found = length > skip ? strstr(reader->unread + skip, end) : NULL;
        if (found)
            return found + strlen(end) - reader->unread;
        if (length == RESPONSE_READER_BYTES)
            return -EPROTO;
        ssize_t count =
            reader->receive(reader->state, reader->unread + length, RESPONSE_READER_BYTES - length);
        if (count <= 0)
            return count == 0 ? -ECONNRESET : count;
        reader->unread_length += (size_t)count;
        reader->unread[reader->unread_length] = '\0';
    }
}

int response_read_head(struct response_reader *reader)
{
    struct http_head *head = &reader->head;
    if (head->text.length) /* it has been parsed, well or not */
        return reader->has_head ? 0 : -EPROTO;
    ssize_t size = buffer_through(reader, 0, "\r\n\r\n");
    if (size < 0)
        return (int)size;
    reader->length = HTTP_UNKNOWN_LENGTH;
    if (http_parse_response(reader->unread, (size_t)size, head) != size ||
        !text_after(head->first_line, "HTTP/1.1 ") ||
        (head->status != 101 && (head->status < 200 || head->status > 599)) ||
        !http_head_framing(head, &reader->is_chunked, &reader->length))
        return -EPROTO;
    take_unread(reader, NULL, (size_t)size);
    reader->left = reader->is_chunked ? 0 : reader->length;
    reader->has_head = true;
    return 0;
}

/* Reads the line end that closes the previous chunk, and the line with the next one's size. */
static ssize_t start_chunk(struct response_reader *reader)
{
    ssize_t length = buffer_through(reader, 1, "\r\n");
    if (length < 0)
        return length;
    const char *digits = reader->unread + strspn(reader->unread, "\r\n");
    if (digits >= reader->unread + length || !isxdigit((unsigned char)*digits))
        return -EPROTO;
    reader->left = strtoull(digits, NULL, 16);
    reader->ended = reader->left == 0;
    take_unread(reader, NULL, (size_t)length);
    return 0;
}

ssize_t response_read_body(struct response_reader *reader, void *out, size_t size)
{
    ssize_t count = reader->is_chunked && !reader->left && !reader->ended ? start_chunk(reader) : 0;
    if (count < 0 || reader->left == 0)
        return count;
    count = response_read_raw(reader, out, MIN(size, reader->left));
    if (count > 0)
        reader->left -= (uint64_t)count;
    return count == 0 ? -ECONNRESET : count;
}
