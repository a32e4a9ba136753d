/* Passes on what the readers found, and what they could not read. */
#include <string.h>

#include "audit/state/readers.h"

void state_give(struct state_reader *reader, const struct state_place *place, const void *bytes,
                size_t length)
{
    reader->visit(reader->context, place, &(struct state_part){bytes, length, 0, length, true});
}

void state_note_unopened(struct state_reader *reader, const char *place, const char *why)
{
    reader->unopened_count++;
    if (reader->unread_count++ >= STATE_MAX_UNREAD)
        return;
    if (!reader->unread)
        reader->unread = json_array();
    json_t *item = json_pack("{so so}", "place", json_string_lossy(place, strlen(place)), "why",
                             json_string_lossy(why, strcspn(why, "\n")));
    reader->failed |= json_array_append_new(reader->unread, item) < 0;
}
