#include "guest/command_numbers.h"

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "guest/channel.h"

uint32_t command_number(const struct command_view *view)
{
    return command_stream(view)->id;
}

static bool find_id(struct guest *guest, uint32_t number, char out[static ID_SIZE])
{
    LOCKED(&guest->lock);
    for (const struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->id == number && stream->log && stream->phase == PHASE_RUNNING)
            return text_copy(out, ID_SIZE, stream->command_id);
    }
    for (size_t i = 0; i < COUNT_OF(guest->ended); i++) {
        const struct ended_command *ended = &guest->ended[i];
        if (*ended->id && ended->stream == number &&
            clock_steady_ms() - ended->at <= ENDED_COMMAND_KEPT_MS)
            return text_copy(out, ID_SIZE, ended->id);
    }
    return false;
}

int command_view_open_numbered(struct guest *guest, uint32_t number, struct command_view **out,
                               struct err *e)
{
    char id[ID_SIZE];
    if (!find_id(guest, number, id))
        return err_not_found(e, "the sandbox runs no such process");
    return command_view_open(guest, id, out, e);
}

static int lowest_first(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;
    return (first > second) - (first < second);
}

/* A command that the host has killed is left out at once, however slow the guest is to agree. */
size_t commands_running(struct guest *guest, uint32_t out[static WIRE_MAX_STREAMS])
{
    size_t count = 0;
    LOCKED(&guest->lock);
    for (const struct stream *stream = guest->streams; stream; stream = stream->next) {
        if (stream->log && stream->phase == PHASE_RUNNING && !stream->killed)
            out[count++] = stream->id;
    }
    qsort(out, count, sizeof *out, lowest_first);
    return count;
}
