#include "sandbox/snapshot_reader.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "catalog/disks.h"
#include "cluster/nodes.h"
#include "project/projects.h"
#include "sandbox/machine_disks.h"

#define ROOM_TIMEOUT_MS MINUTE_MS

enum { READER_MEMORY_MB = 256 };

struct snapshot_reader {
    struct service *service;
    struct snapshot_reader *next;
    bool listed;
    char id[ID_SIZE], project[ID_SIZE];
    struct machine *machine;
    struct working_disk disks[MACHINE_MAX_DISKS];
    struct log_budget no_logs;
    struct guest *guest;
};

struct reader_list {
    pthread_mutex_t lock;
    pthread_cond_t removed;
    struct snapshot_reader *first;
};

int snapshot_readers_open(struct service *service, struct err *e)
{
    return service_add_state(service, readers, e);
}

static bool has_room(const struct service *service, const char *project)
{
    unsigned all = 0, own = 0;
    for (const struct snapshot_reader *reader = service->readers->first; reader;
         reader = reader->next) {
        all++;
        own += text_equal(reader->project, project);
    }
    return all < READERS_PER_HOST && own < READERS_PER_PROJECT;
}

static int register_reader(struct snapshot_reader *reader, struct err *e)
{
    struct service *service = reader->service;
    int64_t deadline = clock_steady_ms() + ROOM_TIMEOUT_MS;
    LOCKED(&service->readers->lock);
    while (!has_room(service, reader->project)) {
        if (!clock_wait_until(&service->readers->removed, &service->readers->lock, deadline))
            return err_refuse(e, -EDQUOT, REFUSED_NO_CAPACITY,
                              "a host reads %d snapshots at once, and %d for one project; try "
                              "again soon",
                              READERS_PER_HOST, READERS_PER_PROJECT);
    }
    reader->next = service->readers->first;
    service->readers->first = reader;
    reader->listed = true;
    return 0;
}

static void remove_reader(struct snapshot_reader *reader)
{
    struct service *service = reader->service;
    LOCKED(&service->readers->lock);
    struct snapshot_reader **link = &service->readers->first;
    while (*link != reader)
        link = &(*link)->next;
    *link = reader->next;
    pthread_cond_broadcast(&service->readers->removed);
}

bool snapshot_reader_is_open(struct service *service, const char *id)
{
    LOCKED(&service->readers->lock);
    const struct snapshot_reader *reader = service->readers->first;
    while (reader && !text_equal(reader->id, id))
        reader = reader->next;
    return reader != NULL;
}

static int start(struct snapshot_reader *reader, const struct source *first,
                 const struct source *second, struct err *e)
{
    struct service *service = reader->service;
    char folders[2][2 * ID_SIZE];
    TEXT_FORMAT(folders[0], "%s/first", reader->id);
    TEXT_FORMAT(folders[1], "%s/second", reader->id);
    const struct working_disk_spec disks[] = {{first, .scratch_folder = folders[0]},
                                              {second, .scratch_folder = folders[1]}};
    struct machine_spec machine = {.project = reader->project,
                                   .hostname = reader->id,
                                   .vcpus = 1,
                                   .memory_mb = READER_MEMORY_MB,
                                   .reader = true};
    AUTO_FD int dir_fd = dir_make(service->disks_fd, reader->id, e);
    if (dir_fd < 0 || machine_assemble(service, &machine, disks, second ? 2 : 1, &reader->machine,
                                       reader->disks, e) < 0)
        return err_code(e);
    struct guest_spec guest = {
        .log_dir_fd = dir_fd, .budget = &reader->no_logs, .session_id = reader->id, .cwd = "/"};
    if (machine_boot(reader->machine, first, &guest.channel_fd, e) < 0)
        return err_code(e);
    if (guest_open(&guest, runtime_traits(service->runtime)->timeout_ms, &reader->guest, e) < 0)
        return err_wrap(e, "reading %s", first->content.name);
    return 0;
}

int snapshot_reader_open(struct service *service, const struct source *first,
                         const struct source *second, struct snapshot_reader **out, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(service, first->content.project.id, &project, e) < 0 ||
        machine_check_source(service, &project, first, e) < 0 ||
        (second && machine_check_source(service, &project, second, e) < 0))
        return err_code(e);

    AUTO(snapshot_reader_close_drop) struct snapshot_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return err_no_memory(e);
    reader->service = service;
    id_mint(reader->id, ID_READER);
    TEXT_COPY(reader->project, project.id);
    if (register_reader(reader, e) < 0 || node_check_open(service, e) < 0 ||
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
        working_disk_abandon(&reader->disks[i]);
    machine_take_apart(&reader->machine, reader->disks, COUNT_OF(reader->disks));
    if (reader->listed) {
        overlays_remove(reader->service, reader->id);
        remove_reader(reader);
    }
    free(reader);
}

struct guest *snapshot_reader_guest(struct snapshot_reader *reader)
{
    return reader->guest;
}
