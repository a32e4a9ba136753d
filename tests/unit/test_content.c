/* Packs and trees: what is stored comes back, matches fs-verity, and cannot be altered unseen. */
#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "disk_fixture.h"
#include "flaky_store.h"
#include "snapshot/layout.h"
#include "snapshot/node.h"
#include "snapshot/record.h"
#include "snapshot/tree.h"

#define DATA_BLOCKS 12
#define DATA_BYTES (DATA_BLOCKS * BLOCK_BYTES)

static uint8_t data[DATA_BYTES], found[DATA_BYTES];

static struct content_source import_data(struct disk_fixture *fixture)
{
    for (size_t at = 0; at < DATA_BYTES; at += BLOCK_BYTES)
        fill_randomly(fixture, data + at, BLOCK_BYTES);
    return import_image(fixture, DATA_BYTES, data, DATA_BYTES);
}

static void assert_checksum_is_fsveritys(struct disk_fixture *fixture, const struct tree_root *root)
{
    char checksum[CHECKSUM_SIZE], script[256];
    TEXT_FORMAT(script,
                "test \"fsverity-$(fsverity digest --block-size=65536 disk.img)\" = '%s disk.img'",
                record_checksum(checksum, root));
    assert_int_equal(scratch_shell(fixture->scratch, script), 0);
}

static void the_checksum_is_the_fsverity_digest_at_every_edge_size(void **state)
{
    static const uint64_t sizes[] = {
        1, 2, NODE_FANOUT - 1, NODE_FANOUT, NODE_FANOUT + 1, 2 * NODE_FANOUT + 5};
    struct disk_fixture *fixture = *state;
    fill_randomly(fixture, data, BLOCK_BYTES);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t size = sizes[i] * BLOCK_BYTES;
        struct content_source image = import_image(fixture, size, data, i % 2 ? 0 : 1000);
        assert_checksum_is_fsveritys(fixture, &image.root);

        /* And so is that of a tree derived from it, with a change at the very end. */
        struct test_volume disk;
        test_volume_init(&disk, fixture, image.name, &image);
        assert_succeeds(test_volume_open(&disk, fixture->store, &e));
        assert_succeeds(volume_write(disk.volume, size - 3, "end", 3, &e));
        test_volume_snapshot(&disk);
        AUTO_FD int fd = openat(fixture->scratch->fd, "disk.img", O_WRONLY);
        assert_int_equal(io_write_at(fd, "end", 3, size - 3), 0);
        assert_checksum_is_fsveritys(fixture, &disk.parent.root);
        test_volume_free(&disk);
    }
}

static void the_largest_disk_returns_to_its_empty_root_when_zeroed(void **state)
{
    struct disk_fixture *fixture = *state;
    struct content_source image = import_image(fixture, TREE_MAX_DISK_BYTES, "", 0);
    struct test_volume disk;
    test_volume_init(&disk, fixture, "overlays", &image);
    assert_succeeds(test_volume_open(&disk, fixture->store, &e));
    assert_succeeds(volume_write(disk.volume, TIB - 2, "span", 4, &e));
    test_volume_snapshot(&disk);
    assert_int_equal(disk.parent.root.own_bytes, 2 * BLOCK_BYTES);
    assert_succeeds(volume_read(disk.volume, TIB - 3, found, 6, &e));
    assert_memory_equal(found, "\0span\0", 6);

    assert_succeeds(volume_zero(disk.volume, 0, TREE_MAX_DISK_BYTES, &e));
    test_volume_snapshot(&disk);
    assert_int_equal(disk.parent.root.own_bytes, 0);
    assert_int_equal(disk.parent.root.locator.origin, ORIGIN_ZERO);
    assert_memory_equal(disk.parent.root.hash, image.root.hash, HASH_BYTES);
    test_volume_free(&disk);
}

static void sizes_that_no_tree_has_are_refused(void **state)
{
    static const uint64_t sizes[] = {0, BLOCK_BYTES + 1, TREE_MAX_DISK_BYTES + BLOCK_BYTES};
    struct tree *tree;
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        assert_fails_with(tree_open(NULL, &(struct tree_root){.disk_size = sizes[i]}, &tree, &e),
                          -EINVAL, "steps of 64 KiB");
}

