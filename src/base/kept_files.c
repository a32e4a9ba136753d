/* Each file is kept as its path and its text, each after a u32 length. */
#include "base/kept_files.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/reader.h"

static struct buf *kept;
static bool replays;

void kept_files_record(struct buf *files)
{
    kept = files;
    replays = false;
}

void kept_files_replay(struct buf *files)
{
    kept = files;
    replays = true;
}

void kept_files_finish(void)
{
    kept_files_record(NULL);
}

static bool find_kept(const char *wanted, struct buf *out)
{
    struct reader r = rd_over(buf_text(kept), kept->length);
    while (r.left > 0 && !r.failed) {
        size_t path_length = rd_u32(&r);
        const uint8_t *path = rd_bytes(&r, path_length);
        size_t length = rd_u32(&r);
        const uint8_t *bytes = rd_bytes(&r, length);
        if (path && bytes && path_length == strlen(wanted) &&
            memcmp(path, wanted, path_length) == 0) {
            buf_add(out, bytes, length);
            return true;
        }
    }
    return false;
}

static int keep(const char *path, const struct buf *text, struct err *e)
{
    buf_add_u32(kept, (uint32_t)strlen(path));
    buf_add_text(kept, path);
    buf_add_u32(kept, (uint32_t)text->length);
    buf_add(kept, buf_text(text), text->length);
    return buf_check(kept, e);
}

int kept_file_read(const char *path, size_t limit, kept_file_filter *filter, struct buf *out,
                   struct err *e)
{
    /* A recording reads each file once, so that what is replayed is what was checked. */
    if (kept && find_kept(path, out))
        return buf_check(out, e);
    if (replays)
        return err_set(e, -ENOENT, "%s was not read for this reload", path);
    if (file_read(AT_FDCWD, path, limit, out, e) < 0)
        return err_code(e);
    if (filter)
        filter(out);
    if (buf_check(out, e) < 0)
        return err_code(e);
    return kept ? keep(path, out, e) : 0;
}
