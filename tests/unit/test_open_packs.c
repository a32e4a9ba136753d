/* What the daemon makes of the tree and the packs that a disk server says it has stored. */
#include "base/units.h"
#include "disk/volume.h"
#include "disk_fixture.h"
#include "snapshot/open_packs.h"
#include "snapshot/tree.h"

#define DISK_BYTES (512 * MIB) /* two levels of nodes */
#define FILE_BYTES (8 * MIB)

static uint8_t bytes[FILE_BYTES];

struct stored_disk {
    struct test_volume disk;
    struct open_packs packs;
    struct disk_stored said;
};

static void open_disk(struct disk_fixture *fixture, struct stored_disk *out)
{
    random_fill(bytes, sizeof bytes);
    struct content_source image = import_image(fixture, DISK_BYTES, bytes, MIB);
    test_volume_init(&out->disk, fixture, "overlays", &image);
    assert_succeeds(test_volume_open(&out->disk, fixture->store, &e));
    assert_succeeds(volume_write(out->disk.volume, 300 * MIB, bytes, FILE_BYTES, &e));
}

static void store(struct disk_fixture *fixture, struct stored_disk *stored)
{
    struct test_volume *disk = &stored->disk;
    stored->packs = (struct open_packs){fixture->store, disk->parent.project.id, disk->tag};
    assert_succeeds(volume_cut(disk->volume, &e));
    assert_succeeds(volume_store(disk->volume, &stored->said, &e));
}

static int grant(void *context, uint64_t length, struct err *e)
{
    return 0;
}

static int accept_root(struct stored_disk *stored, struct tree_root root, struct derived_tree *out,
                       struct err *e)
{
    *out = (struct derived_tree){.parent = &stored->disk.parent, .root = root, .meter = grant};
    return open_packs_accept(&stored->packs, out, e);
}

static void sizes_are_counted_from_the_tree_whatever_the_server_says(void **state)
{
    struct stored_disk stored;
    struct derived_tree tree;
    int64_t listed;
    open_disk(*state, &stored);
    test_volume_snapshot(&stored.disk);
    assert_succeeds(volume_zero(stored.disk.volume, 300 * MIB, 3 * MIB, &e));
    assert_succeeds(volume_write(stored.disk.volume, 0, bytes + MIB, MIB, &e));
    store(*state, &stored);
    struct tree_root lie = stored.said.root;
    lie.own_bytes = lie.disk_size = 1;

    assert_succeeds(accept_root(&stored, lie, &tree, &e));

    assert_int_equal(tree.root.own_bytes, FILE_BYTES - 3 * MIB + MIB);
    assert_memory_equal(&tree.root, &stored.said.root, sizeof tree.root);
    assert_succeeds(open_packs_measure(&stored.packs, &listed, &e));
    assert_int_equal(tree.cost, listed);
    assert_in_range(listed, MIB, MIB + 64 * KIB);
    test_volume_free(&stored.disk);
}

static void a_root_that_is_not_in_the_tags_packs_is_refused(void **state)
{
    struct stored_disk stored;
    struct derived_tree tree;
    open_disk(*state, &stored);
    test_volume_snapshot(&stored.disk);
    struct tree_root older = stored.disk.parent.root;
    assert_succeeds(volume_write(stored.disk.volume, 0, bytes, MIB, &e));
    test_volume_snapshot(&stored.disk);
    assert_succeeds(volume_write(stored.disk.volume, MIB, bytes, MIB, &e));
    store(*state, &stored);

    struct tree_root lies[] = {older, stored.said.root, stored.said.root, stored.said.root,
                               stored.said.root};
    lies[1].locator.origin = 77;
    lies[2].locator.entry = UINT32_MAX;
    lies[3].locator.pack.random[0] ^= 1;
    lies[4].hash[0] ^= 1;
    for (size_t i = 0; i < COUNT_OF(lies); i++)
        assert_fails_with(accept_root(&stored, lies[i], &tree, &e), -EBADMSG, "checking the tree");
    assert_succeeds(accept_root(&stored, stored.said.root, &tree, &e));
    test_volume_free(&stored.disk);
}

static void blocks_that_were_stored_ahead_in_vain_are_not_kept(void **state)
{
    struct disk_fixture *fixture = *state;
    struct stored_disk stored;
    struct derived_tree tree;
    int64_t listed;
    open_disk(fixture, &stored);
    struct volume *volume = stored.disk.volume;
    assert_int_equal(volume_store_ahead(volume, CUT_IS_NEAR, &(struct err){0}), 1);
    assert_succeeds(volume_commit_ahead(volume, &e));
    assert_succeeds(volume_write(volume, 300 * MIB, bytes, FILE_BYTES, &e));
    assert_int_equal(volume_store_ahead(volume, CUT_IS_NEAR, &(struct err){0}), 1);
    assert_succeeds(volume_zero(volume, 301 * MIB, FILE_BYTES, &e));
    store(fixture, &stored);

    assert_succeeds(accept_root(&stored, stored.said.root, &tree, &e));

    assert_succeeds(open_packs_measure(&stored.packs, &listed, &e));
    assert_int_equal(tree.cost, listed);
    assert_in_range(listed, MIB, MIB + 64 * KIB);
    struct content_source snapshot = stored.disk.parent;
    snapshot.root = tree.root;
    assert_succeeds(read_content(fixture->store, &snapshot, NULL, &e));
    test_volume_free(&stored.disk);
}

static void a_store_past_the_budget_fails_and_can_start_over(void **state)
{
    struct disk_fixture *fixture = *state;
    struct stored_disk stored;
    struct derived_tree tree;
    open_disk(fixture, &stored);
    struct test_volume *disk = &stored.disk;
    struct open_packs packs = {fixture->store, disk->parent.project.id, disk->tag};
    disk->budget.store.allowed = FILE_BYTES / 2;
    disk->budget.kept_for_snapshots = FILE_BYTES / 2 - 1;
    volume_store_ahead(disk->volume, CUT_IS_NEAR, &(struct err){0});
    assert_succeeds(volume_commit_ahead(disk->volume, &e));
    assert_succeeds(volume_cut(disk->volume, &e));
    assert_fails_with(volume_store(disk->volume, &stored.said, &e), OVER_QUOTA, "stored quota");

    assert_succeeds(volume_forget_packs(disk->volume, &e));
    assert_succeeds(open_packs_remove(&packs, &e));
    disk->budget.store.allowed = INT64_MAX;
    store(fixture, &stored);

    assert_succeeds(accept_root(&stored, stored.said.root, &tree, &e));
    assert_int_equal(tree.root.own_bytes, FILE_BYTES);
    test_volume_free(disk);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        disk_test(sizes_are_counted_from_the_tree_whatever_the_server_says),
        disk_test(a_root_that_is_not_in_the_tags_packs_is_refused),
        disk_test(blocks_that_were_stored_ahead_in_vain_are_not_kept),
        disk_test(a_store_past_the_budget_fails_and_can_start_over),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
