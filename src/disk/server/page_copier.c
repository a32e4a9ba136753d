#include "disk/server/page_copier.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/io.h"
#include "base/sparse_stream.h"
#include "disk/block_map.h"

#define MAX_RUN_PAGES (MIB / PAGE_BYTES)
#define MAX_WAITING_BYTES (64 * MIB)

/* These are bits of an entry of /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)

enum { ENTRIES_AT_ONCE = 8192 };

struct run {
    uint64_t offset, length;
};

/* Finds the next run of set bits, after `run`, which starts as zeros. */
static bool next_run(const uint8_t *bits, uint64_t pages, struct run *run)
{
    uint64_t first = (run->offset + run->length) / PAGE_BYTES, end;
    while (first < pages && isclr(bits, first))
        first = bits[first / NBBY] ? first + 1 : roundup(first + 1, NBBY);
    for (end = first; end < pages && end - first < MAX_RUN_PAGES && isset(bits, end);)
        end++;
    *run = (struct run){first * PAGE_BYTES, (end - first) * PAGE_BYTES};
    return end > first;
}

static int find_written(int page_map, uint64_t address, uint64_t pages, uint8_t *bits,
                        struct err *e)
{
    uint64_t entries[ENTRIES_AT_ONCE];
    for (uint64_t first = 0, count; first < pages; first += count) {
        count = MIN(pages - first, COUNT_OF(entries));
        if (io_read_at(page_map, entries, count * sizeof *entries,
                       (address / PAGE_BYTES + first) * sizeof *entries) < 0)
            return err_sys(e, "reading a VM's page map");
        for (uint64_t i = 0; i < count; i++) {
            if ((entries[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED)) &&
                !(entries[i] & PAGE_IS_OF_FILE))
                setbit(bits, first + i);
        }
    }
    return 0;
}

static int find_data(int file, uint64_t size, uint8_t *bits, struct err *e)
{
    for (off_t start, end = 0; (start = lseek(file, end, SEEK_DATA)) >= 0;) {
        if ((uint64_t)start >= size)
            return 0;
        if ((end = lseek(file, start, SEEK_HOLE)) < 0)
            break;
        for (uint64_t at = (uint64_t)start; at < MIN((uint64_t)end, size); at += PAGE_BYTES)
            setbit(bits, at / PAGE_BYTES);
    }
    return errno == ENXIO ? 0 : err_sys(e, "finding the data in a file of memory");
}

static int punch(int file, uint64_t offset, uint64_t length)
{
    return fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
                     (off_t)length);
}

/* Memory that the guest has given back is dumped as zeros, and need take no room. */
static int keep_run(int dump, int kept, struct run run, void *room)
{
    if (io_read_at(dump, room, run.length, run.offset) < 0)
        return -1;
    if (bytes_are_zero(room, run.length) && punch(kept, run.offset, run.length) == 0)
        return 0;
    return io_write_at(kept, room, run.length, run.offset);
}

/*
 * A dump has only the pages that are new, and takes the host's memory. So they are moved to `kept`,
 * which has every page that the VM has written, and then their list. The dump is emptied last, so
 * that a move that fails is repeated by the next.
 */
static int keep_dumped(int dump, int kept, uint64_t pages, uint8_t *bits, struct err *e)
{
    const uint64_t size = pages * PAGE_BYTES, list_size = pages / NBBY;
    AUTO_FREE uint8_t *dumped = calloc(1, list_size);
    AUTO_FREE void *room = malloc(MAX_RUN_PAGES * PAGE_BYTES);
    if (!dumped || !room)
        return err_no_memory(e);
    if (find_data(dump, size, dumped, e) < 0)
        return err_code(e);
    if (ftruncate(kept, (off_t)(size + list_size)) < 0 ||
        io_read_at(kept, bits, list_size, size) < 0)
        return err_sys(e, "reading the list of a VM's written pages");
    for (struct run run = {0}; next_run(dumped, pages, &run);) {
        if (keep_run(dump, kept, run, room) < 0)
            return err_sys(e, "keeping a VM's written pages");
    }
    for (uint64_t i = 0; i < list_size; i++)
        bits[i] |= dumped[i];
    if (io_write_at(kept, bits, list_size, size) < 0 || punch(dump, 0, size) < 0)
        return err_sys(e, "listing a VM's written pages");
    return 0;
}

static int write_waiting(struct page_copier *copier, struct volume *volume, struct err *e)
{
    const struct run *runs = (const void *)copier->waiting_runs.bytes;
    const char *bytes = copier->waiting_bytes.bytes;
    for (size_t i = 0; i < copier->waiting_runs.length / sizeof *runs; bytes += runs[i++].length) {
        if ((bytes_are_zero(bytes, runs[i].length)
                 ? volume_zero(volume, runs[i].offset, runs[i].length, e)
                 : volume_write(volume, runs[i].offset, bytes, runs[i].length, e)) < 0)
            return err_code(e);
    }
    buf_truncate(&copier->waiting_runs, 0);
    buf_truncate(&copier->waiting_bytes, 0);
    return 0;
}

