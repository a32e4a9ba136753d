#include "guest/log_dir.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/fields.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"

#define INDEX_NAME "index.1"
/*
 * When one sandbox has used up its project's budget, the others must stay usable. So each session
 * has a reserve beyond it, for its commands' facts and the beginning of their output.
 */
#define SESSION_RESERVE (16 * MIB)
/* The directory and its index. Their growth is a part of each log's LOG_INODE_COST. */
#define DIRECTORY_COST (2 * (LOG_BLOCK_SIZE + LOG_INODE_COST))

enum { INDEX_ENTRY_SIZE = 40, MAX_UNINDEXED = 4096 * INDEX_ENTRY_SIZE };

uint64_t log_cost(uint64_t size)
{
    return roundup(size, LOG_BLOCK_SIZE) + LOG_INODE_COST;
}

static int add_cost(void *total, int dir_fd, const char *name, struct err *e)
{
    struct stat status;
    if ((id_is_valid(name, ID_COMMAND) || text_equal(name, NETWORK_LOG_NAME)) &&
        fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        *(uint64_t *)total += log_cost((uint64_t)status.st_size);
    return 0;
}

uint64_t guest_measure_logs(int log_dir_fd)
{
    struct err ignored;
    uint64_t total = 0;
    if (log_dir_fd >= 0)
        dir_each(log_dir_fd, add_cost, &total, &ignored);
    return total ? total + DIRECTORY_COST : 0;
}

static bool take(_Atomic uint64_t *used, uint64_t limit, uint64_t wanted)
{
    uint64_t before = *used;
    do {
        if (before > limit || wanted > limit - before)
            return false;
    } while (!atomic_compare_exchange_weak(used, &before, before + wanted));
    return true;
}

bool log_dir_pay(struct log_dir *dir, uint64_t cost, bool may_use_reserve)
{
    if (!take(&dir->budget->used, dir->budget->limit, cost)) {
        if (!may_use_reserve || !take(&dir->reserve_used, SESSION_RESERVE, cost))
            return false;
        dir->budget->used += cost;
    }
    dir->cost += cost;
    return true;
}

/* The reserve is refilled too, or commands that fail to start would wear it away. */
void log_dir_refund(struct log_dir *dir, uint64_t cost)
{
    uint64_t used = dir->reserve_used;
    while (!atomic_compare_exchange_weak(&dir->reserve_used, &used, used - MIN(used, cost)))
        continue;
    dir->budget->used -= cost;
    dir->cost -= cost;
}

static int create_on_disk(int dir_fd, const char *id, const struct buf *bytes, struct err *e)
{
    AUTO_FD int fd = openat(dir_fd, id, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0 && io_write(fd, bytes->bytes, bytes->length) == 0)
        return fd_take(&fd);
    int result = err_sys(e, "creating the log of %s", id);
    if (fd >= 0)
        unlinkat(dir_fd, id, 0);
    return result;
}

int log_dir_add_file(struct log_dir *dir, const char *name, const struct buf *bytes, struct err *e)
{
    if (!log_dir_pay(dir, log_cost(bytes->length), true))
        return err_set(e, -EDQUOT, "the project's logs are at their quota");
    AUTO_FD int fd = create_on_disk(dir->fd, name, bytes, e);
    if (fd < 0)
        log_dir_refund(dir, log_cost(bytes->length));
    return fd < 0 ? fd : 0;
}

static struct memory_log *find_in_memory(struct log_dir *dir, const char *id)
{
    for (size_t i = 0; i < dir->in_memory_count; i++) {
        if (text_equal(dir->in_memory[i].id, id))
            return &dir->in_memory[i];
    }
    return NULL;
}

static struct memory_log *oldest_finished(struct log_dir *dir)
{
    for (size_t i = 0; i < dir->in_memory_count; i++) {
        if (flock(dir->in_memory[i].fd, LOCK_SH | LOCK_NB) == 0)
            return &dir->in_memory[i];
    }
    return NULL;
}

static void forget(struct log_dir *dir, struct memory_log *log)
{
    close(log->fd);
    size_t later = --dir->in_memory_count - (size_t)(log - dir->in_memory);
    memmove(log, log + 1, later * sizeof *log);
}

/* Discards a log that will never reach the disk, and refunds its cost. */
static void give_up(struct log_dir *dir, struct memory_log *log)
{
    struct stat status;
    if (fstat(log->fd, &status) == 0)
        log_dir_refund(dir, log_cost((uint64_t)status.st_size));
    forget(dir, log);
}

static int refuse_as_full(struct err *e)
{
    return err_refuse(e, -EDQUOT, REFUSED_NO_CAPACITY,
                      "the host's data directory is full; until it has room, a sandbox can run %d "
                      "commands at once, each with %d KiB of arguments",
                      MAX_LOGS_IN_MEMORY, MAX_LOG_IN_MEMORY / 2 >> 10);
}

static int create_in_memory(struct log_dir *dir, const char *id, const struct buf *start,
                            struct err *e)
{
    if (start->length > MAX_LOG_IN_MEMORY / 2)
        return refuse_as_full(e);
    LOCKED(&dir->lock);
    if (dir->in_memory_count == MAX_LOGS_IN_MEMORY) {
        struct memory_log *oldest = oldest_finished(dir);
        if (!oldest)
            return refuse_as_full(e);
        give_up(dir, oldest);
    }
    struct memory_log *log = &dir->in_memory[dir->in_memory_count];
    AUTO_FD int fd = memfd_create(id, MFD_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_EX) < 0 || io_write(fd, start->bytes, start->length) < 0 ||
        (log->fd = file_reopen(fd, O_RDONLY)) < 0)
        return err_sys(e, "keeping the log of %s in memory", id);
    TEXT_COPY(log->id, id);
    dir->in_memory_count++;
    return fd_take(&fd);
}

