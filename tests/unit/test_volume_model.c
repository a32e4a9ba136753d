/*
 * Random operations on volumes, against plain arrays. FIRSTHAND_TEST_SEEDS=FIRST,LAST picks the
 * seeds.
 *
 * The arrays stand for a window that lies across the border between two of the tree's leaves.
 */
#include <stdio.h>

#include "base/text.h"
#include "disk_fixture.h"
#include "flaky_store.h"
#include "snapshot/tree.h"

#define WINDOW_BLOCKS 96
#define WINDOW_BYTES (WINDOW_BLOCKS * BLOCK_BYTES)
#define WINDOW_START ((uint64_t)(NODE_FANOUT - WINDOW_BLOCKS / 2) * BLOCK_BYTES)
#define STEPS 250
#define DISKS 3

struct modelled {
    struct test_volume disk;
    uint8_t now[WINDOW_BYTES], at_cut[WINDOW_BYTES];
};

struct world {
    struct disk_fixture *fixture;
    struct flaky_store flaky;
    unsigned folders;
    struct modelled disks[DISKS];
    uint8_t found[WINDOW_BYTES];
};

struct range {
    size_t start, length;
};

static struct range random_range(struct world *world)
{
    static const size_t grains[] = {1, 512, 4096, BLOCK_BYTES};
    static const size_t reaches[] = {9000, 200000, 200000, WINDOW_BYTES};
    size_t grain = grains[random_below(world->fixture, COUNT_OF(grains))];
    size_t length =
        random_below(world->fixture, reaches[random_below(world->fixture, COUNT_OF(reaches))] + 1);
    size_t start = random_below(world->fixture, WINDOW_BYTES - length + 1);
    return (struct range){start - start % grain, length - length % grain};
}

static void write_range(struct world *world, struct modelled *m)
{
    struct range range = random_range(world);
    if (random_below(world->fixture, 8) == 0)
        memset(m->now + range.start, 0, range.length);
    else
        fill_randomly(world->fixture, m->now + range.start, range.length);
    assert_succeeds(volume_write(m->disk.volume, WINDOW_START + range.start, m->now + range.start,
                                 range.length, &e));
}

static void zero_range(struct world *world, struct modelled *m)
{
    struct range range = random_range(world);
    memset(m->now + range.start, 0, range.length);
    assert_succeeds(volume_zero(m->disk.volume, WINDOW_START + range.start, range.length, &e));
}

static void check_range(struct world *world, struct modelled *m, struct range range)
{
    assert_succeeds(
        volume_read(m->disk.volume, WINDOW_START + range.start, world->found, range.length, &e));
    assert_true(memcmp(world->found, m->now + range.start, range.length) == 0);
}

static void read_range(struct world *world, struct modelled *m)
{
    check_range(world, m, random_range(world));
}

static void flush(struct world *world, struct modelled *m)
{
    assert_succeeds(volume_flush(m->disk.volume, &e));
}

static void rest(struct world *world, struct modelled *m)
{
    volume_rest(m->disk.volume);
}

/* Sometimes makes the store fill up, a few writes from now. */
static bool tempt_fate(struct world *world)
{
    bool doomed = random_below(world->fixture, 3) == 0;
    world->flaky.writes_left = doomed ? (int)random_below(world->fixture, 12) : -1;
    return doomed;
}

static void store_ahead(struct world *world, struct modelled *m)
{
    struct err e;
    bool doomed = tempt_fate(world);
    if (volume_store_ahead(m->disk.volume, CUT_IS_NEAR, &e) < 0)
        assert_true(doomed && e.code == -ENOSPC);
}

static void check_snapshot(struct world *world, const struct content_source *source,
                           const uint8_t *expected)
{
    AUTO(content_close_drop) struct content_reader *reader = NULL;
    uint64_t offset, stored_bytes = 0;
    int more;
    assert_succeeds(content_open(world->fixture->store, source, &reader, &e));
    for (size_t at = 0; at < WINDOW_BYTES; at += BLOCK_BYTES) {
        if (block_is_zero(expected + at))
            continue;
        assert_succeeds(more = content_next(reader, &offset, world->found, &e));
        assert_true(more && offset == WINDOW_START + at);
        assert_true(memcmp(world->found, expected + at, BLOCK_BYTES) == 0);
        stored_bytes += BLOCK_BYTES;
    }
    assert_succeeds(more = content_next(reader, &offset, world->found, &e));
    assert_false(more);
    assert_int_equal(source->root.own_bytes, stored_bytes);
}

