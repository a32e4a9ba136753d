#include "disk/overlay.h"

#include <fcntl.h>
#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/reader.h"
#include "base/text.h"
#include "base/units.h"
#include "disk/budget.h"

#define OVERLAY_FORMAT_VERSION 1
#define MAP_OFFSET PAGE_BYTES
#define DATA_ALIGNMENT (2 * MIB)
#define WRITE_BACK_STEP (8 * MIB)

#define NAMED_PREFIX "overlay-"
#define DRAFT_PREFIX "draft-"
#define FILE_NAME_SIZE 32

static const char magic[8] = "FHOVER\r\n";

static const char *file_name(char out[static FILE_NAME_SIZE], uint64_t number, bool named)
{
    text_format(out, FILE_NAME_SIZE, "%s%" PRIu64, named ? NAMED_PREFIX : DRAFT_PREFIX, number);
    return out;
}

static uint64_t map_offset(uint64_t sector)
{
    return MAP_OFFSET + sector * MAP_SECTOR_BLOCKS * sizeof(uint16_t);
}

static uint64_t map_sectors(const struct overlay *overlay)
{
    return howmany(overlay->header.disk_size / BLOCK_BYTES, MAP_SECTOR_BLOCKS);
}

static uint64_t data_offset(const struct overlay *overlay, uint64_t offset)
{
    return howmany(map_offset(map_sectors(overlay)), DATA_ALIGNMENT) * DATA_ALIGNMENT + offset;
}

int overlay_header_parse(const void *bytes, size_t length, struct overlay_header *out,
                         struct err *e)
{
    struct reader r = rd_over(bytes, length);
    char found[sizeof magic];
    uint8_t checksum[HASH_BYTES], expected[HASH_BYTES];
    rd_copy(&r, found, sizeof found);
    uint32_t version = rd_u32(&r), writer = rd_u32(&r);
    out->disk_size = rd_u64(&r);
    rd_copy(&r, out->project, ID_SIZE);
    rd_copy(&r, out->parent, ID_SIZE);
    rd_copy(&r, checksum, sizeof checksum);
    if (rd_finish(&r) < 0 || memcmp(found, magic, sizeof magic) != 0)
        return err_set(e, -EBADMSG, "it is not an overlay");
    if (version != OVERLAY_FORMAT_VERSION)
        return err_set(e, -EBADMSG, "it has the unknown format version %u", version);
    if (!SHA256(bytes, length - HASH_BYTES, expected) ||
        memcmp(checksum, expected, HASH_BYTES) != 0 || writer > WRITER_GUEST_KERNEL ||
        out->project[ID_SIZE - 1] || out->parent[ID_SIZE - 1] || out->disk_size % BLOCK_BYTES ||
        out->disk_size > TREE_MAX_DISK_BYTES)
        return err_set(e, -EBADMSG, "its header is damaged");
    out->writer = writer;
    return 0;
}

static int write_header(struct overlay *overlay, struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    uint8_t checksum[HASH_BYTES];
    buf_add(&bytes, magic, sizeof magic);
    buf_add_u32(&bytes, OVERLAY_FORMAT_VERSION);
    buf_add_u32(&bytes, overlay->header.writer);
    buf_add_u64(&bytes, overlay->header.disk_size);
    buf_add(&bytes, overlay->header.project, ID_SIZE);
    buf_add(&bytes, overlay->header.parent, ID_SIZE);
    if (!SHA256((const uint8_t *)buf_text(&bytes), bytes.length, checksum))
        return err_set(e, -EIO, "OpenSSL could not hash an overlay's header");
    buf_add(&bytes, checksum, sizeof checksum);
    if (buf_check(&bytes, e) < 0)
        return err_code(e);
    if (io_write_at(overlay->fd, bytes.bytes, bytes.length, 0) < 0)
        return err_sys(e, "writing an overlay's header");
    return 0;
}

static int overlay_open(int dir_fd, uint64_t number, bool named, struct overlay **out,
                        struct err *e)
{
    char name[FILE_NAME_SIZE];
    int flags = O_NOFOLLOW | O_CLOEXEC | (named ? O_RDONLY : O_RDWR | O_CREAT | O_EXCL);
    AUTO_FD int fd = openat(dir_fd, file_name(name, number, named), flags, 0600);
    if (fd < 0)
        return err_sys(e, "opening %s", name);
    if (!(*out = malloc(sizeof **out)))
        return err_no_memory(e);
    **out =
        (struct overlay){.number = number, .dir_fd = dir_fd, .fd = fd_take(&fd), .named = named};
    return 0;
}

