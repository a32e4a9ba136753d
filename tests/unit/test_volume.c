/* What the model cannot see: tags, sizes, the order of syncs, damaged overlays, and threads. */
#include <fcntl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "disk/block_map.h"
#include "disk_fixture.h"
#include "flaky_store.h"
#include "snapshot/layout.h"

#define DISK_BYTES (48 * MIB)

static uint8_t expected[DISK_BYTES], found[DISK_BYTES];

/* The volume's calls land here first: 's' for a sync, 'm' for a write to a map, 'd' for other
 * writes. */
static struct {
    bool on, fail_syncs;
    char calls[64];
} trace;

static void note_call(char call)
{
    if (trace.on)
        trace.calls[strlen(trace.calls)] = call;
}

int fdatasync(int fd)
{
    note_call('s');
    errno = EIO;
    return trace.fail_syncs ? -1 : (int)syscall(SYS_fdatasync, fd);
}

ssize_t pwrite(int fd, const void *bytes, size_t length, off_t offset)
{
    note_call(offset < (off_t)MIB ? 'm' : 'd');
    return syscall(SYS_pwrite64, fd, bytes, length, offset);
}

static void open_new(struct disk_fixture *fixture, struct store *store, struct test_volume *disk)
{
    memset(expected, 0, sizeof expected);
    fill_randomly(fixture, expected, MIB);
    struct content_source image = import_image(fixture, DISK_BYTES, expected, MIB);
    test_volume_init(disk, fixture, "overlays", &image);
    assert_succeeds(test_volume_open(disk, store, &e));
}

static void scribble(struct disk_fixture *fixture, struct test_volume *disk, size_t offset,
                     size_t length)
{
    random_fill(expected + offset, length);
    assert_succeeds(volume_write(disk->volume, offset, expected + offset, length, &e));
}

static void assert_parent_as_expected(struct disk_fixture *fixture, const struct test_volume *disk)
{
    memset(found, 0, sizeof found);
    assert_succeeds(read_content(fixture->store, &disk->parent, found, &e));
    assert_true(memcmp(found, expected, DISK_BYTES) == 0);
}

struct tally {
    const char *project;
    struct pack_tag tag;
    uint64_t tagged_bytes;
};

static int tally_pack(void *context, const char *key, uint64_t size, struct err *e)
{
    struct tally *tally = context;
    struct pack_id pack;
    if (layout_parse_pack_key(key, tally->project, &pack) &&
        memcmp(&pack.tag, &tally->tag, sizeof pack.tag) == 0)
        tally->tagged_bytes += size;
    return 0;
}

static uint64_t bytes_under_tag(struct disk_fixture *fixture, const struct test_volume *disk,
                                struct pack_tag tag)
{
    struct tally tally = {disk->parent.project.id, tag, 0};
    assert_succeeds(store_list(fixture->store, "projects/", tally_pack, &tally, &e));
    return tally.tagged_bytes;
}

static void only_changed_blocks_are_stored_and_under_the_current_tag(void **state)
{
    struct disk_fixture *fixture = *state;
    struct test_volume disk;
    struct disk_stored stored;
    open_new(fixture, fixture->store, &disk);
    scribble(fixture, &disk, 2 * MIB, 4 * MIB);
    test_volume_snapshot(&disk);
    scribble(fixture, &disk, BLOCK_BYTES - 1, 2);
    assert_succeeds(volume_zero(disk.volume, 2 * MIB, MIB, &e));
    assert_succeeds(volume_cut(disk.volume, &e));
    assert_succeeds(volume_store(disk.volume, &stored, &e));
    assert_int_equal(stored.root.own_bytes, 3 * MIB + 2 * BLOCK_BYTES);
    assert_int_equal(stored.pack_bytes, bytes_under_tag(fixture, &disk, disk.tag));
    assert_in_range(stored.pack_bytes, 1, 3 * BLOCK_BYTES);
    test_volume_free(&disk);
}

