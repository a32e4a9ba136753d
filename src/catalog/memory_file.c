#include "catalog/memory_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/text.h"
#include "catalog/disk_quota.h"
#include "catalog/disks.h"
#include "catalog/prefetch_lists.h"
#include "disk/served_file.h"

struct memory_file {
    struct service *service;
    char snapshot[ID_SIZE];
    struct tree_root root;

    /* These two are under the index's lock. */
    struct memory_file *next;
    unsigned holders;

    pthread_mutex_t starting;
    struct disk_server *server;
    int fd;
    atomic_bool is_ready; /* the two members above no longer change */
};

struct memory_file_index {
    pthread_mutex_t lock;
    struct memory_file *files;
};

int memory_files_open(struct service *service, struct err *e)
{
    return service_add_state(service, memory_files, e);
}

/*
 * With a `server`, only a file that this process serves will do. Returns NULL for want of memory.
 */
static struct memory_file *hold(struct service *service, const char *snapshot,
                                const struct tree_root *root, pid_t server)
{
    struct memory_file_index *index = service->memory_files;
    LOCKED(&index->lock);
    for (struct memory_file *file = index->files; file; file = file->next) {
        bool fits = server ? file->is_ready && disk_server_pid(file->server->disk) == server
                           : !(file->is_ready && memory_file_has_failed(file));
        if (fits && text_equal(file->snapshot, snapshot)) {
            file->holders++;
            return file;
        }
    }
    struct memory_file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (struct memory_file){.service = service,
                                 .root = *root,
                                 .next = index->files,
                                 .holders = 1,
                                 .starting = PTHREAD_MUTEX_INITIALIZER,
                                 .fd = -1};
    TEXT_COPY(file->snapshot, snapshot);
    return index->files = file;
}

/* Returns whether that was the last hold. */
static bool let_go(struct memory_file *file)
{
    struct memory_file_index *index = file->service->memory_files;
    LOCKED(&index->lock);
    if (--file->holders > 0)
        return false;
    struct memory_file **link = &index->files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    return true;
}

void memory_file_release(struct memory_file *file)
{
    if (!let_go(file))
        return;
    fd_drop(&file->fd);
    if (file->server && file->server->disk)
        disk_abandon(file->server->disk);
    disk_server_stop_drop(&file->server);
    free(file);
}

/*
 * A close waits for the server until the kernel has learnt that it has nothing to flush. No guest
 * has driven the server yet, so this is the time for the first.
 */
static int open_served_file(int mount_fd, struct err *e)
{
    struct stat status;
    AUTO_FD int fd = openat(mount_fd, SERVED_FILE_NAME, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_FD int closed_first = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
    /* Until someone asks, the kernel takes the file for empty, and a mapping of it would fault. */
    if (closed_first < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "opening a snapshot's memory");
    return fd_take(&fd);
}

static int start_server(struct memory_file *file, const struct source *snapshot, struct err *e)
{
    AUTO(content_source_wipe) struct content_source content = snapshot->content;
    AUTO(disk_server_stop_drop) struct disk_server *server = NULL;
    AUTO_FD int mount_fd = -1, fuse_fd = -1;
    content.root = file->root;
    struct disk_spec spec = {.parent = &content, .is_memory = true, .no_store_ahead = true};
    random_fill(&spec.tag, sizeof spec.tag);
    if (runtime_mount(file->service->runtime, &mount_fd, &fuse_fd, e) < 0)
        return err_code(e);
    spec.fuse_fd = fuse_fd;
    AUTO_FD int list = prefetch_list_share(file->service, snapshot, true);
    spec.prefetches = (spec.first_blocks_fd = list) >= 0;
    int result = disk_quota_start_scratch_server(file->service, &spec, &server, e);
    /* Nothing is ever written to it, and only the server may keep the connection. */
    if (server)
        overlays_remove(file->service, server->folder);
    fd_drop(&fuse_fd);
    if (result < 0 || (file->fd = open_served_file(mount_fd, e)) < 0)
        return err_code(e);
    file->server = TAKE(server);
    file->is_ready = true;
    return 0;
}

int memory_file_open(struct service *service, const struct source *snapshot,
                     struct memory_file **out, struct err *e)
{
    AUTO(memory_file_release_drop)
    struct memory_file *file = hold(service, snapshot->record.id, &snapshot->record.memory.root, 0);
    if (!file)
        return err_no_memory(e);
    LOCKED(&file->starting);
    if (!file->is_ready && start_server(file, snapshot, e) < 0)
        return err_code(e);
    *out = TAKE(file);
    return 0;
}

int memory_file_fd(const struct memory_file *file)
{
    return file->fd;
}

const char *memory_file_snapshot(const struct memory_file *file)
{
    return file->snapshot;
}

const struct tree_root *memory_file_root(const struct memory_file *file)
{
    return &file->root;
}

bool memory_file_has_failed(const struct memory_file *file)
{
    struct disk *server = file->server->disk;
    return !disk_is_alive(server) || disk_read_counters(server).failed_reads > 0;
}

struct message_fds memory_file_lend(const struct memory_file *file, struct memory_file_loan *out)
{
    *out = (struct memory_file_loan){.root = file->root};
    TEXT_COPY(out->snapshot, file->snapshot);
    struct message_fds fds = disk_lend(file->server->disk, &out->server);
    fds.fd[fds.count++] = file->fd;
    return fds;
}

int memory_file_take_over(struct service *service, const struct memory_file_loan *loan,
                          struct message_fds *fds, struct memory_file **out, struct err *e)
{
    struct pack_tag unused;
    AUTO(memory_file_release_drop)
    struct memory_file *file = hold(service, loan->snapshot, &loan->root, loan->server.pid);
    if (!file)
        return err_no_memory(e);
    random_fill(&unused, sizeof unused);
    if (!file->is_ready) {
        file->fd = fds->fd[--fds->count];
        if (disk_server_take_over(service, loan->snapshot, unused, &loan->server, fds,
                                  &file->server, e) < 0)
            return err_code(e);
        file->is_ready = true;
    }
    *out = TAKE(file);
    return 0;
}
