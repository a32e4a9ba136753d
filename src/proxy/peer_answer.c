#include "proxy/peer_answer.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "base/text.h"

static size_t take_unread(struct peer_answer *answer, void *out, size_t size)
{
    size_t count = MIN(size, answer->unread_length);
    if (out)
        memcpy(out, answer->unread, count);
    answer->unread_length -= count;
    memmove(answer->unread, answer->unread + count, answer->unread_length + 1);
    return count;
}

ssize_t peer_answer_read_raw(struct peer_answer *answer, void *out, size_t size)
{
    return answer->unread_length ? (ssize_t)take_unread(answer, out, size)
                                 : answer->receive(answer->state, out, size);
}

/* Receives until `end` follows the first `skip` unread bytes. Returns the length through it. */
static ssize_t buffer_through(struct peer_answer *answer, size_t skip, const char *end)
{
    for (;;) {
        size_t length = answer->unread_length;
        const char *found = length > skip ? strstr(answer->unread + skip, end) : NULL;
        if (found)
            return found + strlen(end) - answer->unread;
        if (length == PEER_HEAD_LIMIT)
            return -EPROTO;
        ssize_t count =
            answer->receive(answer->state, answer->unread + length, PEER_HEAD_LIMIT - length);
        if (count <= 0)
            return count == 0 ? -ECONNRESET : count;
        answer->unread_length += (size_t)count;
        answer->unread[answer->unread_length] = '\0';
    }
}

static bool parse_header(struct peer_answer *answer, char *line)
{
    struct peer_head *head = &answer->head;
    const char *name = strsep(&line, ":");
    if (!line || head->header_count == PEER_MAX_HEADERS)
        return false;
    const char *value = line + strspn(line, " ");
    head->headers[head->header_count].name = name;
    head->headers[head->header_count++].value = value;
    answer->chunked |= strcasecmp(name, "Transfer-Encoding") == 0;
    return strcasecmp(name, "Content-Length") != 0 || text_to_u64(value, &head->length);
}

static bool parse_head(struct peer_answer *answer)
{
    char *rest = NULL, *line = strtok_r(answer->head_text, "\r\n", &rest);
    const char *digits = line ? text_after(line, "HTTP/1.1 ") : NULL;
    unsigned long status = digits ? strtoul(digits, NULL, 10) : 0;
    answer->head.length = UINT64_MAX;
    while (digits && (line = strtok_r(NULL, "\r\n", &rest))) {
        if (!parse_header(answer, line))
            return false;
    }
    if (status != 101 && (status < 200 || status > 599))
        return false;
    /* With two framings, the length that we pass on could differ from that of the body. */
    if (answer->chunked && answer->head.length != UINT64_MAX)
        return false;
    answer->head.status = (unsigned)status;
    answer->left = answer->chunked ? 0 : answer->head.length;
    return true;
}

int peer_answer_read_head(struct peer_answer *answer)
{
    if (answer->head.status)
        return 0;
    ssize_t length = buffer_through(answer, 0, "\r\n\r\n");
    if (length < 0)
        return (int)length;
    take_unread(answer, answer->head_text, (size_t)length);
    return parse_head(answer) ? 0 : -EPROTO;
}

/* The line that gives a chunk's size, and before it the line end that closes the previous chunk. */
static ssize_t start_chunk(struct peer_answer *answer)
{
    ssize_t length = buffer_through(answer, 1, "\r\n");
    if (length < 0)
        return length;
    const char *digits = answer->unread + strspn(answer->unread, "\r\n");
    if (digits >= answer->unread + length || !isxdigit((unsigned char)*digits))
        return -EPROTO;
    answer->left = strtoull(digits, NULL, 16);
    answer->ended = answer->left == 0;
    take_unread(answer, NULL, (size_t)length);
    return 0;
}

ssize_t peer_answer_read_body(struct peer_answer *answer, void *out, size_t size)
{
    ssize_t count = answer->chunked && !answer->left && !answer->ended ? start_chunk(answer) : 0;
    if (count < 0 || answer->left == 0)
        return count;
    count = peer_answer_read_raw(answer, out, MIN(size, answer->left));
    if (count > 0)
        answer->left -= (uint64_t)count;
    return count == 0 ? -ECONNRESET : count;
}