int overlay_create(int dir_fd, uint64_t number, const struct overlay_header *header,
                   struct overlay **out, struct err *e)
{
    AUTO(overlay_close_drop) struct overlay *overlay = NULL;
    if (overlay_open(dir_fd, number, false, &overlay, e) < 0)
        return err_code(e);
    overlay->header = *header;
    if (ftruncate(overlay->fd, (off_t)data_offset(overlay, header->disk_size)) < 0)
        return err_sys(e, "sizing an overlay");
    if (block_map_new(header->disk_size / BLOCK_BYTES, &overlay->map, e) < 0)
        return err_code(e);
    *out = TAKE(overlay);
    return 0;
}

void overlay_close(struct overlay *overlay)
{
    while (overlay) {
        char name[FILE_NAME_SIZE];
        AUTO_FREE struct overlay *closing = overlay;
        overlay = closing->older;
        if (!closing->named)
            unlinkat(closing->dir_fd, file_name(name, closing->number, false), 0);
        block_map_free_drop(&closing->map);
        buf_free(&closing->unwritten);
        fd_drop(&closing->fd);
    }
}

int overlay_unlink(struct overlay *overlay, struct err *e)
{
    char name[FILE_NAME_SIZE];
    file_name(name, overlay->number, overlay->named);
    if ((unlinkat(overlay->dir_fd, name, 0) < 0 && errno != ENOENT) ||
        (overlay->named && fsync(overlay->dir_fd) < 0))
        return err_sys(e, "removing %s", name);
    return 0;
}

static int load(struct overlay *overlay, struct err *e)
{
    uint8_t header[OVERLAY_HEADER_BYTES];
    struct stat status;
    if (fstat(overlay->fd, &status) < 0 || io_read_at(overlay->fd, header, sizeof header, 0) < 0)
        return err_sys(e, "reading its header");
    if (overlay_header_parse(header, sizeof header, &overlay->header, e) < 0 ||
        block_map_new(overlay->header.disk_size / BLOCK_BYTES, &overlay->map, e) < 0)
        return err_code(e);
    if ((uint64_t)status.st_size != data_offset(overlay, overlay->header.disk_size))
        return err_set(e, -EBADMSG, "it has the wrong length");
    for (struct map_sector sector = {0}; sector.number < map_sectors(overlay); sector.number++) {
        if (io_read_at(overlay->fd, sector.masks, sizeof sector.masks, map_offset(sector.number)))
            return err_sys(e, "reading its map");
        if (block_map_load(overlay->map, &sector, e) < 0)
            return err_code(e);
    }
    /* The overlay's writer may have died in a sync, and data that is served now must be durable. */
    if (fdatasync(overlay->fd) < 0 || fsync(overlay->dir_fd) < 0)
        return err_sys(e, "syncing it");
    return 0;
}

static int recover_file(void *context, int dir_fd, const char *name, struct err *e)
{
    if (text_after(name, DRAFT_PREFIX))
        return unlinkat(dir_fd, name, 0) < 0 ? err_sys(e, "removing %s", name) : 0;
    uint64_t number;
    const char *digits = text_after(name, NAMED_PREFIX);
    if (!digits || !text_to_u64(digits, &number))
        return 0;
    AUTO(overlay_close_drop) struct overlay *overlay = NULL;
    if (overlay_open(dir_fd, number, true, &overlay, e) < 0 || load(overlay, e) < 0)
        return err_wrap(e, "recovering %s", name);

    struct overlay **place = context;
    while (*place && (*place)->number > number)
        place = &(*place)->older;
    overlay->older = *place;
    *place = TAKE(overlay);
    return 0;
}

int overlay_recover(int dir_fd, struct overlay **newest, struct err *e)
{
    AUTO(overlay_close_drop) struct overlay *found = NULL;
    if (dir_each(dir_fd, recover_file, &found, e) < 0)
        return err_code(e);
    *newest = TAKE(found);
    return 0;
}

int overlay_read(struct overlay *overlay, uint64_t offset, void *out, size_t length, struct err *e)
{
    if (io_read_at(overlay->fd, out, length, data_offset(overlay, offset)) < 0)
        return err_sys(e, "reading an overlay");
    return 0;
}

