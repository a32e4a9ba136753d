/* Passes on what the readers found, and what they could not read. */
#include <string.h>
#include <sys/param.h>

#include "audit/state/formats.h"
#include "audit/state/readers.h"
#include "base/clock.h"
#include "base/text.h"

enum { CHUNK = 256 * 1024 };

int stream_fill(struct byte_stream *stream, void *out, size_t size, size_t *got, struct err *e)
{
    *got = MIN(size, stream->head_length);
    if (*got) {
        memcpy(out, stream->head, *got);
        stream->head += *got;
        stream->head_length -= *got;
    }
    while (*got < size && stream->more) {
        ssize_t count = stream->more(stream->context, (uint8_t *)out + *got, size - *got, e);
        if (count <= 0)
            return (int)count;
        *got += (size_t)count;
    }
    return 0;
}

static void give_part(struct state_reader *reader, const struct state_place *place,
                      const struct state_part *part)
{
    if (place->kind == STATE_CONTENTS && part->to > part->from &&
        holds_embedded_gzip(part->bytes, part->length, part->from, part->to))
        state_note_unread(reader, place->name, "it holds gzip amid other data");
    reader->visit(reader->context, place, part);
}

void state_give(struct state_reader *reader, const struct state_place *place, const void *bytes,
                size_t length)
{
    give_part(reader, place, &(struct state_part){bytes, length, 0, length, true});
}

int state_give_stream(struct state_reader *reader, const struct state_place *place,
                      struct byte_stream *stream, struct err *e)
{
    AUTO_FREE uint8_t *chunk = malloc(CHUNK);
    if (!chunk)
        return err_no_memory(e);
    for (size_t held = 0, from = 0, got;;) {
        int status = stream_fill(stream, chunk + held, CHUNK - held, &got, e);
        held += got;
        bool is_last = held < CHUNK;
        const struct state_part part = {chunk, held, from, is_last ? held : held - STATE_CONTEXT,
                                        is_last};
        give_part(reader, place, &part);
        if (is_last)
            return status;
        from = STATE_CONTEXT;
        held = 2 * from;
        memmove(chunk, chunk + CHUNK - held, held);
    }
}

void state_give_attributes(struct state_reader *reader, const struct state_place *of, mode_t mode,
                           time_t modified, off_t size)
{
    /* A time that the host's clock gave would differ in each run, so only a distant one counts. */
    bool is_distant = llabs((long long)modified / 60 - clock_wall_ms() / MINUTE_MS) > 24 * 60;
    char text[96];
    TEXT_FORMAT(text, "mode %o time %jd size %jd", mode, is_distant ? (intmax_t)modified : 0,
                (intmax_t)size);
    state_give(reader, &(struct state_place){of->name, of->source, STATE_ATTRIBUTES, false}, text,
               strlen(text));
}

static void note(struct state_reader *reader, const char *place, const char *why, bool is_unopened)
{
    if (!reader->unread)
        reader->unread = json_array();
    json_t *item = json_pack("{so so sb}", "place", json_string_lossy(place, strlen(place)), "why",
                             json_string_lossy(why, strcspn(why, "\n")), "unopened", is_unopened);
    /* Every row of a column may fail in the same way. */
    size_t listed = json_array_size(reader->unread);
    bool is_repeat = listed && json_equal(item, json_array_get(reader->unread, listed - 1));
    reader->unopened_count += !is_repeat && is_unopened;
    if (!is_repeat && reader->unread_count++ < STATE_MAX_UNREAD)
        reader->failed |= json_array_append(reader->unread, item) < 0;
    json_decref(item);
}

void state_note_unread(struct state_reader *reader, const char *place, const char *why)
{
    note(reader, place, why, false);
}

void state_note_unopened(struct state_reader *reader, const char *place, const char *why)
{
    note(reader, place, why, true);
}
