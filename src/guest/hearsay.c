#include "base/text.h"
#include "guest/hearsay_bytes.h"

struct hearsay {
    struct buf bytes;
    size_t gone; /* from the front of `bytes` */
};

struct hearsay *hearsay_new(void)
{
    return calloc(1, sizeof(struct hearsay));
}

void hearsay_free(struct hearsay *said)
{
    if (said)
        buf_free(&said->bytes);
    free(said);
}

size_t hearsay_length(const struct hearsay *said)
{
    return said->bytes.length - said->gone;
}

void hearsay_forget(struct hearsay *said)
{
    buf_truncate(&said->bytes, 0);
    said->gone = 0;
}

const char *hearsay_bytes(const struct hearsay *said)
{
    return buf_text(&said->bytes) + said->gone;
}

static size_t at_most(const struct hearsay *said, size_t most)
{
    return hearsay_length(said) < most ? hearsay_length(said) : most;
}

static bool append(struct hearsay *said, const void *bytes, size_t length)
{
    if (said->gone >= hearsay_length(said)) {
        buf_consume(&said->bytes, said->gone);
        said->gone = 0;
    }
    buf_add(&said->bytes, bytes, length);
    return !said->bytes.failed;
}

bool hearsay_hear(struct hearsay *said, struct reader *from, size_t length)
{
    const uint8_t *bytes = rd_bytes(from, length);
    return !bytes || append(said, bytes, length);
}

bool hearsay_add_text(struct hearsay *said, const char *text)
{
    return append(said, text, strlen(text));
}

bool hearsay_add_buf(struct hearsay *said, const struct buf *bytes)
{
    return !bytes->failed && append(said, buf_text(bytes), bytes->length);
}

bool hearsay_add_json_line(struct hearsay *said, json_t *value)
{
    json_append(&said->bytes, value);
    json_decref(value);
    return hearsay_add_text(said, "\n");
}

bool hearsay_move(struct hearsay *to, struct hearsay *from, size_t most)
{
    size_t length = at_most(from, most);
    if (!append(to, hearsay_bytes(from), length))
        return false;
    from->gone += length;
    return true;
}

size_t hearsay_take(struct hearsay *said, void *out, size_t size)
{
    size_t length = at_most(said, size);
    memcpy(out, hearsay_bytes(said), length);
    said->gone += length;
    return length;
}

void hearsay_skip(struct hearsay *said, size_t size)
{
    said->gone += at_most(said, size);
}

int hearsay_to_refusal(const struct hearsay *said, int code, enum refusal reason, struct err *e)
{
    char text[sizeof e->text - 64];
    size_t length = hearsay_length(said);
    while (length > 0 && hearsay_bytes(said)[length - 1] == '\n')
        length--;
    return err_refuse(e, code, reason, "the sandbox reports: %s",
                      text_escape(text, sizeof text, hearsay_bytes(said), length));
}

const char *hearsay_for_log(const struct hearsay *said, char out[static HEARSAY_LOG_SIZE])
{
    return text_escape(out, HEARSAY_LOG_SIZE, hearsay_bytes(said), hearsay_length(said));
}