/* `dirty` is set last, so that a sync which clears it also finds the change in the map. */
static int conclude(struct overlay *overlay, uint64_t offset, uint64_t length,
                    enum page_change change, int result, struct err *e)
{
    if (result < 0)
        result = err_sys(e, "writing to an overlay");
    block_map_record(overlay->map, offset, length, result < 0 ? PAGES_DISTURBED : change);
    overlay->dirty = true;
    return result;
}

int overlay_write(struct overlay *overlay, uint64_t offset, const void *bytes, size_t length,
                  struct err *e)
{
    if (block_map_reserve(overlay->map, offset, length, e) < 0)
        return err_code(e);
    overlay->bytes_since_write_back += length;
    int result = io_write_at(overlay->fd, bytes, length, data_offset(overlay, offset));
    return conclude(overlay, offset, length, PAGES_WRITTEN, result, e);
}

int overlay_zero(struct overlay *overlay, uint64_t offset, uint64_t length, struct err *e)
{
    if (block_map_reserve(overlay->map, offset, length, e) < 0)
        return err_code(e);
    int result =
        (int)TEMP_FAILURE_RETRY(fallocate(overlay->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                                          (off_t)data_offset(overlay, offset), (off_t)length));
    return conclude(overlay, offset, length, PAGES_ZEROED, result, e);
}

void overlay_write_back(struct overlay *overlay)
{
    if (overlay->bytes_since_write_back >= WRITE_BACK_STEP &&
        atomic_exchange(&overlay->bytes_since_write_back, 0) >= WRITE_BACK_STEP)
        sync_file_range(overlay->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

static int write_map(struct overlay *overlay, struct err *e)
{
    const struct map_sector *sector = (const void *)overlay->unwritten.bytes;
    for (size_t left = overlay->unwritten.length / sizeof *sector; left > 0; left--, sector++)
        if (io_write_at(overlay->fd, sector->masks, sizeof sector->masks,
                        map_offset(sector->number)))
            return err_sys(e, "writing an overlay's map");
    return 0;
}

/* The kernel reports a lost write only once, so a second sync would wrongly succeed. */
static int fail_for_good(struct overlay *overlay, int code)
{
    return overlay->sync_failure = code;
}

static int sync_contents(struct overlay *overlay, struct err *e)
{
    if (fdatasync(overlay->fd) < 0)
        return fail_for_good(overlay, err_sys(e, "syncing an overlay"));
    return 0;
}

/* Nobody reads a draft after a crash, so its header, map and data need no order among them. */
static int sync_draft(struct overlay *overlay, struct err *e)
{
    char draft[FILE_NAME_SIZE], name[FILE_NAME_SIZE];
    if (write_header(overlay, e) < 0 || write_map(overlay, e) < 0 || sync_contents(overlay, e) < 0)
        return err_code(e);
    if (renameat(overlay->dir_fd, file_name(draft, overlay->number, false), overlay->dir_fd,
                 file_name(name, overlay->number, true)) < 0)
        return err_sys(e, "renaming %s", draft);
    overlay->named = true;
    if (fsync(overlay->dir_fd) < 0)
        return fail_for_good(overlay, err_sys(e, "syncing the overlays' directory"));
    return 0;
}

static int sync_changes(struct overlay *overlay, struct err *e)
{
    /* The changes are taken before the sync, since a page mapped later may not be durable yet. */
    if (block_map_take_changes(overlay->map, &overlay->unwritten, e) < 0)
        return err_code(e);
    if (!overlay->named)
        return sync_draft(overlay, e);
    if (sync_contents(overlay, e) < 0 || write_map(overlay, e) < 0)
        return err_code(e);
    return overlay->unwritten.length > 0 ? sync_contents(overlay, e) : 0;
}

int overlay_sync(struct overlay *overlay, struct err *e)
{
    if (overlay->sync_failure)
        return err_set(e, means_disk_is_full(overlay->sync_failure) ? -ENOSPC : -EIO,
                       "an earlier sync of this overlay failed");
    if (!atomic_exchange(&overlay->dirty, false))
        return 0;
    int result = sync_changes(overlay, e);
    if (means_disk_is_full(result)) {
        overlay->dirty = true;
        return result;
    }
    buf_free(&overlay->unwritten);
    return result < 0 ? fail_for_good(overlay, result) : 0;
}
