#include "sandbox/snapshot_reader.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "catalog/disk_servers.h"
#include "cluster/nodes.h"
#include "project/projects.h"
#include "sandbox/boot.h"

#define ALLOWANCE_TIMEOUT_MS MINUTE_MS
#define OVERLAY_LIMIT GIB /* room to replay the largest journal of ours */
enum { READER_MEMORY_MB = 256 };

struct snapshot_reader {
    struct service *service;
    struct snapshot_reader *next;
    bool listed;
    char id[ID_SIZE], project[ID_SIZE];
    struct machine *machine;
    struct disk_server *disks[MACHINE_MAX_DISKS];
    struct log_budget no_logs;
    struct guest *guest;
};

static bool has_allowance(const struct service *service, const char *project)
{
    unsigned all = 0, own = 0;
    for (const struct snapshot_reader *reader = service->readers; reader; reader = reader->next) {
        all++;
        own += text_equal(reader->project, project);
    }
    return all < READERS_PER_HOST && own < READERS_PER_PROJECT;
}

static int enlist(struct snapshot_reader *reader, struct err *e)
{
    struct service *service = reader->service;
    int64_t deadline = clock_steady_ms() + ALLOWANCE_TIMEOUT_MS;
    LOCKED(&service->lock);
    while (!has_allowance(service, reader->project)) {
        if (!clock_wait_until(&service->changed, &service->lock, deadline))
            return err_refuse(e, -EDQUOT, "no_capacity",
                              "a host reads %d snapshots at once, and %d for one project; try "
                              "again soon",
                              READERS_PER_HOST, READERS_PER_PROJECT);
    }
    reader->next = service->readers;
    service->readers = reader;
    reader->listed = true;
    return 0;
}

static void strike_off(struct snapshot_reader *reader)
{
    struct service *service = reader->service;
    LOCKED(&service->lock);
    struct snapshot_reader **link = &service->readers;
    while (*link != reader)
        link = &(*link)->next;
    *link = reader->next;
    pthread_cond_broadcast(&service->changed);
}

bool snapshot_reader_is_open(struct service *service, const char *id)
{
    LOCKED(&service->lock);
    const struct snapshot_reader *reader = service->readers;
    while (reader && !text_equal(reader->id, id))
        reader = reader->next;
    return reader != NULL;
}

static int serve_disk(struct snapshot_reader *reader, size_t index, const struct source *source,
                      struct err *e)
{
    struct service *service = reader->service;
    AUTO_FD int fuse_fd = -1;
    char folder[2 * ID_SIZE];
    TEXT_FORMAT(folder, "%s/%s", reader->id, index == 0 ? "first" : "second");
    AUTO_FD int overlay_fd = dir_make(service->disks_fd, folder, e);
    if (overlay_fd < 0 || machine_take_disk(reader->machine, index, &fuse_fd, e) < 0)
        return err_code(e);
    bool guest_writes_disks = runtime_traits(service->runtime)->guest_writes_disks;
    struct disk_spec spec = {.parent = &source->content,
                             .writer =
                                 guest_writes_disks ? WRITER_GUEST_KERNEL : WRITER_HOST_KERNEL,
                             .overlay_dir_fd = overlay_fd,
                             .overlay_limit = OVERLAY_LIMIT,
                             .no_store_ahead = true,
                             .fuse_fd = fuse_fd,
                             /* A project that is past its quota can still read its snapshots. */
                             .overdraft = INT64_MAX};
    random_fill(&spec.tag, sizeof spec.tag);
    if (disk_server_start(service, folder, &spec, &reader->disks[index], e) < 0)
        return e->code == -EBADMSG ? source_explain_failure(source->content.name, e) : err_code(e);
    return machine_adopt_disk_server(reader->machine, disk_server_pid(reader->disks[index]->disk),
                                     e);
}

static int start(struct snapshot_reader *reader, const struct source *first,
                 const struct source *second, struct err *e)
{
    struct service *service = reader->service;
    const struct machine_spec machine = {
        .project = reader->project,
        .hostname = reader->id,
        .vcpus = 1,
        .memory_mb = READER_MEMORY_MB,
        .disk_sizes = {first->record.root.disk_size, second ? second->record.root.disk_size : 0},
        .reader = true};
    AUTO_FD int dir_fd = dir_make(service->disks_fd, reader->id, e);
    if (dir_fd < 0 || machine_reserve(service->runtime, &machine, &reader->machine, e) < 0 ||
        serve_disk(reader, 0, first, e) < 0 || (second && serve_disk(reader, 1, second, e) < 0))
        return err_code(e);
    struct guest_spec guest = {
        .log_dir_fd = dir_fd, .budget = &reader->no_logs, .session_id = reader->id, .cwd = "/"};
    if (machine_start(reader->machine, &guest.channel_fd, e) < 0)
        return boot_explain_mount_failure(first, e);
    if (guest_open(&guest, runtime_traits(service->runtime)->timeout_ms, &reader->guest, e) < 0)
        return err_wrap(e, "reading %s", first->content.name);
    return 0;
}

int snapshot_reader_open(struct service *service, const struct source *first,
                         const struct source *second, struct snapshot_reader **out, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, first->content.project.id, &project, e) < 0 ||
        boot_check_source(service, &project, first, e) < 0 ||
        (second && boot_check_source(service, &project, second, e) < 0))
        return err_code(e);

    AUTO(snapshot_reader_close_drop) struct snapshot_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return err_no_memory(e);
    reader->service = service;
    id_mint(reader->id, ID_READER);
    TEXT_COPY(reader->project, project.id);
    if (enlist(reader, e) < 0 || node_check_open(service, e) < 0 ||
        start(reader, first, second, e) < 0)
        return err_code(e);
    *out = TAKE(reader);
    return 0;
}

void snapshot_reader_close(struct snapshot_reader *reader)
{
    if (reader->guest)
        guest_free(reader->guest);
    for (size_t i = 0; i < COUNT_OF(reader->disks); i++)
        if (reader->disks[i])
            disk_abandon(reader->disks[i]->disk);
    /* The machine first: unmounting needs the disk servers to answer. */
    machine_destroy_drop(&reader->machine);
    for (size_t i = 0; i < COUNT_OF(reader->disks); i++)
        disk_server_stop_drop(&reader->disks[i]);
    if (reader->listed) {
        overlays_remove(reader->service, reader->id);
        strike_off(reader);
    }
    free(reader);
}

struct guest *snapshot_reader_guest(struct snapshot_reader *reader)
{
    return reader->guest;
}
