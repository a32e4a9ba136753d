#include "disk/server/fuse_file.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/text.h"
#include "disk/block_map.h"
#include "disk/served_file.h"
#include "disk/server/fuse_pool.h"

#define REQUESTS_IN_FLIGHT 64
#define ATTRIBUTES_VALID_SECONDS 1e9
#define FILE_INODE (FUSE_ROOT_ID + 1)

struct disk_file {
    struct volume *volume;
    struct flusher *flusher;
    struct stat status;
    struct retry_policy *policy;
    bool is_memory;
};

static struct disk_file *begin(fuse_req_t request)
{
    struct disk_file *file = fuse_req_userdata(request);
    flusher_note_use(file->flusher);
    return file;
}

static void reply_status(fuse_req_t request, int result)
{
    bool no_room = means_disk_is_full(result) || result == OVER_QUOTA || result == -EFBIG;
    fuse_reply_err(request, result == 0 ? 0 : no_room ? ENOSPC : EIO);
}

/* A failure is counted before the guest hears of it, so that no snapshot can miss it. */
static void reply_to_change(struct disk_file *file, fuse_req_t request, int result)
{
    if (result == OVER_QUOTA)
        file->policy->gauge->refused_changes++;
    else if (result < 0)
        file->policy->gauge->failed_changes++;
    reply_status(request, result);
}

/* As with any file, the part of a range that lies past the end does not count. */
static uint64_t clip(const struct disk_file *file, off_t offset, uint64_t length)
{
    return offset >= file->status.st_size ? 0
                                          : MIN(length, (uint64_t)(file->status.st_size - offset));
}

static void on_init(void *context, struct fuse_conn_info *connection)
{
    const struct disk_file *file = context;
    if (file->is_memory)
        connection->max_readahead = MIN(connection->max_readahead, BLOCK_BYTES);
    connection->max_write = FUSE_POOL_MAX_WRITE;
    connection->max_background = REQUESTS_IN_FLIGHT;
    connection->congestion_threshold = REQUESTS_IN_FLIGHT;
}

static void on_getattr(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    struct stat status = begin(request)->status;
    if (inode == FUSE_ROOT_ID)
        status = (struct stat){.st_ino = FUSE_ROOT_ID,
                               .st_mode = S_IFDIR | 0700,
                               .st_nlink = 2,
                               .st_uid = status.st_uid,
                               .st_gid = status.st_gid};
    fuse_reply_attr(request, &status, ATTRIBUTES_VALID_SECONDS);
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct fuse_entry_param entry = {.ino = FILE_INODE,
                                     .attr = begin(request)->status,
                                     .attr_timeout = ATTRIBUTES_VALID_SECONDS,
                                     .entry_timeout = ATTRIBUTES_VALID_SECONDS};
    if (text_equal(name, SERVED_FILE_NAME))
        fuse_reply_entry(request, &entry);
    else
        fuse_reply_err(request, ENOENT);
}

/* A loop device takes its discard granularity from here. */
static void on_statfs(fuse_req_t request, fuse_ino_t inode)
{
    fuse_reply_statfs(request, &(struct statvfs){.f_bsize = PAGE_BYTES, .f_frsize = PAGE_BYTES});
}

/*
 * A disk's guest has a page cache of its own, and a cut has to see every write that has returned.
 * Memory never changes, and the host's cache of it is what its VMs share.
 */
static void on_open(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    const struct disk_file *file = begin(request);
    info->direct_io = !file->is_memory;
    info->keep_cache = file->is_memory;
    if (file->is_memory && (info->flags & O_ACCMODE) != O_RDONLY)
        fuse_reply_err(request, EROFS);
    else
        fuse_reply_open(request, info);
}

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    struct disk_file *file = begin(request);
    size_t length = clip(file, offset, size);
    AUTO_FREE char *bytes = malloc(length + 1);
    struct retry retry = {.policy = file->policy};
    struct err e;
    int result = bytes ? 0 : -ENOMEM;
    if (bytes && length > 0) {
        do
            result = volume_read(file->volume, (uint64_t)offset, bytes, length, &e);
        while (retry_wanted(&retry, result, &e));
    }
    file->policy->gauge->failed_reads += result < 0;
    if (result < 0)
        reply_status(request, result);
    else
        fuse_reply_buf(request, bytes, length);
}

