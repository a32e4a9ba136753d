#include "catalog/memory_capture.h"

#include <limits.h>

#include "base/text.h"
#include "base/units.h"
#include "catalog/disk_quota.h"
#include "catalog/disk_storing.h"
#include "catalog/disks.h"
#include "disk/block_map.h"
#include "disk/shared_memory.h"

void working_memory_close(struct working_memory *memory)
{
    if (memory->file)
        memory_file_release(atomic_exchange(&memory->file, NULL));
    fd_drop(&memory->last_written);
}

/* Collection keeps the disk's parent and the memory that the VM maps, and no other snapshot. */
static void choose_parent(struct memory_capture *capture)
{
    const struct working_memory *memory = capture->memory;
    struct content_source *parent = &capture->parent;
    *parent = capture->disk->parent;
    capture->copy.written_before = -1;
    if (text_equal(memory->last_snapshot, parent->name)) {
        parent->root = memory->last_root;
        capture->copy.written_before = memory->last_written;
    } else if (memory->file) {
        parent->root = *memory_file_root(memory->file);
        TEXT_COPY(parent->name, memory_file_snapshot(memory->file));
    } else {
        parent->root =
            (struct tree_root){.disk_size = capture->copy.memory_bytes + MEMORY_STATE_BYTES};
        capture->copy.parent_is_empty = true;
    }
}

int memory_capture_begin(struct memory_capture *capture, struct working_memory *memory,
                         struct working_disk *disk, struct machine *machine, int64_t memory_mb,
                         struct err *e)
{
    struct memory_copy *copy = &capture->copy;
    const struct machine_memory *source = &capture->source;
    capture->memory = memory;
    capture->disk = disk;
    capture->machine = machine;
    copy->memory_bytes = (uint64_t)memory_mb * MIB;
    copy->written = shared_memory_make("written", copy->memory_bytes / PAGE_BYTES / CHAR_BIT, e);
    if (copy->written < 0 || machine_open_memory(machine, &capture->source, e) < 0)
        return err_code(e);
    copy->page_map = source->page_map;
    copy->dump = source->dump;
    copy->pages = source->pages;
    copy->address = source->address;
    copy->file = source->file;
    choose_parent(capture);
    struct disk_spec spec = {.parent = &capture->parent,
                             .tag = pack_tag_of_memory(disk->listed->tag),
                             .overlay_limit = UINT64_MAX,
                             .no_store_ahead = true,
                             .fuse_fd = -1,
                             .is_memory = true};
    if (disk_quota_start_scratch_server(disk->listed->service, &spec, &capture->server, e) < 0 ||
        machine_limit_passing_server(machine, disk_server_pid(capture->server->disk), e) < 0)
        return err_code(e);
    /* A copy does not wait for room as a guest's write does, so the budget has to be up to date. */
    return disk_quota_review(capture->server, e);
}

static int explain(const struct memory_capture *capture, struct err *e)
{
    return e->code == OVER_QUOTA ? disk_storing_refuse(capture->server, QUOTA_OVERLAY, e)
                                 : err_wrap(e, "copying its memory");
}

/* A dump does not change when the VM goes on, and so is left for memory_capture_store. */
int memory_capture_copy(struct memory_capture *capture, struct err *e)
{
    if (capture->copy.dump >= 0)
        return 0;
    return disk_copy_written(capture->server->disk, &capture->copy, e) < 0 ? explain(capture, e)
                                                                           : 0;
}

int memory_capture_store(struct memory_capture *capture, const struct memory_state *state,
                         struct capture *out, struct err *e)
{
    struct disk *disk = capture->server->disk;
    struct stored_tree stored;
    AUTO_FD int state_fd = capture->copy.state = memory_state_write(state, e);
    if (state_fd < 0)
        return state_fd;
    if ((capture->copy.dump >= 0 && disk_copy_written(disk, &capture->copy, e) < 0) ||
        disk_copy_rest(disk, &capture->copy, e) < 0)
        return explain(capture, e);
    if (disk_cut(disk, e) < 0 ||
        disk_storing_run(capture->server, &capture->parent, &stored, e) < 0)
        return err_code(e);
    out->memory.root = capture->stored = stored.root;
    out->memory_cost = stored.cost;
    return 0;
}

void memory_capture_commit(struct memory_capture *capture, const char *snapshot)
{
    struct working_memory *memory = capture->memory;
    capture->is_committed = true;
    TEXT_COPY(memory->last_snapshot, snapshot);
    memory->last_root = capture->stored;
    fd_drop(&memory->last_written);
    memory->last_written = fd_take(&capture->copy.written);
}

void memory_capture_end(struct memory_capture *capture)
{
    struct disk_server *server = capture->server;
    if (server && server->disk) {
        machine_count_passing_server(capture->machine, disk_server_pid(server->disk));
        /* A server that is asked to end would first sync overlays that nobody wants. */
        disk_kill(server->disk, NULL);
        disk_end(server->disk);
        if (!capture->is_committed && !capture->disk->in_doubt)
            disk_storing_remove_packs(server);
    }
    if (server)
        overlays_remove(server->service, server->folder);
    disk_server_stop_drop(&capture->server);
    machine_memory_close(&capture->source);
    fd_drop(&capture->copy.written);
    content_source_wipe(&capture->parent);
}
