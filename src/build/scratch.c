#include "build/scratch.h"

#include <sys/param.h>

#include "base/io.h"
#include "catalog/images.h"
#include "project/quota.h"

int scratch_open(struct scratch *scratch, struct service *service,
                 const struct project_row *project, struct tenant *tenant, struct err *e)
{
    *scratch =
        (struct scratch){project, tenant, image_open_scratch(service, e), .hash = EVP_MD_CTX_new()};
    if (scratch->fd < 0)
        return err_code(e);
    return scratch->hash && EVP_DigestInit_ex(scratch->hash, EVP_sha256(), NULL) ? 0
                                                                                 : err_no_memory(e);
}

void scratch_close(struct scratch *scratch)
{
    if (!scratch->tenant)
        return;
    fd_drop(&scratch->fd);
    EVP_MD_CTX_free(scratch->hash);
    TAKE(scratch->tenant)->build_bytes -= (int64_t)scratch->end;
}

int scratch_write(void *state, const void *bytes, size_t length, struct err *e)
{
    struct scratch *scratch = state;
    uint64_t at = scratch->end;
    scratch->end += length;
    scratch->tenant->build_bytes += (int64_t)length;
    if (quota_check(scratch->project, QUOTA_BUILD_BYTES, scratch->tenant->build_bytes, e) < 0)
        return err_code(e);
    if (io_write_at(scratch->fd, bytes, length, at) < 0)
        return err_sys(e, "keeping a build's files");
    return EVP_DigestUpdate(scratch->hash, bytes, length) ? 0 : err_no_memory(e);
}

int scratch_end_file(struct scratch *scratch, struct scratch_file *out, struct err *e)
{
    out->offset = scratch->file_start;
    out->size = scratch->end - scratch->file_start;
    scratch->file_start = scratch->end;
    return EVP_DigestFinal_ex(scratch->hash, out->digest, NULL) &&
                   EVP_DigestInit_ex(scratch->hash, NULL, NULL)
               ? 0
               : err_no_memory(e);
}

int scratch_read(const struct scratch *scratch, const struct scratch_file *file, byte_sink *take,
                 void *state, struct err *e)
{
    char chunk[64 * KIB];
    for (uint64_t done = 0, length; done < file->size; done += length) {
        length = MIN(sizeof chunk, file->size - done);
        if (io_read_at(scratch->fd, chunk, length, file->offset + done) < 0)
            return err_sys(e, "reading a build's files");
        if (take(state, chunk, length, e) < 0)
            return err_code(e);
    }
    return 0;
}
