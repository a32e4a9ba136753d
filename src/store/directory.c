/*
 * The directory store: an object is a file, and its key is its path.
 *
 * A writer fills a draft beside the object's place and holds a lock on it. The kernel drops that
 * lock when the writer dies, which is how an abandoned draft is told from a slow one.
 */
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "store/backend.h"

#define DRAFT_PREFIX ".draft"
#define WRITE_BACK_STEP (4 * MIB)

struct directory {
    struct store base;
    int fd;
};

struct file_draft {
    struct store_writer base;
    int folder_fd, fd;
    char name[ID_SIZE]; /* empty once there is no draft to remove */
    uint64_t length, written_back;
};

struct file_object {
    struct store_object base;
    int fd;
};

static int root_of(const struct store *store)
{
    return ((const struct directory *)store)->fd;
}

static const char *last_part(const char *key)
{
    const char *slash = strrchr(key, '/');
    return slash ? slash + 1 : key;
}

/* Writes the directory that holds a key, or that a prefix names. Returns `out`. */
static const char *folder_of(char out[static STORE_KEY_SIZE], const struct store *store,
                             const char *key)
{
    const char *path = key + strlen(store->scope);
    int length = (int)(last_part(path) - path);
    if (length == 0)
        text_copy(out, STORE_KEY_SIZE, ".");
    else
        text_format(out, STORE_KEY_SIZE, "%.*s", length - 1, path);
    return out;
}

