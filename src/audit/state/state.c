/* Chooses the reader for a place. */
#include <string.h>

#include "audit/state/readers.h"
#include "base/text.h"

void state_reader_free(struct state_reader *reader)
{
    json_decref(reader->unread);
}

void state_ignore(struct state_reader *reader, const char *path)
{
    if (path && reader->ignored_count < COUNT_OF(reader->ignored) &&
        stat(path, &reader->ignored[reader->ignored_count]) == 0)
        reader->ignored_count++;
}

void state_ignore_fd(struct state_reader *reader, int fd)
{
    if (reader->ignored_count < COUNT_OF(reader->ignored) &&
        fstat(fd, &reader->ignored[reader->ignored_count]) == 0)
        reader->ignored_count++;
}

int state_read(struct state_reader *reader, const char *place, struct err *e)
{
    if (text_after(place, "postgres://") || text_after(place, "postgresql://"))
        return state_read_postgres(reader, place, e);
    if (text_after(place, "redis://"))
        return state_read_redis(reader, place, e);
    if (strstr(place, "://"))
        return err_set(e, -EINVAL, "cannot scan a %.*s URL; export that state to files first",
                       (int)strcspn(place, ":"), place);
    return state_read_path(reader, place, e);
}