static void what_was_stored_ahead_or_before_a_failure_is_not_stored_again(void **state)
{
    struct disk_fixture *fixture = *state;
    struct flaky_store flaky;
    struct test_volume disk;
    struct disk_stored stored;
    flaky_store_init(&flaky, fixture->store, false);
    open_new(fixture, &flaky.store, &disk);
    scribble(fixture, &disk, 0, 40 * MIB);
    assert_succeeds(volume_store_ahead(disk.volume, CUT_IS_NEAR, &e));
    struct pack_tag tag = disk.tag;
    assert_in_range(bytes_under_tag(fixture, &disk, tag), 30 * MIB, 39 * MIB);

    scribble(fixture, &disk, 5, 5);
    flaky.writes_left = 0;
    assert_succeeds(volume_cut(disk.volume, &e));
    assert_fails_with(volume_store(disk.volume, &stored, &e), -ENOSPC, "filled the store");
    assert_fails_with(volume_settle(disk.volume, "snap", tag, &e), -EINVAL, "not been stored");
    flaky.writes_left = -1;
    test_volume_snapshot(&disk);
    assert_in_range(bytes_under_tag(fixture, &disk, tag), 40 * MIB, 41 * MIB);
    assert_parent_as_expected(fixture, &disk);
    test_volume_free(&disk);
}

static void a_flush_syncs_the_data_before_it_writes_the_map(void **state)
{
    struct disk_fixture *fixture = *state;
    struct test_volume disk;
    open_new(fixture, fixture->store, &disk);
    scribble(fixture, &disk, 0, PAGE_BYTES);
    assert_succeeds(volume_flush(disk.volume, &e));
    trace.on = true;
    for (int round = 0; round < 2; round++) {
        scribble(fixture, &disk, PAGE_BYTES, PAGE_BYTES);
        assert_succeeds(volume_flush(disk.volume, &e));
        assert_succeeds(volume_flush(disk.volume, &e));
    }
    trace.on = false;
    assert_string_equal(trace.calls, "dsms"
                                     "ds");
    test_volume_free(&disk);
}

static void after_a_failed_sync_no_flush_succeeds_until_a_snapshot(void **state)
{
    struct disk_fixture *fixture = *state;
    struct test_volume disk;
    open_new(fixture, fixture->store, &disk);
    scribble(fixture, &disk, 0, PAGE_BYTES);
    trace.fail_syncs = true;
    assert_fails_with(volume_flush(disk.volume, &e), -EIO, "syncing an overlay");
    trace.fail_syncs = false;
    assert_fails_with(volume_flush(disk.volume, &e), -EIO, "earlier sync");
    test_volume_snapshot(&disk);
    assert_succeeds(volume_flush(disk.volume, &e));
    test_volume_free(&disk);
}

static void a_foreign_or_damaged_overlay_is_refused_and_kept(void **state)
{
    struct disk_fixture *fixture = *state;
    struct test_volume disk;
    open_new(fixture, fixture->store, &disk);
    scribble(fixture, &disk, 0, PAGE_BYTES);
    assert_succeeds(volume_flush(disk.volume, &e));
    test_volume_crash(&disk);

    id_mint(disk.parent.project.id, ID_PROJECT);
    assert_fails_with(test_volume_open(&disk, fixture->store, &e), -EBADMSG, "another project");
    assert_int_equal(scratch_shell(fixture->scratch, "truncate -s -1 overlays/overlay-1"), 0);
    assert_fails_with(test_volume_open(&disk, fixture->store, &e), -EBADMSG, "wrong length");
    assert_int_equal(
        scratch_shell(
            fixture->scratch,
            "printf '\\1' | dd of=overlays/overlay-1 bs=1 seek=12 conv=notrunc status=none"),
        0);
    assert_fails_with(test_volume_open(&disk, fixture->store, &e), -EBADMSG, "header is damaged");
    assert_int_equal(faccessat(disk.dir_fd, "overlay-1", F_OK, 0), 0);
    test_volume_free(&disk);
}