static void a_disk_that_looks_like_qcow2_is_kept_as_raw_bytes(void **state)
{
    /* Version 3, with a backing file named at offset 32. */
    static const char header[] = "QFI\xfb\0\0\0\3"
                                 "\0\0\0\0\0\0\0\x20"
                                 "\0\0\0\x08\0\0\0\x10"
                                 "\0\0\1\0\0\0\0\0"
                                 "disk.img";
    struct disk_fixture *fixture = *state;
    struct content_source image = import_data(fixture);
    struct test_volume disk;
    test_volume_init(&disk, fixture, "overlays", &image);
    assert_succeeds(test_volume_open(&disk, fixture->store, &e));
    assert_succeeds(volume_write(disk.volume, 0, header, sizeof header, &e));
    memcpy(data, header, sizeof header);
    test_volume_snapshot(&disk);
    assert_int_equal(disk.parent.root.disk_size, DATA_BYTES);
    assert_succeeds(read_content(fixture->store, &disk.parent, found, &e));
    assert_memory_equal(found, data, DATA_BYTES);
    test_volume_free(&disk);
}

static const char *root_pack_key(char out[static STORE_KEY_SIZE],
                                 const struct content_source *source)
{
    bool own = source->root.locator.origin == ORIGIN_OWN;
    return layout_pack_key(out, own ? source->project.id : source->image.id,
                           &source->root.locator.pack);
}

static void assert_refused_as(struct disk_fixture *fixture, const struct content_source *source,
                              const char *key, const void *bytes, size_t length)
{
    assert_succeeds(store_put(fixture->store, key, bytes, length, &e));
    assert_fails_with(read_content(fixture->store, source, NULL, &e), -EBADMSG, key);
    assert_fails_with(read_content(fixture->store, source, NULL, &e), -EBADMSG, source->name);
}

static void an_altered_cut_empty_or_missing_pack_fails_by_name(void **state)
{
    struct disk_fixture *fixture = *state;
    struct content_source image = import_data(fixture);
    char key[STORE_KEY_SIZE];
    AUTO_BUF struct buf pack = {0};
    assert_succeeds(store_get(fixture->store, root_pack_key(key, &image), SIZE_MAX, &pack, &e));

    /* Here and there among the entries, and then all over the index. */
    size_t index = pack.length - PACK_INDEX_BYTES(DATA_BLOCKS + 1);
    for (size_t at = 0; at < pack.length; at = at + 50021 < index ? at + 50021
                                               : at < index - 1   ? index - 1
                                                                  : at + 3) {
        pack.bytes[at] ^= 1;
        assert_refused_as(fixture, &image, key, pack.bytes, pack.length);
        pack.bytes[at] ^= 1;
    }
    assert_refused_as(fixture, &image, key, pack.bytes, pack.length - 1);
    assert_refused_as(fixture, &image, key, pack.bytes + 1, pack.length - 1);
    assert_refused_as(fixture, &image, key, pack.bytes, pack.length + 1);
    assert_refused_as(fixture, &image, key, "", 0);
    assert_succeeds(store_delete(fixture->store, key, &e));
    assert_fails_with(read_content(fixture->store, &image, NULL, &e), -EBADMSG, "is missing");

    assert_succeeds(store_put(fixture->store, key, pack.bytes, pack.length, &e));
    assert_succeeds(read_content(fixture->store, &image, found, &e));
    assert_memory_equal(found, data, DATA_BYTES);
}

static struct content_source snapshot_of_secret(struct disk_fixture *fixture,
                                                const struct content_source *image)
{
    struct test_volume disk;
    test_volume_init(&disk, fixture, image->project.id, image);
    assert_succeeds(test_volume_open(&disk, fixture->store, &e));
    assert_succeeds(volume_write(disk.volume, 0, "a secret in plain words", 23, &e));
    test_volume_snapshot(&disk);
    test_volume_free(&disk);
    return disk.parent;
}

static void a_pack_opens_only_for_its_project_and_under_its_id(void **state)
{
    struct disk_fixture *fixture = *state;
    struct content_source image = import_data(fixture);
    struct content_source ours = snapshot_of_secret(fixture, &image),
                          twin = snapshot_of_secret(fixture, &image);
    char key[STORE_KEY_SIZE];
    AUTO_BUF struct buf pack = {0};
    assert_succeeds(store_get(fixture->store, root_pack_key(key, &ours), SIZE_MAX, &pack, &e));
    assert_null(memmem(pack.bytes, pack.length, "secret", 6));
    assert_refused_as(fixture, &twin, root_pack_key(key, &twin), pack.bytes, pack.length);

    /* Not even with our root and our keys. */
    struct content_source theirs = ours;
    id_mint(theirs.project.id, ID_PROJECT);
    assert_refused_as(fixture, &theirs, root_pack_key(key, &theirs), pack.bytes, pack.length);
}