/* Reads the run from `start` on in `fd`. */
static int copy_run(struct page_copier *copier, struct volume *volume, int fd, uint64_t start,
                    struct run run, struct err *e)
{
    if (copier->waiting_bytes.length + run.length >= MAX_WAITING_BYTES &&
        write_waiting(copier, volume, e) < 0)
        return err_code(e);
    void *room = buf_extend(&copier->waiting_bytes, run.length);
    buf_add(&copier->waiting_runs, &run, sizeof run);
    if (!room || copier->waiting_runs.failed)
        return err_no_memory(e);
    if (io_read_at(fd, room, run.length, start + run.offset) < 0)
        return err_sys(e, "reading a VM's memory");
    return 0;
}

int page_copier_copy_written(struct page_copier *copier, struct volume *volume,
                             const struct disk_request *request, const struct message_fds *fds,
                             struct err *e)
{
    enum { PAGE_MAP_OR_DUMP, PAGES, WRITTEN, COUNT };
    uint64_t pages = request->memory_bytes / PAGE_BYTES;
    if (fds->count != COUNT || copier->written)
        return err_set(e, -EINVAL, "memory cannot be copied now");
    if (!(copier->written = calloc(1, pages / NBBY)))
        return err_no_memory(e);
    if ((request->kind == DISK_COPY_DUMPED
             ? keep_dumped(fds->fd[PAGE_MAP_OR_DUMP], fds->fd[PAGES], pages, copier->written, e)
             : find_written(fds->fd[PAGE_MAP_OR_DUMP], request->address, pages, copier->written,
                            e)) < 0)
        return err_code(e);
    for (struct run run = {0}; next_run(copier->written, pages, &run);) {
        if (copy_run(copier, volume, fds->fd[PAGES], request->address, run, e) < 0)
            return err_code(e);
    }
    if (io_write_at(fds->fd[WRITTEN], copier->written, pages / NBBY, 0) < 0)
        return err_sys(e, "listing a VM's written pages");
    return 0;
}

/* Copies the pages that the VM has as `file` has them, and that the parent has otherwise. */
static int copy_unwritten(struct page_copier *copier, struct volume *volume,
                          const struct disk_request *request, int file, int written_before,
                          struct err *e)
{
    uint64_t pages = request->memory_bytes / PAGE_BYTES;
    AUTO_FREE uint8_t *stale = calloc(1, pages / NBBY);
    if (!stale)
        return err_no_memory(e);
    if (written_before >= 0 && io_read_at(written_before, stale, pages / NBBY, 0) < 0)
        return err_sys(e, "reading the last snapshot's list of pages");
    if (request->parent_is_empty && file >= 0 &&
        find_data(file, request->memory_bytes, stale, e) < 0)
        return err_code(e);
    for (uint64_t i = 0; i < pages / NBBY; i++)
        stale[i] &= (uint8_t)~copier->written[i];
    for (struct run run = {0}; next_run(stale, pages, &run);) {
        if ((file >= 0 ? copy_run(copier, volume, file, 0, run, e)
                       : volume_zero(volume, run.offset, run.length, e)) < 0)
            return err_code(e);
    }
    return 0;
}

static int copy_state(struct volume *volume, uint64_t offset, int fd, struct err *e)
{
    AUTO_BUF struct buf state = {0};
    uint64_t room = volume_size(volume) - offset;
    if (file_read_fd(fd, room, &state, e) < 0 || volume_zero(volume, offset, room, e) < 0)
        return err_code(e);
    return volume_write(volume, offset, state.bytes, state.length, e);
}

int page_copier_copy_rest(struct page_copier *copier, struct volume *volume,
                          const struct disk_request *request, const struct message_fds *fds,
                          struct err *e)
{
    if (!copier->written || fds->count != 1u + request->has_file + request->has_written_before)
        return err_set(e, -EINVAL, "memory cannot be copied now");
    int file = request->has_file ? fds->fd[1] : -1;
    int written_before = request->has_written_before ? fds->fd[fds->count - 1] : -1;
    if (copy_unwritten(copier, volume, request, file, written_before, e) < 0 ||
        write_waiting(copier, volume, e) < 0)
        return err_code(e);
    buf_free(&copier->waiting_runs);
    buf_free(&copier->waiting_bytes);
    return copy_state(volume, request->memory_bytes, fds->fd[0], e);
}
