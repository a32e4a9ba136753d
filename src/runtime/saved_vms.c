#include "runtime/saved_vms.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

struct entry {
    struct entry *next;
    char project[ID_SIZE];
    struct machine_shape shape;
    struct stat qemu;
    bool ready;
    int64_t used_at;
    bool unwanted;
    struct saved_vm files;
};

struct saved_vms {
    struct saved_vms_options options;
    char qemu[PATH_MAX];
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t evictor;
    bool closing;
    struct entry *entries; /* the latest used first */
};

void saved_vm_close(struct saved_vm *vm)
{
    fd_drop(&vm->memory_fd);
    fd_drop(&vm->state_fd);
}

/* Drops what is unwanted, idle or over capacity. Returns when the next one will be idle. */
static int64_t evict(struct saved_vms *vms)
{
    int64_t now = clock_steady_ms(), next = now + vms->options.idle_ms;
    size_t kept = 0;
    for (struct entry **link = &vms->entries, *entry; (entry = *link);) {
        int64_t idle_at = entry->used_at + vms->options.idle_ms;
        if (entry->ready &&
            (entry->unwanted || vms->closing || idle_at <= now || ++kept > vms->options.capacity)) {
            *link = entry->next;
            saved_vm_close(&entry->files);
            free(entry);
            continue;
        }
        if (entry->ready && idle_at < next)
            next = idle_at;
        link = &entry->next;
    }
    return next;
}

static void *evict_idle(void *argument)
{
    struct saved_vms *vms = argument;
    LOCKED(&vms->mutex);
    while (!vms->closing)
        clock_wait_until(&vms->changed, &vms->mutex, evict(vms));
    evict(vms);
    return NULL;
}

int saved_vms_open(const struct saved_vms_options *options, struct saved_vms **out, struct err *e)
{
    AUTO_FREE struct saved_vms *vms = calloc(1, sizeof *vms);
    if (!vms)
        return err_no_memory(e);
    vms->options = *options;
    TEXT_COPY(vms->qemu, options->qemu);
    pthread_mutex_init(&vms->mutex, NULL);
    pthread_cond_init(&vms->changed, NULL);
    if ((errno = pthread_create(&vms->evictor, NULL, evict_idle, vms)))
        return err_sys(e, "starting the thread that evicts saved VMs");
    *out = TAKE(vms);
    return 0;
}

void saved_vms_close(struct saved_vms *vms)
{
    {
        LOCKED(&vms->mutex);
        vms->closing = true;
        pthread_cond_broadcast(&vms->changed);
    }
    pthread_join(vms->evictor, NULL);
    free(vms);
}

void saved_vms_forget(struct saved_vms *vms, const char *project)
{
    LOCKED(&vms->mutex);
    for (struct entry *entry = vms->entries; entry; entry = entry->next)
        entry->unwanted |= text_equal(entry->project, project);
    evict(vms);
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino &&
           a->st_mtim.tv_sec == b->st_mtim.tv_sec && a->st_mtim.tv_nsec == b->st_mtim.tv_nsec;
}

/* Finds the entry that is like `wanted`, and makes it the latest used. */
static struct entry *find(struct saved_vms *vms, const struct entry *wanted)
{
    for (struct entry **link = &vms->entries, *entry; (entry = *link); link = &entry->next) {
        entry->unwanted |= !same_file(&entry->qemu, &wanted->qemu);
        if (!entry->unwanted && text_equal(entry->project, wanted->project) &&
            memcmp(&entry->shape, &wanted->shape, sizeof entry->shape) == 0) {
            *link = entry->next;
            entry->next = vms->entries;
            return vms->entries = entry;
        }
    }
    return NULL;
}

static int reopen_to_read(int fd)
{
    char path[32];
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int lend(struct entry *entry, struct saved_vm *out, struct err *e)
{
    entry->used_at = clock_steady_ms();
    out->memory_fd = reopen_to_read(entry->files.memory_fd);
    out->state_fd = reopen_to_read(entry->files.state_fd);
    return out->memory_fd < 0 || out->state_fd < 0 ? err_sys(e, "opening a saved VM") : 0;
}

/* Called and returning with the mutex held. */
static int make(struct saved_vms *vms, struct entry *entry, struct err *e)
{
    const struct saved_vms_options *options = &vms->options;
    struct saved_vm *files = &entry->files;
    files->memory_fd = openat(options->dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0400);
    files->state_fd = openat(options->dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0400);
    if (files->memory_fd < 0 || files->state_fd < 0 ||
        ftruncate(files->memory_fd, (off_t)(entry->shape.memory_mb * MIB)) < 0)
        return err_sys(e, "making files for a saved VM");
    pthread_mutex_unlock(&vms->mutex);
    int result = options->save(options->context, &entry->shape, files, e);
    pthread_mutex_lock(&vms->mutex);
    return result;
}

int saved_vms_get(struct saved_vms *vms, const char *project, const struct machine_shape *shape,
                  struct saved_vm *out, struct err *e)
{
    AUTO_FREE struct entry *wanted = calloc(1, sizeof *wanted);
    if (!wanted)
        return err_no_memory(e);
    TEXT_COPY(wanted->project, project);
    wanted->shape = *shape;
    if (stat(vms->qemu, &wanted->qemu) < 0)
        return err_sys(e, "looking at %s", vms->qemu);

    LOCKED(&vms->mutex);
    struct entry *entry;
    while ((entry = find(vms, wanted)) && !entry->ready)
        pthread_cond_wait(&vms->changed, &vms->mutex);
    if (entry)
        return lend(entry, out, e);
    wanted->next = vms->entries;
    vms->entries = entry = TAKE(wanted);
    int result = make(vms, entry, e) < 0 ? err_code(e) : lend(entry, out, e);
    entry->ready = true;
    entry->unwanted |= result < 0;
    evict(vms);
    pthread_cond_broadcast(&vms->changed);
    return result;
}
