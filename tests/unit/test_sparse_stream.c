#include "scratch.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/sparse_stream.h"

#define DISK_BYTES (10 * SPARSE_PAGE_BYTES + 100)

static uint8_t disk[DISK_BYTES] = {
    [0] = 1, [3 * SPARSE_PAGE_BYTES - 1] = 2, [3 * SPARSE_PAGE_BYTES] = 3, [DISK_BYTES - 1] = 4};

static void encode_disk(struct buf *stream)
{
    sparse_encode_header(stream, DISK_BYTES);
    sparse_encode_data(stream, 0, disk, DISK_BYTES);
    sparse_encode_end(stream, DISK_BYTES);
}

static int decode(int fd, const char *bytes, size_t length, size_t piece, struct err *e)
{
    struct sparse_decoder decoder = {.fd = fd, .size_limit = DISK_BYTES};
    assert_int_equal(ftruncate(fd, 0), 0);
    for (size_t at = 0; at < length; at += piece)
        if (sparse_decode(&decoder, bytes + at, MIN(piece, length - at), e) < 0)
            return err_code(e);
    return sparse_decode_finish(&decoder, e);
}

static void assert_refused(const struct buf *stream, const char *words)
{
    AUTO_FD int fd = memfd_create("disk", 0);
    assert_fails_with(decode(fd, stream->bytes, stream->length, 7, &e), -EINVAL, words);
}

static void a_disk_survives_pieces_of_any_size(void **state)
{
    AUTO_BUF struct buf stream = {0};
    AUTO_FD int fd = memfd_create("disk", 0);
    encode_disk(&stream);
    assert_in_range(stream.length, 3 * SPARSE_PAGE_BYTES, 4 * SPARSE_PAGE_BYTES);
    for (size_t piece = 1; piece < 2 * stream.length; piece += 1 + piece / 8) {
        uint8_t copy[DISK_BYTES];
        assert_succeeds(decode(fd, stream.bytes, stream.length, piece, &e));
        assert_int_equal(lseek(fd, 0, SEEK_END), DISK_BYTES);
        assert_int_equal(io_read_at(fd, copy, DISK_BYTES, 0), 0);
        assert_memory_equal(copy, disk, DISK_BYTES);
    }
}

static void every_cut_is_an_error(void **state)
{
    AUTO_BUF struct buf stream = {0};
    AUTO_FD int fd = memfd_create("disk", 0);
    encode_disk(&stream);
    for (size_t length = 0; length < stream.length; length++)
        assert_fails_with(decode(fd, stream.bytes, length, DISK_BYTES, &e), -EINVAL, "cut short");
}

static void extents_must_ascend_within_the_disk(void **state)
{
    const uint64_t misplaced[] = {0, 100, DISK_BYTES - 1, DISK_BYTES + 1, UINT64_MAX};
    for (size_t i = 0; i < COUNT_OF(misplaced); i++) {
        AUTO_BUF struct buf stream = {0};
        sparse_encode_header(&stream, DISK_BYTES);
        sparse_encode_data(&stream, 99, "ab", 2);
        sparse_encode_data(&stream, misplaced[i], "cd", 2);
        assert_refused(&stream, "out of place");
    }
}

static void the_frame_is_checked(void **state)
{
    AUTO_BUF struct buf stream = {0}, huge = {0};
    encode_disk(&stream);
    buf_add_u8(&stream, 0);
    assert_refused(&stream, "after its end");
    stream.bytes[8] = 2;
    assert_refused(&stream, "version 2");
    stream.bytes[0] = 'x';
    assert_refused(&stream, "not a disk stream");
    sparse_encode_header(&huge, DISK_BYTES + 1);
    assert_refused(&huge, "the limit is");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_disk_survives_pieces_of_any_size),
        cmocka_unit_test(every_cut_is_an_error),
        cmocka_unit_test(extents_must_ascend_within_the_disk),
        cmocka_unit_test(the_frame_is_checked),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
