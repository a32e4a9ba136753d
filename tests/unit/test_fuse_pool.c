/* The threads of a FUSE connection, with this test in the kernel's place at the other end. */
#include "scratch.h"

#include <linux/fuse.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/scope.h"
#include "base/text.h"
#include "disk/server/fuse_pool.h"

enum { QUICK, STALLING };
enum { SERIES = 300, STALLED_AT_ONCE = 3 };

static sem_t release;
static int kernel;

static void on_read(fuse_req_t request, fuse_ino_t inode, size_t size, off_t kind,
                    struct fuse_file_info *info)
{
    if (kind == STALLING)
        sem_wait(&release);
    fuse_reply_buf(request, "", 0);
}

static uint64_t send_request(uint32_t opcode, const void *body, size_t length)
{
    static uint64_t last_number;
    struct fuse_in_header header = {
        .len = (uint32_t)(sizeof header + length), .opcode = opcode, .unique = ++last_number};
    const struct iovec parts[] = {{&header, sizeof header}, {(void *)body, length}};
    assert_int_equal(writev(kernel, parts, COUNT_OF(parts)), header.len);
    return header.unique;
}

static uint64_t send_read(uint64_t kind)
{
    const struct fuse_read_in body = {.offset = kind};
    return send_request(FUSE_READ, &body, sizeof body);
}

/* Returns the number of the request that it answers. */
static uint64_t await_reply(void)
{
    struct fuse_out_header header;
    assert_int_equal(io_wait(kernel, POLLIN, clock_steady_ms() + MINUTE_MS), 0);
    assert_int_equal(read(kernel, &header, sizeof header), sizeof header);
    assert_int_equal(header.error, 0);
    return header.unique;
}

static int connect_pool(void **state)
{
    static const struct fuse_lowlevel_ops operations = {.read = on_read};
    static struct fuse_pool *pool;
    const struct fuse_init_in hello = {.major = FUSE_KERNEL_VERSION,
                                       .minor = FUSE_KERNEL_MINOR_VERSION};
    char path[32], name[] = "test";
    AUTO(fuse_opt_free_args) struct fuse_args options = FUSE_ARGS_INIT(1, (char *[]){name});
    struct err e;
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    kernel = ends[0];
    TEXT_FORMAT(path, "/dev/fd/%d", ends[1]);
    struct fuse_session *session = fuse_session_new(&options, &operations, sizeof operations, NULL);
    assert_int_equal(fuse_session_mount(session, path), 0);
    assert_int_equal(fuse_pool_start(session, &pool, &e), 0);
    sem_init(&release, 0, 0);
    send_request(FUSE_INIT, &hello, sizeof hello);
    await_reply();
    return 0;
}

static void a_stalled_request_holds_up_no_other_after_a_series(void **state)
{
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < SERIES; i++) {
            uint64_t number = send_read(QUICK);
            assert_int_equal(await_reply(), number);
        }
        for (int i = 0; i < STALLED_AT_ONCE; i++)
            send_read(STALLING);
        uint64_t behind_them = send_read(QUICK);
        assert_int_equal(await_reply(), behind_them);
        for (int i = 0; i < STALLED_AT_ONCE; i++) {
            sem_post(&release);
            await_reply();
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stalled_request_holds_up_no_other_after_a_series),
    };
    return cmocka_run_group_tests(tests, connect_pool, NULL);
}
