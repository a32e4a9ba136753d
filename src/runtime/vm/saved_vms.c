#include "runtime/vm/saved_vms.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"

#define CANCEL_CHECK_MS 100

struct entry {
    struct entry *next;
    struct saved_vms *vms;
    char project[ID_SIZE];
    struct machine_shape shape;
    struct stat vmm;
    bool ready;
    unsigned waiters;
    int64_t expires_at;
    struct err failure; /* its code is 0 if there was none */
    bool unwanted;
    struct saved_vm files;
};

struct saved_vms {
    struct saved_vms_options options;
    char vmm[PATH_MAX];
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

/* Counts a project's entries that are ready, or that are not, up to `end` in the list. */
static size_t count_entries(const struct saved_vms *vms, const char *project, bool ready,
                            const struct entry *end)
{
    size_t count = 0;
    for (const struct entry *entry = vms->entries; entry != end; entry = entry->next)
        count += entry->ready == ready && text_equal(entry->project, project);
    return count;
}

/* Drops what is unwanted, expired or over capacity. Returns when the next one expires. */
static int64_t evict(struct saved_vms *vms)
{
    int64_t now = clock_steady_ms(), next = now + vms->options.idle_ms;
    size_t kept = 0;
    for (struct entry **link = &vms->entries, *entry; (entry = *link);) {
        bool at_rest = entry->ready && entry->waiters == 0;
        bool over_share =
            count_entries(vms, entry->project, true, entry) >= vms->options.project_capacity;
        if (at_rest && (entry->unwanted || over_share || vms->closing || entry->expires_at <= now ||
                        ++kept > vms->options.capacity)) {
            *link = entry->next;
            saved_vm_close(&entry->files);
            free(entry);
            continue;
        }
        if (at_rest && entry->expires_at < next)
            next = entry->expires_at;
        link = &entry->next;
    }
    return next;
}

static void *evict_idle(void *argument)
{
    struct saved_vms *vms = argument;
    LOCKED(&vms->mutex);
    /* After a close, this thread stays until the VMs that are still being saved are done. */
    for (int64_t next = evict(vms); !vms->closing || vms->entries; next = evict(vms))
        clock_wait_until(&vms->changed, &vms->mutex, next);
    return NULL;
}

int saved_vms_open(const struct saved_vms_options *options, struct saved_vms **out, struct err *e)
{
    AUTO_FREE struct saved_vms *vms = calloc(1, sizeof *vms);
    if (!vms)
        return err_no_memory(e);
    vms->options = *options;
    TEXT_COPY(vms->vmm, options->vmm);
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

static bool is_for(const struct entry *entry, const char *project,
                   const struct machine_shape *shape)
{
    return text_equal(entry->project, project) && memcmp(&entry->shape, shape, sizeof *shape) == 0;
}

/* Finds the entry that is like `wanted`, and makes it the latest used. */
static struct entry *find(struct saved_vms *vms, const struct entry *wanted)
{
    for (struct entry **link = &vms->entries, *entry; (entry = *link); link = &entry->next) {
        entry->unwanted |= !file_is_same_version(&entry->vmm, &wanted->vmm);
        if (!entry->unwanted && is_for(entry, wanted->project, &wanted->shape)) {
            *link = entry->next;
            entry->next = vms->entries;
            return vms->entries = entry;
        }
    }
    return NULL;
}

static int lend(struct entry *entry, struct saved_vm *out, struct err *e)
{
    if (entry->failure.code < 0) {
        *e = entry->failure;
        return err_code(e);
    }
    entry->expires_at = clock_steady_ms() + entry->vms->options.idle_ms;
    out->memory_fd = file_reopen(entry->files.memory_fd, O_RDONLY);
    out->state_fd = file_reopen(entry->files.state_fd, O_RDONLY);
    return out->memory_fd < 0 || out->state_fd < 0 ? err_sys(e, "opening a saved VM") : 0;
}

static void note_failure(struct entry *entry, const struct err *cause)
{
    saved_vm_close(&entry->files);
    entry->failure = *cause;
    entry->failure.code = err_code(cause);
    entry->expires_at = clock_steady_ms() + entry->vms->options.retry_ms;
}

void saved_vms_reject(struct saved_vms *vms, const char *project, const struct machine_shape *shape,
                      const struct err *cause)
{
    LOCKED(&vms->mutex);
    for (struct entry *entry = vms->entries; entry; entry = entry->next) {
        if (entry->ready && is_for(entry, project, shape))
            note_failure(entry, cause);
    }
    pthread_cond_broadcast(&vms->changed);
}

static int save(const struct entry *entry, struct saved_vm *files, struct err *e)
{
    const struct saved_vms_options *options = &entry->vms->options;
    files->memory_fd = openat(options->dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0400);
    files->state_fd = openat(options->dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0400);
    if (files->memory_fd < 0 || files->state_fd < 0 ||
        ftruncate(files->memory_fd, (off_t)(entry->shape.memory_mb * MIB)) < 0)
        return err_sys(e, "making files for a saved VM");
    return options->save(options->context, &entry->shape, files, e);
}

/* An entry is not evicted before it is ready, so this thread may use it without the mutex. */
static void *make(void *argument)
{
    struct entry *entry = argument;
    struct saved_vms *vms = entry->vms;
    struct saved_vm files = NO_SAVED_VM;
    struct err e;
    int result = save(entry, &files, &e);
    LOCKED(&vms->mutex);
    entry->files = files;
    entry->ready = true;
    entry->expires_at = clock_steady_ms() + vms->options.idle_ms;
    if (result < 0)
        note_failure(entry, &e);
    pthread_cond_broadcast(&vms->changed);
    return NULL;
}

static int await_and_lend(struct entry *entry, const atomic_bool *cancelled, struct saved_vm *out,
                          struct err *e)
{
    struct saved_vms *vms = entry->vms;
    entry->waiters++;
    while (!entry->ready && !*cancelled)
        clock_wait_until(&vms->changed, &vms->mutex, clock_steady_ms() + CANCEL_CHECK_MS);
    entry->waiters--;
    int result = entry->ready ? lend(entry, out, e)
                              : err_set(e, -ECANCELED, "the wait for a saved VM was cancelled");
    evict(vms);
    pthread_cond_broadcast(&vms->changed);
    return result;
}

int saved_vms_get(struct saved_vms *vms, const char *project, const struct machine_shape *shape,
                  const atomic_bool *cancelled, struct saved_vm *out, struct err *e)
{
    AUTO_FREE struct entry *wanted = calloc(1, sizeof *wanted);
    if (!wanted)
        return err_no_memory(e);
    wanted->vms = vms;
    TEXT_COPY(wanted->project, project);
    wanted->shape = *shape;
    if (stat(vms->vmm, &wanted->vmm) < 0)
        return err_sys(e, "looking at %s", vms->vmm);

    LOCKED(&vms->mutex);
    evict(vms);
    struct entry *entry = find(vms, wanted);
    if (!entry && count_entries(vms, project, false, NULL) >= vms->options.project_boots)
        return err_set(e, -EBUSY, "its project is already having %zu VMs saved",
                       vms->options.project_boots);
    if (!entry) {
        pthread_t thread;
        if ((errno = pthread_create(&thread, NULL, make, wanted)))
            return err_sys(e, "starting the thread that saves a VM");
        pthread_detach(thread);
        wanted->next = vms->entries;
        vms->entries = entry = TAKE(wanted);
    }
    return await_and_lend(entry, cancelled, out, e);
}