int log_dir_create(struct log_dir *dir, const char *id, const struct buf *start, bool *in_memory,
                   struct err *e)
{
    log_dir_catch_up(dir);
    int fd = create_on_disk(dir->fd, id, start, e);
    *in_memory = fd == -ENOSPC || fd == -EDQUOT;
    return *in_memory ? create_in_memory(dir, id, start, e) : fd;
}

void log_dir_remove(struct log_dir *dir, const char *id)
{
    LOCKED(&dir->lock);
    struct memory_log *log = find_in_memory(dir, id);
    if (log)
        forget(dir, log);
    else
        unlinkat(dir->fd, id, 0);
}

static void write_index(struct log_dir *dir)
{
    if (dir->unindexed.length == 0)
        return;
    AUTO_FD int fd = openat(dir->fd, INDEX_NAME, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || io_write_at(fd, dir->unindexed.bytes, dir->unindexed.length, dir->index_size) < 0)
        return;
    dir->index_size += dir->unindexed.length;
    buf_free(&dir->unindexed);
}

void log_dir_add_to_index(struct log_dir *dir, const char *id)
{
    char entry[INDEX_ENTRY_SIZE] = "";
    TEXT_COPY(entry, id);
    LOCKED(&dir->lock);
    if (dir->index_size + dir->unindexed.length == 0)
        log_dir_pay(dir, DIRECTORY_COST, true);
    if (dir->unindexed.length < MAX_UNINDEXED)
        buf_add(&dir->unindexed, entry, sizeof entry);
    write_index(dir);
}

static bool save(struct log_dir *dir, const struct memory_log *log)
{
    struct err e;
    AUTO_BUF struct buf bytes = {0};
    if (lseek(log->fd, 0, SEEK_SET) < 0 || file_read_fd(log->fd, MAX_LOG_IN_MEMORY, &bytes, &e) < 0)
        return false;
    AUTO_FD int fd = create_on_disk(dir->fd, log->id, &bytes, &e);
    return fd >= 0;
}

void log_dir_catch_up(struct log_dir *dir)
{
    LOCKED(&dir->lock);
    write_index(dir);
    for (struct memory_log *log; (log = oldest_finished(dir)) && save(dir, log);)
        forget(dir, log);
}

void log_dir_take_up(struct log_dir *dir)
{
    struct stat index = {0};
    fstatat(dir->fd, INDEX_NAME, &index, AT_SYMLINK_NOFOLLOW);
    dir->index_size = (uint64_t)(index.st_size - index.st_size % INDEX_ENTRY_SIZE);
    dir->cost = guest_measure_logs(dir->fd);
}

bool log_dir_index_ends_with(struct log_dir *dir, const char *id)
{
    char last[INDEX_ENTRY_SIZE + 1] = "";
    AUTO_FD int fd = openat(dir->fd, INDEX_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && dir->index_size > 0 &&
           io_read_at(fd, last, INDEX_ENTRY_SIZE, dir->index_size - INDEX_ENTRY_SIZE) == 0 &&
           text_equal(last, id);
}

void log_dir_close(struct log_dir *dir)
{
    while (dir->in_memory_count > 0)
        forget(dir, dir->in_memory);
    buf_free(&dir->unindexed);
    fd_drop(&dir->fd);
    fd_drop(&dir->oom_counter);
}

static int open_in_memory(struct log_dir *dir, const char *id)
{
    LOCKED(&dir->lock);
    const struct memory_log *log = find_in_memory(dir, id);
    return log ? file_reopen(log->fd, O_RDONLY) : -1;
}

int log_dir_open_log(struct log_dir *running, int dir_fd, const char *id, struct err *e)
{
    bool valid = id_is_valid(id, ID_COMMAND);
    int fd = running ? open_in_memory(running, id) : -1;
    if (fd < 0 && valid)
        fd = openat(dir_fd, id, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    return !valid || errno == ENOENT ? err_not_found(e, "this session has no such command")
                                     : err_sys(e, "opening the log of %s", id);
}

int log_dir_each_latest(int dir_fd, size_t most, log_visitor *visit, void *context, size_t *total,
                        struct err *e)
{
    struct stat status = {0};
    AUTO_FD int fd = openat(dir_fd, INDEX_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 ? errno != ENOENT : fstat(fd, &status) < 0)
        return err_sys(e, "opening the index of a session's logs");
    *total = (size_t)status.st_size / INDEX_ENTRY_SIZE;
    for (size_t i = *total - MIN(*total, most); i < *total; i++) {
        char id[INDEX_ENTRY_SIZE + 1] = "";
        if (io_read_at(fd, id, INDEX_ENTRY_SIZE, i * INDEX_ENTRY_SIZE) < 0)
            return err_sys(e, "reading the index of a session's logs");
        if (visit(context, dir_fd, id, e) < 0)
            return err_code(e);
    }
    return 0;
}
