/*
 * log_dir.h: a session's directory of command logs, and what it costs its project.
 *
 * It holds a file for each command, named by the command's id, and the file "index.1": the ids in
 * the order in which the commands started, each padded with NULs to 40 bytes. The index only makes
 * a list cheap. A directory without one is listed by opening every log. Once the session has
 * ended, "network.1" is its network log.
 *
 * A file costs whole blocks, and a fixed amount for its inode and its name. While the disk is full,
 * new logs are kept in memory, so that a tenant can still run the command that makes room.
 *
 * Threads: safe to share.
 */
#pragma once

#include "base/id.h"
#include "base/units.h"
#include "guest/guest.h"

#define LOG_BLOCK_SIZE (4 * KIB)
#define LOG_INODE_COST KIB
#define NETWORK_LOG_NAME "network.1"
enum { MAX_LOGS_IN_MEMORY = 32, MAX_LOG_IN_MEMORY = 128 << 10 };

struct log_dir {
    int fd;
    int oom_counter; /* its machine's, which each log reads as it begins and ends; or -1 */
    struct log_budget *budget;
    _Atomic uint64_t cost, reserve_used;
    _Atomic uint32_t sequence;

    pthread_mutex_t lock; /* guards the members below */
    uint64_t index_size;
    struct buf unindexed; /* entries for which the disk had no room yet */
    size_t in_memory_count;
    struct memory_log {
        char id[ID_SIZE];
        int fd;
    } in_memory[MAX_LOGS_IN_MEMORY]; /* oldest first */
};

/*
 * Takes up a directory that an earlier daemon was writing to, and whose cost the budget has
 * already.
 */
void log_dir_take_up(struct log_dir *dir);
void log_dir_close(struct log_dir *dir);

/* Returns what a log of `size` bytes costs. */
uint64_t log_cost(uint64_t size);
/* Charges all of `cost` or nothing. Past the project's budget, the session has a reserve. */
bool log_dir_pay(struct log_dir *dir, uint64_t cost, bool may_use_reserve);
void log_dir_refund(struct log_dir *dir, uint64_t cost);

/* Makes a log that holds `start`. Returns a descriptor for writing, which has the writer's lock. */
int log_dir_create(struct log_dir *dir, const char *id, const struct buf *start, bool *in_memory,
                   struct err *e);
/* Writes a whole file, if the budget or the reserve has room for it. */
int log_dir_add_file(struct log_dir *dir, const char *name, const struct buf *bytes, struct err *e);
void log_dir_remove(struct log_dir *dir, const char *id);
void log_dir_add_to_index(struct log_dir *dir, const char *id);
bool log_dir_index_ends_with(struct log_dir *dir, const char *id);
/* Writes out what a full disk has kept in memory, as far as there is room by now. */
void log_dir_catch_up(struct log_dir *dir);

/* Opens a log for reading. `running` is NULL once the session has ended. Refuses with -ENOENT. */
int log_dir_open_log(struct log_dir *running, int dir_fd, const char *id, struct err *e);

/*
 * Calls `visit` for each of the latest `most` ids in the index, and gives the number of all. That
 * is 0 if there is no index. An id may be damaged, or its log missing.
 */
typedef int log_visitor(void *context, int dir_fd, const char *id, struct err *e);
int log_dir_each_latest(int dir_fd, size_t most, log_visitor *visit, void *context, size_t *total,
                        struct err *e);
