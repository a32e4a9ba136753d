/* disk_fixture.h: a store with one image in it, and the means to make snapshots without a daemon.
 */
#pragma once

#include "disk/volume.h"
#include "scratch.h"

struct disk_fixture {
    struct scratch *scratch;
    struct store *store;
    uint64_t random;
};

int disk_fixture_setup(void **state);
int disk_fixture_teardown(void **state);
#define disk_test(test)                                                                            \
    cmocka_unit_test_setup_teardown(test, disk_fixture_setup, disk_fixture_teardown)

/* From the fixture's seeded generator. */
uint64_t random_below(struct disk_fixture *fixture, uint64_t bound);
/* Noise, or text that compresses. Never zeroes. */
void fill_randomly(struct disk_fixture *fixture, uint8_t *out, size_t length);

struct owner new_owner(const char *prefix);
struct pack_tag new_tag(void);

/* Imports a disk that starts with `bytes`, and gives it to a new project. It is left as disk.img.
 */
struct content_source import_image(struct disk_fixture *fixture, uint64_t disk_size,
                                   const void *bytes, size_t length);

/* A volume, with all that must outlive it. */
struct test_volume {
    struct volume *volume;
    struct content_source parent;
    struct volume_gauge gauge;
    struct disk_budget budget;
    struct pack_tag tag;
    enum writer writer;
    int dir_fd;
};

/* Its overlays lie in `folder`. It is not open yet. */
void test_volume_init(struct test_volume *disk, struct disk_fixture *fixture, const char *folder,
                      const struct content_source *parent);
int test_volume_open(struct test_volume *disk, struct store *store, struct err *e);
/* Writes nothing more, as if its process had been killed. It can be opened again. */
void test_volume_crash(struct test_volume *disk);
void test_volume_free(struct test_volume *disk);
/* Cuts, stores and settles. The snapshot becomes `parent`. */
void test_volume_snapshot(struct test_volume *disk);

/* Reads every block of a snapshot. With `out`, also puts those that are not zero there. */
int read_content(struct store *store, const struct content_source *source, uint8_t *out,
                 struct err *e);