static void on_write(fuse_req_t request, fuse_ino_t inode, const char *bytes, size_t length,
                     off_t offset, struct fuse_file_info *info)
{
    struct disk_file *file = begin(request);
    struct retry retry = {.policy = file->policy};
    struct err e;
    int result;
    do
        result = volume_write(file->volume, (uint64_t)offset, bytes, length, &e);
    while (retry_wanted(&retry, result, &e));
    if (result < 0)
        reply_to_change(file, request, result);
    else
        fuse_reply_write(request, length);
    volume_write_back(file->volume);
}

static void on_fallocate(fuse_req_t request, fuse_ino_t inode, int mode, off_t offset, off_t size,
                         struct fuse_file_info *info)
{
    struct disk_file *file = begin(request);
    uint64_t length = clip(file, offset, (uint64_t)size);
    int kind = mode & ~FALLOC_FL_KEEP_SIZE, result = 0;
    struct retry retry = {.policy = file->policy};
    struct err e;
    if (kind != FALLOC_FL_PUNCH_HOLE && kind != FALLOC_FL_ZERO_RANGE) {
        fuse_reply_err(request, EOPNOTSUPP);
        return;
    }
    if (length > 0) {
        do
            result = volume_zero(file->volume, (uint64_t)offset, length, &e);
        while (retry_wanted(&retry, result, &e));
    }
    reply_to_change(file, request, result);
}

static void on_fsync(fuse_req_t request, fuse_ino_t inode, int data_only,
                     struct fuse_file_info *info)
{
    struct disk_file *file = begin(request);
    struct retry retry = {.policy = file->policy};
    struct err e;
    int result;
    do
        result = volume_flush(file->volume, &e);
    while (retry_wanted(&retry, result, &e));
    reply_to_change(file, request, result);
}

static const struct fuse_lowlevel_ops operations = {
    .init = on_init,
    .lookup = on_lookup,
    .getattr = on_getattr,
    .statfs = on_statfs,
    .open = on_open,
    .read = on_read,
    .write = on_write,
    .fallocate = on_fallocate,
    .fsync = on_fsync,
};

int fuse_file_serve(int fuse_fd, struct volume *volume, bool is_memory, struct flusher *flusher,
                    struct retry_policy *policy, struct err *e)
{
    static struct disk_file file;
    static struct fuse_session *session;
    static struct fuse_pool *pool;
    file.volume = volume;
    file.flusher = flusher;
    file.policy = policy;
    file.is_memory = is_memory;
    /* The mount decides who can reach the file: it is in no directory that anyone else can see. */
    file.status = (struct stat){.st_ino = FILE_INODE,
                                .st_mode = S_IFREG | 0600,
                                .st_nlink = 1,
                                .st_uid = getuid(),
                                .st_gid = getgid(),
                                .st_size = (off_t)volume_size(volume),
                                .st_blocks = (blkcnt_t)(volume_size(volume) / S_BLKSIZE),
                                .st_blksize = PAGE_BYTES};

    char path[32], name[] = "firsthand-disk";
    char *arguments[] = {name, NULL};
    AUTO(fuse_opt_free_args) struct fuse_args options = FUSE_ARGS_INIT(1, arguments);
    TEXT_FORMAT(path, "/dev/fd/%d", fuse_fd);
    session = fuse_session_new(&options, &operations, sizeof operations, &file);
    if (!session || fuse_session_mount(session, path) < 0)
        return err_set(e, -EIO, "libfuse did not take the connection");
    if (fuse_pool_start(session, &pool, e) < 0)
        return err_code(e);
    flusher_on_idle(flusher, fuse_pool_rest, pool);
    return 0;
}
