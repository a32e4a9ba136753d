/* The cache of decoded blocks, as its maker and its readers see it. */
#include "scratch.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/units.h"
#include "snapshot/shared_blocks.h"

struct block {
    uint8_t hash[HASH_BYTES], plain[BLOCK_BYTES];
};

static void make_block(uint8_t number, struct block *out)
{
    memset(out->plain, number, sizeof out->plain);
    out->plain[BLOCK_BYTES - 1] = (uint8_t)~number;
    SHA256(out->plain, sizeof out->plain, out->hash);
}

struct pair {
    struct shared_blocks *maker, *reader;
    atomic_bool is_done;
};

static void pair_open(struct pair *pair, uint64_t bytes)
{
    *pair = (struct pair){0};
    assert_succeeds(shared_blocks_make(bytes, &pair->maker, &e));
    assert_succeeds(
        shared_blocks_open(dup(shared_blocks_reading_fd(pair->maker)), &pair->reader, &e));
}

static void pair_close(struct pair *pair)
{
    shared_blocks_close(pair->maker);
    shared_blocks_close(pair->reader);
}

static uint64_t memory_of(const struct pair *pair)
{
    struct stat status;
    assert_int_equal(fstat(shared_blocks_reading_fd(pair->reader), &status), 0);
    return (uint64_t)status.st_blocks * S_BLKSIZE;
}

static void test_it_keeps_the_latest_blocks_within_its_size(void **state)
{
    static struct block block;
    static const uint64_t sizes[] = {MIB, 3 * MIB + 1, 103 * MIB, 64 * GIB};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        AUTO(pair_close) struct pair pair;
        uint8_t end[2];
        pair_open(&pair, sizes[i]);
        for (uint8_t number = 0; number < 200; number++) {
            make_block(number, &block);
            assert_false(shared_blocks_has(pair.reader, block.hash));
            assert_succeeds(shared_blocks_add(pair.maker, block.hash, block.plain, &e));
            assert_true(shared_blocks_read(pair.reader, block.hash, BLOCK_BYTES - 2, end, 2));
            assert_memory_equal(end, block.plain + BLOCK_BYTES - 2, 2);
        }
        uint64_t held = sizes[i] < 200 * BLOCK_BYTES ? sizes[i] / MIB * MIB : 200 * BLOCK_BYTES;
        assert_int_equal(shared_blocks_bytes(pair.maker), held);
        assert_in_range(memory_of(&pair), held, held + held / 8);
        shared_blocks_empty(pair.maker);
        assert_int_equal(memory_of(&pair), 0);
        assert_false(shared_blocks_has(pair.reader, block.hash));
    }
}

enum { CHURNED_BLOCKS = 24 };
static struct block churned[CHURNED_BLOCKS];

static void *churn(void *context)
{
    struct pair *pair = context;
    struct err e;
    for (unsigned i = 0; !pair->is_done; i++) {
        const struct block *block = &churned[i % CHURNED_BLOCKS];
        shared_blocks_add(pair->maker, block->hash, block->plain, &e);
        if (i % 50 == 0)
            shared_blocks_empty(pair->maker);
    }
    return NULL;
}

static void test_a_reader_never_gets_a_block_that_is_being_replaced(void **state)
{
    static uint8_t copy[BLOCK_BYTES];
    AUTO(pair_close) struct pair pair;
    pthread_t thread;
    unsigned wrong = 0;
    pair_open(&pair, MIB);
    for (size_t i = 0; i < CHURNED_BLOCKS; i++)
        make_block((uint8_t)(i + 1), &churned[i]);
    assert_int_equal(pthread_create(&thread, NULL, churn, &pair), 0);
    for (unsigned i = 0, hits = 0; hits < 50000; i++) {
        const struct block *block = &churned[i % CHURNED_BLOCKS];
        if (shared_blocks_read(pair.reader, block->hash, 0, copy, sizeof copy)) {
            hits++;
            wrong += memcmp(copy, block->plain, sizeof copy) != 0;
        }
    }
    pair.is_done = true;
    pthread_join(thread, NULL);
    assert_int_equal(wrong, 0);
}

/* A disk server has its maker's user, and no capabilities. */
static bool reader_can_write(void)
{
    struct shared_blocks *blocks;
    struct err e;
    char path[32];
    if ((geteuid() == 0 && (setuid(65534) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0)) ||
        shared_blocks_make(MIB, &blocks, &e) < 0)
        abort();
    int fd = shared_blocks_reading_fd(blocks);
    void *index = mmap(NULL, 4 * KIB, PROT_READ, MAP_SHARED, fd, 0);
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);
    return open(path, O_RDWR) >= 0 || pwrite(fd, "x", 1, 0) >= 0 || ftruncate(fd, 0) == 0 ||
           fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1) == 0 ||
           index == MAP_FAILED || mprotect(index, 4 * KIB, PROT_WRITE) == 0;
}

static void test_a_reader_has_no_way_to_write(void **state)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(reader_can_write());
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_it_keeps_the_latest_blocks_within_its_size),
        cmocka_unit_test(test_a_reader_never_gets_a_block_that_is_being_replaced),
        cmocka_unit_test(test_a_reader_has_no_way_to_write),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