/* O_NONBLOCK keeps a FIFO in an object's place from blocking the caller. */
static int open_for_reading(int dir_fd, const char *path)
{
    struct open_how how = {.flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    return (int)syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
}

static void directory_close(struct store *store)
{
    fd_drop(&((struct directory *)store)->fd);
    free(store);
}

/* A descriptor cannot say "read-only" or "not above here": its holder's Landlock rules do. */
static int directory_share(struct store *store, const char *prefix, int *out_fd, struct err *e)
{
    char folder[STORE_KEY_SIZE];
    int fd = dir_make(root_of(store), folder_of(folder, store, prefix), e);
    if (fd < 0)
        return err_wrap(e, "sharing the store");
    *out_fd = fd;
    return 0;
}

static void draft_close(struct store_writer *writer)
{
    struct file_draft *draft = (struct file_draft *)writer;
    if (draft->name[0])
        unlinkat(draft->folder_fd, draft->name, 0);
    fd_drop(&draft->fd);
    fd_drop(&draft->folder_fd);
    free(draft);
}
DEFINE_DROP(struct store_writer *, draft_close)

/* A draft is unlocked for a moment after it appears; if it is cleared then, we make another. */
static int draft_open_locked(struct file_draft *draft, struct err *e)
{
    struct stat status = {0};
    while (status.st_nlink == 0) {
        fd_drop(&draft->fd);
        id_mint(draft->name, DRAFT_PREFIX);
        draft->fd =
            openat(draft->folder_fd, draft->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (draft->fd < 0 || TEMP_FAILURE_RETRY(flock(draft->fd, LOCK_EX)) < 0 ||
            fstat(draft->fd, &status) < 0)
            return err_sys(e, "making a draft");
    }
    return 0;
}

static int draft_create(struct store *store, const char *key, struct store_writer **out,
                        struct err *e)
{
    char folder[STORE_KEY_SIZE];
    struct file_draft *draft = calloc(1, sizeof *draft);
    if (!draft)
        return err_no_memory(e);
    AUTO(draft_close_drop) struct store_writer *writer = &draft->base;
    draft->fd = -1;
    draft->folder_fd = dir_make(root_of(store), folder_of(folder, store, key), e);
    if (draft->folder_fd < 0 || draft_open_locked(draft, e) < 0)
        return err_code(e);
    *out = TAKE(writer);
    return 0;
}

static int draft_write(struct store_writer *writer, const void *bytes, size_t length, struct err *e)
{
    struct file_draft *draft = (struct file_draft *)writer;
    if (io_write(draft->fd, bytes, length) < 0)
        return err_sys(e, "extending its draft");
    draft->length += length;

    /* This write-back is a head start for the commit's fsync, which reports whatever fails here. */
    uint64_t whole_steps = draft->length - draft->length % WRITE_BACK_STEP;
    if (whole_steps > draft->written_back) {
        sync_file_range(draft->fd, (off_t)draft->written_back,
                        (off_t)(whole_steps - draft->written_back), SYNC_FILE_RANGE_WRITE);
        draft->written_back = whole_steps;
    }
    return 0;
}

static int draft_commit(struct store_writer *writer, struct err *e)
{
    struct file_draft *draft = (struct file_draft *)writer;
    if (fsync(draft->fd) < 0)
        return err_sys(e, "syncing its draft");
    if (renameat(draft->folder_fd, draft->name, draft->folder_fd, last_part(writer->key)) < 0)
        return err_sys(e, "renaming its draft");
    draft->name[0] = '\0';
    return fsync(draft->folder_fd) < 0 ? err_sys(e, "syncing its directory") : 0;
}

static int file_open(struct store *store, const char *key, struct store_object **out, struct err *e)
{
    struct stat status;
    AUTO_FD int fd = open_for_reading(root_of(store), key + strlen(store->scope));
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "its file");
    if (!S_ISREG(status.st_mode))
        return err_set(e, -ENOENT, "it is not a regular file");
    struct file_object *object = malloc(sizeof *object);
    if (!object)
        return err_no_memory(e);
    *object = (struct file_object){.base.size = (uint64_t)status.st_size, .fd = fd_take(&fd)};
    *out = &object->base;
    return 0;
}

static int file_read_range(struct store_object *object, uint64_t offset, void *out, size_t length,
                           struct err *e)
{
    if (io_read_at(((struct file_object *)object)->fd, out, length, offset) < 0)
        return err_sys(e, "its file");
    return 0;
}

static void file_close(struct store_object *object)
{
    fd_drop(&((struct file_object *)object)->fd);
}

static int directory_remove(struct store *store, const char *key, struct err *e)
{
    char folder[STORE_KEY_SIZE];
    AUTO_FD int fd = dir_open(root_of(store), folder_of(folder, store, key), e);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    if (unlinkat(fd, last_part(key), 0) < 0 && errno != ENOENT)
        return err_sys(e, "its file");
    /* The sync is needed even if the file was gone: an earlier try may have failed to sync. */
    return fsync(fd) < 0 ? err_sys(e, "syncing its directory") : 0;
}

/* With no visitor, a walk clears drafts instead. */
struct directory_walk {
    char prefix[STORE_KEY_SIZE]; /* of the folder that is being read */
    const char *wanted;          /* what the keys must begin with */
    store_visitor *visit;
    void *context;
};

static int clear_if_abandoned(int dir_fd, const char *name, struct err *e)
{
    AUTO_FD int fd = open_for_reading(dir_fd, name);
    if (fd < 0 || flock(fd, LOCK_SH | LOCK_NB) < 0 || unlinkat(dir_fd, name, 0) < 0)
        return errno == ENOENT || errno == EWOULDBLOCK ? 0 : err_sys(e, "clearing %s", name);
    return 0;
}

static int walk_entry(void *context, int dir_fd, const char *name, struct err *e);

static int walk_folder(struct directory_walk *walk, int dir_fd, const char *path, struct err *e)
{
    AUTO_FD int fd = dir_open(dir_fd, path, e);
    if (fd < 0)
        return fd == -ENOENT ? 0 : err_wrap(e, "listing the store");
    return dir_each(fd, walk_entry, walk, e);
}

static int walk_entry(void *context, int dir_fd, const char *name, struct err *e)
{
    const struct directory_walk *walk = context;
    char key[STORE_KEY_SIZE];
    struct stat status;
    if (!walk->visit && id_is_valid(name, DRAFT_PREFIX))
        return clear_if_abandoned(dir_fd, name, e);
    if (!TEXT_FORMAT(key, "%s%s", walk->prefix, name) || !text_after(key, walk->wanted) ||
        !store_key_is_valid(key))
        return 0;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : err_sys(e, "examining object %s", key);
    if (S_ISREG(status.st_mode) && walk->visit)
        return walk->visit(walk->context, key, (uint64_t)status.st_size, e);

    struct directory_walk deeper = *walk;
    if (!S_ISDIR(status.st_mode) || !TEXT_FORMAT(deeper.prefix, "%s/", key))
        return 0;
    return walk_folder(&deeper, dir_fd, name, e);
}

static int directory_list(struct store *store, const char *prefix, store_visitor *visit,
                          void *context, struct err *e)
{
    char folder[STORE_KEY_SIZE];
    struct directory_walk walk = {.wanted = prefix, .visit = visit, .context = context};
    TEXT_FORMAT(walk.prefix, "%.*s", (int)(last_part(prefix) - prefix), prefix);
    return walk_folder(&walk, root_of(store), folder_of(folder, store, prefix), e);
}

static int directory_clear_drafts(struct store *store, const char *prefix, struct err *e)
{
    return directory_list(store, prefix, NULL, NULL, e);
}

static const struct store_backend directory_backend = {
    .close = directory_close,
    .share = directory_share,
    .create = draft_create,
    .write = draft_write,
    .commit = draft_commit,
    .close_writer = draft_close,
    .open = file_open,
    .read = file_read_range,
    .close_object = file_close,
    .get = store_get_by_reading,
    .remove = directory_remove,
    .list = directory_list,
    .clear_drafts = directory_clear_drafts,
};

int store_open_directory(int dir_fd, struct store **out, struct err *e)
{
    AUTO_FD int fd = dir_fd;
    struct directory *directory = malloc(sizeof *directory);
    if (!directory)
        return err_no_memory(e);
    *directory = (struct directory){.base.backend = &directory_backend, .fd = fd_take(&fd)};
    *out = &directory->base;
    return 0;
}
