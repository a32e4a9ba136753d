#include "image/spool.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>

#include "base/io.h"
#include "base/sparse_stream.h"
#include "base/text.h"

const char *temporary_directory(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : "/var/tmp";
}

int temporary_file_open(struct err *e)
{
    char path[PATH_MAX];
    TEXT_FORMAT(path, "%s/firsthand-image-XXXXXX", temporary_directory());
    AUTO_FD int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0 || unlink(path) < 0)
        return err_sys(e, "making a temporary file in %s (TMPDIR chooses another place)",
                       temporary_directory());
    return fd_take(&fd);
}

int spool_reserve(struct spool *spool, uint64_t length, struct span *out, struct err *e)
{
    if (length > INT64_MAX - spool->end)
        return err_set(e, -EFBIG, "a file of %" PRIu64 " bytes is too large", length);
    if (length > 0 && ftruncate(spool->fd, (off_t)(spool->end + length)) < 0)
        return err_sys(e, "making room for %" PRIu64 " bytes in %s", length, temporary_directory());
    *out = (struct span){.fd = spool->fd, .offset = spool->end, .length = length};
    spool->end += length;
    return 0;
}

int spool_write(struct spool *spool, struct span span, uint64_t at, const void *bytes,
                size_t length, struct err *e)
{
    if (at > span.length || length > span.length - at)
        return err_set(e, -EINVAL, "it has data beyond its stated size");
    if (bytes_are_zero(bytes, length))
        return 0;
    if (length > spool->room)
        return err_set(e, -ENOSPC,
                       "the source holds far more than the disk can; raise --disk-size");
    spool->room -= length;
    if (io_write_at(spool->fd, bytes, length, span.offset + at) < 0)
        return err_sys(e, "writing a temporary file in %s", temporary_directory());
    return 0;
}

uint64_t span_skip_hole(struct span span, uint64_t at)
{
    off_t data = lseek(span.fd, (off_t)(span.offset + at), SEEK_DATA);
    if (data < 0)
        return errno == ENXIO ? span.length : at;
    return MIN((uint64_t)data - span.offset, span.length);
}
