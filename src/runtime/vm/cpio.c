#include "runtime/vm/cpio.h"

#include <string.h>

static void align(struct buf *archive)
{
    buf_add(archive, "\0\0\0", -archive->length % 4);
}

void cpio_add(struct buf *archive, const char *name, mode_t mode, const struct buf *content)
{
    enum { MODE = 1, LINKS = 4, FILE_SIZE = 6, NAME_SIZE = 11, FIELD_COUNT = 13 };
    const size_t fields[FIELD_COUNT] = {[MODE] = mode,
                                        [LINKS] = 1,
                                        [FILE_SIZE] = content ? content->length : 0,
                                        [NAME_SIZE] = strlen(name) + 1};
    buf_add_text(archive, "070701");
    for (size_t i = 0; i < FIELD_COUNT; i++)
        buf_format(archive, "%08zx", fields[i]);
    buf_add(archive, name, fields[NAME_SIZE]);
    align(archive);
    if (content)
        buf_add(archive, content->bytes, content->length);
    align(archive);
}

void cpio_end(struct buf *archive)
{
    cpio_add(archive, "TRAILER!!!", 0, NULL);
}