static void an_older_key_version_stays_readable(void **state)
{
    struct disk_fixture *fixture = *state;
    struct content_source image = import_data(fixture);
    random_fill(image.image.keys.key[image.image.keys.count++], KEY_BYTES);
    assert_succeeds(read_content(fixture->store, &image, NULL, &e));
    image.image.keys.count = 1;
    assert_fails_with(read_content(fixture->store, &image, NULL, &e), -EBADMSG,
                      "no data key of version 2");
}

static void holding_the_key_is_not_enough_to_forge_a_block(void **state)
{
    static uint8_t entry[ENTRY_MAX_BYTES];
    struct owner image = new_owner(ID_IMAGE);
    struct pack_keys keys;
    struct ref ref = {0};
    fill_randomly(*state, data, 2 * BLOCK_BYTES);
    assert_succeeds(pack_keys_derive(&image, 1, &ref.locator.pack, &keys, &e));
    assert_succeeds(entry_hash(data, ref.hash, &e));
    size_t length = entry_encode(ENTRY_BLOCK, data + BLOCK_BYTES, entry);
    assert_succeeds(entry_seal(&keys, ENTRY_BLOCK, &ref, entry, length, &e));
    assert_fails_with(entry_open(&keys, ENTRY_BLOCK, &ref, entry, length, found, &e), -EBADMSG,
                      "does not match its hash");
}

static void a_node_cannot_call_data_zero_or_lead_from_an_image_into_a_project(void **state)
{
    static uint8_t node[NODE_BYTES];
    struct tree_shape shape;
    struct tree_position root = {1, 0};
    assert_succeeds(tree_shape_init(&shape, 10, &e));
    tree_shape_zero_node(&shape, root, node);
    node_set(node, 9, &(struct ref){{1}, {.origin = ORIGIN_OWN}});
    assert_true(node_is_sound(&shape, root, ORIGIN_OWN, node));
    assert_false(node_is_sound(&shape, root, ORIGIN_BASE, node));
    node_set(node, 9, &(struct ref){{1}, {.origin = ORIGIN_ZERO}});
    assert_false(node_is_sound(&shape, root, ORIGIN_OWN, node));
}

struct census {
    int verdict;
    size_t nodes, blocks;
    struct ref refs[DATA_BLOCKS];
};

static int count_ref(void *context, enum entry_type type, const struct ref *ref,
                     uint64_t first_block, struct err *e)
{
    struct census *census = context;
    census->nodes += type == ENTRY_NODE;
    census->blocks += type == ENTRY_BLOCK;
    if (type == ENTRY_BLOCK)
        census->refs[first_block] = *ref;
    return census->verdict;
}

static struct census take_census(struct disk_fixture *fixture, const struct content_source *source,
                                 int verdict)
{
    AUTO(pack_reader_close_drop) struct pack_reader *packs = NULL;
    AUTO(tree_close_drop) struct tree *tree = NULL;
    struct census census = {.verdict = verdict};
    assert_succeeds(pack_reader_open(fixture->store, fixture->store, source, &packs, &e));
    assert_succeeds(tree_open(packs, &source->root, &tree, &e));
    assert_succeeds(tree_walk(tree, count_ref, &census, &e));
    return census;
}

static void a_walk_visits_what_is_stored_unless_it_is_pruned(void **state)
{
    fill_randomly(*state, data, DATA_BYTES);
    memset(data + BLOCK_BYTES, 0, BLOCK_BYTES);
    struct content_source image = import_image(*state, GIB, data, DATA_BYTES);
    struct census all = take_census(*state, &image, TREE_DESCEND),
                  top = take_census(*state, &image, TREE_PRUNE);
    assert_int_equal(all.nodes, 2);
    assert_int_equal(all.blocks, DATA_BLOCKS - 1);
    assert_int_equal(top.nodes + top.blocks, 1);
}