static void ranges_outside_the_disk_are_refused(void **state)
{
    struct disk_fixture *fixture = *state;
    struct test_volume disk;
    open_new(fixture, fixture->store, &disk);
    assert_fails_with(volume_read(disk.volume, DISK_BYTES, found, 1, &e), -EINVAL, "within");
    assert_fails_with(volume_write(disk.volume, UINT64_MAX, found, 2, &e), -EINVAL, "within");
    assert_fails_with(volume_zero(disk.volume, 1, UINT64_MAX, &e), -EINVAL, "within");
    test_volume_free(&disk);
}

#define RING_BLOCKS 100

struct racer {
    struct volume *volume;
    atomic_bool stop;
    _Atomic uint64_t written;
};

/* Write number n fills block n % RING_BLOCKS with copies of n. */
static void *write_in_a_ring(void *context)
{
    struct racer *racer = context;
    uint64_t block[BLOCK_BYTES / sizeof(uint64_t)];
    struct err e;
    for (uint64_t n = 1; !racer->stop; racer->written = n++) {
        for (size_t i = 0; i < COUNT_OF(block); i++)
            block[i] = n;
        if (volume_write(racer->volume, n % RING_BLOCKS * BLOCK_BYTES, block, sizeof block, &e) < 0)
            abort();
    }
    return NULL;
}

static void *store_ahead_without_pause(void *context)
{
    struct racer *racer = context;
    struct err e;
    for (; !racer->stop; clock_sleep_ms(1))
        if (volume_store_ahead(racer->volume, CUT_IS_NEAR, &e) < 0)
            abort();
    return NULL;
}

static void assert_ring_is_of_one_moment(uint64_t at_least)
{
    uint64_t oldest = UINT64_MAX, newest = 0;
    for (const uint8_t *block = found; block < found + RING_BLOCKS * BLOCK_BYTES;
         block += BLOCK_BYTES) {
        uint64_t n;
        memcpy(&n, block, sizeof n);
        assert_true(memcmp(block, block + sizeof n, BLOCK_BYTES - sizeof n) == 0);
        oldest = n < oldest ? n : oldest;
        newest = n > newest ? n : newest;
    }
    assert_int_equal(newest - oldest, RING_BLOCKS - 1);
    assert_true(newest >= at_least);
}

static void a_snapshot_of_a_busy_disk_shows_one_moment(void **state)
{
    struct disk_fixture *fixture = *state;
    struct test_volume disk;
    open_new(fixture, fixture->store, &disk);
    struct racer racer = {.volume = disk.volume};
    pthread_t writer, storer;
    assert_int_equal(pthread_create(&writer, NULL, write_in_a_ring, &racer), 0);
    assert_int_equal(pthread_create(&storer, NULL, store_ahead_without_pause, &racer), 0);
    for (int round = 0; round < 15; round++) {
        uint64_t goal = racer.written + 3 * RING_BLOCKS;
        while (racer.written < goal)
            clock_sleep_ms(1);
        test_volume_snapshot(&disk);
        assert_succeeds(read_content(fixture->store, &disk.parent, found, &e));
        assert_ring_is_of_one_moment(goal);
    }
    racer.stop = true;
    pthread_join(writer, NULL);
    pthread_join(storer, NULL);
    test_volume_free(&disk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        disk_test(only_changed_blocks_are_stored_and_under_the_current_tag),
        disk_test(what_was_stored_ahead_or_before_a_failure_is_not_stored_again),
        disk_test(a_flush_syncs_the_data_before_it_writes_the_map),
        disk_test(after_a_failed_sync_no_flush_succeeds_until_a_snapshot),
        disk_test(a_foreign_or_damaged_overlay_is_refused_and_kept),
        disk_test(ranges_outside_the_disk_are_refused),
        disk_test(a_snapshot_of_a_busy_disk_shows_one_moment),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