static void recover(struct world *world, struct modelled *m)
{
    flush(world, m);
    test_volume_crash(&m->disk);
    assert_succeeds(test_volume_open(&m->disk, &world->flaky.store, &e));
    check_range(world, m, (struct range){0, WINDOW_BYTES});
}

static void start_disk(struct world *world, struct modelled *m, const struct content_source *parent)
{
    char folder[16];
    TEXT_FORMAT(folder, "disk%u", world->folders++);
    test_volume_init(&m->disk, world->fixture, folder, parent);
    assert_succeeds(test_volume_open(&m->disk, &world->flaky.store, &e));
}

static void fork_onto_another(struct world *world, const struct modelled *source)
{
    struct modelled *m = &world->disks[random_below(world->fixture, DISKS)];
    if (m == source)
        return;
    test_volume_free(&m->disk);
    memcpy(m->now, source->at_cut, WINDOW_BYTES);
    start_disk(world, m, &source->disk.parent);
}

/* Every way that a snapshot can end, while the guest goes on writing. */
static void snapshot(struct world *world, struct modelled *m)
{
    struct err failure;
    struct disk_stored stored;
    assert_succeeds(volume_cut(m->disk.volume, &e));
    memcpy(m->at_cut, m->now, WINDOW_BYTES);
    for (uint64_t left = random_below(world->fixture, 3); left > 0; left--)
        (left % 2 ? write_range : zero_range)(world, m);
    bool doomed = tempt_fate(world);
    if (volume_store(m->disk.volume, &stored, &failure) < 0) {
        assert_true(doomed && failure.code == -ENOSPC);
        return;
    }
    struct content_source made = m->disk.parent;
    made.root = stored.root;
    check_snapshot(world, &made, m->at_cut);

    enum { NOT_COMMITTED, CRASH_BEFORE_SETTLE, FORKED } fate = random_below(world->fixture, 6);
    if (fate == NOT_COMMITTED)
        return;
    id_mint(made.name, ID_SNAPSHOT);
    m->disk.parent = made;
    if (fate == CRASH_BEFORE_SETTLE)
        recover(world, m);
    else
        assert_succeeds(volume_settle(m->disk.volume, made.name, new_tag(), &e));
    if (fate == FORKED)
        fork_onto_another(world, m);
}

static void run_seed(struct disk_fixture *fixture, unsigned seed, unsigned *folders)
{
    static void (*const steps[])(struct world *, struct modelled *) = {
        write_range, write_range, write_range, write_range, write_range, zero_range,
        zero_range,  read_range,  read_range,  read_range,  flush,       rest,
        store_ahead, store_ahead, snapshot,    snapshot,    recover};
    AUTO_FREE struct world *world = calloc(1, sizeof *world);
    assert_non_null(world);
    print_message("seed %u\n", seed);
    fixture->random = seed;
    world->fixture = fixture;
    world->folders = *folders;
    flaky_store_init(&world->flaky, fixture->store, seed % 2);
    struct content_source image = import_image(fixture, WINDOW_START + WINDOW_BYTES, "", 0);
    for (size_t i = 0; i < DISKS; i++)
        start_disk(world, &world->disks[i], &image);
    for (int step = 0; step < STEPS; step++) {
        struct modelled *m = &world->disks[random_below(fixture, DISKS)];
        steps[random_below(fixture, COUNT_OF(steps))](world, m);
    }
    for (size_t i = 0; i < DISKS; i++) {
        recover(world, &world->disks[i]);
        test_volume_free(&world->disks[i].disk);
    }
    *folders = world->folders;
}

static void volumes_behave_as_plain_arrays_do(void **state)
{
    unsigned long first = 1, last = 6;
    char *seeds = getenv("FIRSTHAND_TEST_SEEDS");
    if (seeds) {
        first = strtoul(seeds, &seeds, 10);
        last = *seeds == ',' ? strtoul(seeds + 1, NULL, 10) : first;
    }
    for (unsigned seed = (unsigned)first, folders = 0; seed <= last; seed++)
        run_seed(*state, seed, &folders);
}

int main(void)
{
    const struct CMUnitTest tests[] = {disk_test(volumes_behave_as_plain_arrays_do)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