static void a_rewritten_pack_keeps_its_live_entries_under_their_locators(void **state)
{
    struct disk_fixture *fixture = *state;
    struct content_source image = import_data(fixture);
    struct census census = take_census(fixture, &image, TREE_DESCEND);
    AUTO(pack_close_drop) struct pack *before = NULL, *after = NULL;
    bool live[DATA_BLOCKS + 1] = {0};
    for (size_t block = 1; block < DATA_BLOCKS; block += 3)
        live[census.refs[block].locator.entry] = true;
    uint64_t size;
    assert_succeeds(pack_open(fixture->store, &image.image, &image.root.locator.pack, &before, &e));
    assert_succeeds(pack_rewrite(before, live, &size, &e));
    assert_succeeds(pack_open(fixture->store, &image.image, &image.root.locator.pack, &after, &e));
    assert_int_equal(pack_index(after)->count, DATA_BLOCKS / 3);
    char script[128];
    TEXT_FORMAT(script, "test $(cat store/images/*/packs/* | wc -c) = %zu", (size_t)size);
    assert_int_equal(scratch_shell(fixture->scratch, script), 0);

    for (size_t block = 0; block < DATA_BLOCKS; block++) {
        struct wanted wanted = {census.refs[block], found};
        if (block % 3 != 1) {
            assert_fails_with(pack_read(after, ENTRY_BLOCK, &wanted, 1, &e), -EBADMSG,
                              "is missing");
            continue;
        }
        assert_succeeds(pack_read(after, ENTRY_BLOCK, &wanted, 1, &e));
        assert_memory_equal(found, data + block * BLOCK_BYTES, BLOCK_BYTES);
    }
}

static void a_stale_or_spoilt_copy_is_read_again_but_an_outage_is_reported(void **state)
{
    struct disk_fixture *fixture = *state;
    struct content_source image = import_data(fixture);
    struct flaky_store flaky;
    flaky_store_init(&flaky, fixture->store, true);
    flaky.read_failure = -ESTALE;
    assert_succeeds(read_content(&flaky.store, &image, NULL, &e));
    assert_int_equal(flaky.distrusted, 0);
    flaky.read_failure = -ENODATA;
    assert_succeeds(read_content(&flaky.store, &image, NULL, &e));
    assert_int_equal(flaky.distrusted, 1);
    flaky.read_failure = -EAGAIN;
    assert_fails_with(read_content(&flaky.store, &image, NULL, &e), -EAGAIN, image.name);
}

static void neighbouring_entries_cost_one_read_of_the_store(void **state)
{
    struct disk_fixture *fixture = *state;
    struct content_source image = import_data(fixture);
    struct census census = take_census(fixture, &image, TREE_DESCEND);
    struct flaky_store flaky;
    flaky_store_init(&flaky, fixture->store, true);
    AUTO(pack_close_drop) struct pack *pack = NULL;
    assert_succeeds(pack_open(&flaky.store, &image.image, &image.root.locator.pack, &pack, &e));
    struct wanted wanted[PACK_WRITER_BATCH];
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        wanted[i] = (struct wanted){census.refs[i], found + i * BLOCK_BYTES};
    assert_succeeds(pack_read(pack, ENTRY_BLOCK, wanted, COUNT_OF(wanted), &e));
    assert_memory_equal(found, data, COUNT_OF(wanted) * BLOCK_BYTES);
    assert_int_equal(flaky.reads, 2); /* the other was for the index */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        disk_test(the_checksum_is_the_fsverity_digest_at_every_edge_size),
        disk_test(the_largest_disk_returns_to_its_empty_root_when_zeroed),
        disk_test(sizes_that_no_tree_has_are_refused),
        disk_test(a_disk_that_looks_like_qcow2_is_kept_as_raw_bytes),
        disk_test(an_altered_cut_empty_or_missing_pack_fails_by_name),
        disk_test(a_pack_opens_only_for_its_project_and_under_its_id),
        disk_test(an_older_key_version_stays_readable),
        disk_test(holding_the_key_is_not_enough_to_forge_a_block),
        disk_test(a_node_cannot_call_data_zero_or_lead_from_an_image_into_a_project),
        disk_test(a_walk_visits_what_is_stored_unless_it_is_pruned),
        disk_test(a_rewritten_pack_keeps_its_live_entries_under_their_locators),
        disk_test(a_stale_or_spoilt_copy_is_read_again_but_an_outage_is_reported),
        disk_test(neighbouring_entries_cost_one_read_of_the_store),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
