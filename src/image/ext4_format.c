#include "image/ext4_format.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "image/spool.h"

/*
 * All are listed, so that neither the host's mke2fs.conf nor a newer mke2fs can add one that a
 * guest's kernel lacks. The disk is never resized in place, and needs no spare superblocks.
 */
static const char features[] = "none,has_journal,ext_attr,dir_index,filetype,extent,64bit,flex_bg,"
                               "sparse_super,sparse_super2,large_file,huge_file,dir_nlink,"
                               "extra_isize,metadata_csum";

/*
 * Unless the inode tables count as zeroed, the kernel zeroes them after the first mount, and each
 * sandbox dirties hundreds of megabytes. Packed bitmaps share their snapshot blocks.
 */
static const char layout[] = "assume_storage_prezeroed=1,nodiscard,num_backup_sb=0,"
                             "packed_meta_blocks=1,root_owner=0:0";

/* An ordinary user's PATH lacks the sbin directories. */
static const char *find_mke2fs(void)
{
    static const char *const places[] = {"/usr/sbin/mke2fs", "/sbin/mke2fs"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (access(places[i], X_OK) == 0)
            return places[i];
    return "mke2fs";
}

/* The journal is small, since each of its blocks that was ever used stays in the snapshots. */
static uint64_t journal_size(uint64_t disk_size)
{
    return MAX(4 * MIB, MIN(disk_size / 64, 64 * MIB));
}

static int report_failure(int log_fd, int status, struct err *e)
{
    AUTO_BUF struct buf said = {0};
    char shown[400];
    if (lseek(log_fd, 0, SEEK_SET) < 0 || file_read_fd(log_fd, MIB, &said, e) < 0)
        buf_truncate(&said, 0);
    return err_set(e, -EIO, "mke2fs (1.47 or later is needed) exited with status %d: %s", status,
                   text_escape(shown, sizeof(shown), buf_text(&said), said.length));
}

int ext4_format(int fd, uint64_t size, struct err *e)
{
    AUTO_FD int log_fd = temporary_file_open(e);
    if (log_fd < 0)
        return err_code(e);
    if (ftruncate(fd, (off_t)size) < 0)
        return err_sys(e, "making a sparse disk in %s", temporary_directory());

    char journal[32];
    TEXT_FORMAT(journal, "-Jsize=%" PRIu64, journal_size(size) / MIB);
    const char *inode_ratio = size < GIB ? "-i4096" : "-i16384";
    const char *argv[] = {find_mke2fs(), "-qF", "-Tdefault",    "-b4096",          "-I256",
                          inode_ratio,   "-m0", "-eremount-ro", journal,           "-O",
                          features,      "-E",  layout,         "/proc/self/fd/3", NULL};
    const char *env[] = {"MKE2FS_CONFIG=/dev/null", NULL};
    int fds[] = {-1, log_fd, log_fd, fd};
    struct process_spec spec = {.argv = argv, .env = env, .fds = fds, .fd_count = COUNT_OF(fds)};
    AUTO(process_end) struct process mke2fs = {0};
    if (process_start(&spec, &mke2fs, e) < 0)
        return err_wrap(e, "the package e2fsprogs is needed");
    int status = process_wait(&mke2fs, PROCESS_NO_DEADLINE, e);
    return status <= 0 ? status : report_failure(log_fd, status, e);
}
