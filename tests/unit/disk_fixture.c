#include "disk_fixture.h"

#include <fcntl.h>

#include "base/io.h"

int disk_fixture_setup(void **state)
{
    struct disk_fixture *fixture = calloc(1, sizeof *fixture);
    assert_non_null(fixture);
    assert_int_equal(scratch_setup(state), 0);
    fixture->scratch = *state;
    assert_succeeds(
        store_open_directory(scratch_folder(fixture->scratch, "store"), &fixture->store, &e));
    *state = fixture;
    return 0;
}

int disk_fixture_teardown(void **state)
{
    AUTO_FREE struct disk_fixture *fixture = *state;
    store_close(fixture->store);
    *state = fixture->scratch;
    return scratch_teardown(state);
}

/* SplitMix64. */
static uint64_t random_word(struct disk_fixture *fixture)
{
    uint64_t word = fixture->random += UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

uint64_t random_below(struct disk_fixture *fixture, uint64_t bound)
{
    return random_word(fixture) % bound;
}

void fill_randomly(struct disk_fixture *fixture, uint8_t *out, size_t length)
{
    uint64_t mask = random_below(fixture, 2) ? UINT64_MAX : UINT64_C(0x0606060606060606);
    for (size_t at = 0; at < length; at += sizeof mask) {
        uint64_t word = (random_word(fixture) & mask) | 1;
        memcpy(out + at, &word, length - at < sizeof word ? length - at : sizeof word);
    }
}

struct owner new_owner(const char *prefix)
{
    struct owner owner = {.keys.count = 2};
    id_mint(owner.id, prefix);
    random_fill(owner.keys.key, 2 * sizeof *owner.keys.key);
    return owner;
}

struct pack_tag new_tag(void)
{
    struct pack_tag tag;
    random_fill(&tag, sizeof tag);
    return tag;
}

struct content_source import_image(struct disk_fixture *fixture, uint64_t disk_size,
                                   const void *bytes, size_t length)
{
    struct content_source source = {.project = new_owner(ID_PROJECT), .image = new_owner(ID_IMAGE)};
    memcpy(source.name, source.image.id, ID_SIZE);
    AUTO_FD int fd = openat(fixture->scratch->fd, "disk.img", O_RDWR | O_CREAT | O_TRUNC, 0600);
    assert_int_equal(ftruncate(fd, (off_t)disk_size), 0);
    assert_int_equal(io_write(fd, bytes, length), 0);
    assert_succeeds(
        content_store_image(fixture->store, &source.image, new_tag(), fd, &source.root, &e));
    return source;
}

void test_volume_init(struct test_volume *disk, struct disk_fixture *fixture, const char *folder,
                      const struct content_source *parent)
{
    *disk =
        (struct test_volume){.parent = *parent,
                             .gauge.limit = UINT64_MAX,
                             .budget = {.overlays.allowed = INT64_MAX, .store.allowed = INT64_MAX},
                             .dir_fd = scratch_folder(fixture->scratch, folder)};
}

int test_volume_open(struct test_volume *disk, struct store *store, struct err *e)
{
    disk->tag = new_tag();
    struct volume_spec spec = {store,        store,        &disk->parent, disk->tag, disk->writer,
                               disk->dir_fd, &disk->gauge, &disk->budget, 0,         false};
    return volume_open(&spec, &disk->volume, e);
}

void test_volume_crash(struct test_volume *disk)
{
    volume_close_drop(&disk->volume);
    disk->volume = NULL;
}

void test_volume_free(struct test_volume *disk)
{
    test_volume_crash(disk);
    fd_drop(&disk->dir_fd);
}

void test_volume_snapshot(struct test_volume *disk)
{
    struct disk_stored stored;
    assert_succeeds(volume_cut(disk->volume, &e));
    assert_succeeds(volume_store(disk->volume, &stored, &e));
    disk->parent.root = stored.root;
    disk->tag = new_tag();
    id_mint(disk->parent.name, ID_SNAPSHOT);
    assert_succeeds(volume_settle(disk->volume, disk->parent.name, disk->tag, &e));
}

int read_content(struct store *store, const struct content_source *source, uint8_t *out,
                 struct err *e)
{
    AUTO(content_close_drop) struct content_reader *reader = NULL;
    uint8_t block[BLOCK_BYTES];
    uint64_t offset;
    int result = content_open(store, source, &reader, e);
    while (result >= 0 && (result = content_next(reader, &offset, block, e)) > 0)
        if (out)
            memcpy(out + offset, block, sizeof block);
    return result;
}
