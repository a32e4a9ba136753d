/* What the daemon does with a Firecracker that was taken over, whose directory the test fills. */
#include "scratch.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/vm/firecracker.h"
#include "runtime/vm/firecracker_requests.h"
#include "runtime/vm/firecracker_sockets.h"
#include "runtime/vm/kernel_elf.h"

#define SUCCESS "HTTP/1.1 204 \r\n\r\n"

struct liar {
    int listener;
    const char *reply;
    pthread_t thread;
};

static int64_t later(void)
{
    return clock_steady_ms() + MINUTE_MS;
}

static int listen_at(const struct scratch *scratch, const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    unlinkat(scratch->fd, name, 0);
    TEXT_FORMAT(address.sun_path, "/proc/self/fd/%d/%s", scratch->fd, name);
    assert_int_equal(bind(fd, (const void *)&address, sizeof address), 0);
    assert_int_equal(listen(fd, 4), 0);
    return fd;
}

static void *reply_to_all(void *argument)
{
    const struct liar *liar = argument;
    char request[KIB];
    for (int fd; (fd = accept4(liar->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd)) {
        if (read(fd, request, sizeof request) > 0)
            send(fd, liar->reply, strlen(liar->reply), MSG_NOSIGNAL);
    }
    return NULL;
}

static void liar_start(struct liar *liar, const struct scratch *scratch, const char *name,
                       const char *reply)
{
    *liar = (struct liar){.listener = listen_at(scratch, name), .reply = reply};
    assert_int_equal(pthread_create(&liar->thread, NULL, reply_to_all, liar), 0);
}

static void liar_stop(struct liar *liar)
{
    shutdown(liar->listener, SHUT_RDWR);
    pthread_join(liar->thread, NULL);
    close(liar->listener);
}

static void test_a_reply_is_bounded_and_its_text_is_escaped(void **state)
{
    const struct scratch *scratch = *state;
    char endless[16 * KIB];
    TEXT_FORMAT(endless, "HTTP/1.1 400 \r\nContent-Length: 99999999999\r\n\r\n%08000d", 0);
    const struct {
        const char *reply;
        int code;
        const char *words;
    } lies[] = {
        {endless, -EMSGSIZE, "too long"},
        {"HTTP/1.1 400 \r\nContent-Length: 4\r\n\r\nx\ny\033", -EPROTO, "x\\ny\\x1b"},
        {"HTTP/1.1 204 \r\nContent-Length: -1\r\n\r\n", -EPROTO, "not HTTP"},
        {"204\r\n\r\n", -EPROTO, "not HTTP"},
        {"HTTP/1.1 204 \r\n", -EPIPE, "hung up"},
    };
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        AUTO(liar_stop) struct liar liar;
        liar_start(&liar, scratch, FIRECRACKER_API, lies[i].reply);
        assert_fails_with(firecracker_resume(scratch->fd, later(), &e), lies[i].code,
                          lies[i].words);
    }
    AUTO_FD int silent = listen_at(scratch, FIRECRACKER_API);
    assert_true(silent >= 0);
    assert_fails_with(firecracker_resume(scratch->fd, clock_steady_ms() + 20, &e), -ETIMEDOUT,
                      "waiting");
}

static void test_a_link_leads_the_daemon_to_no_other_socket(void **state)
{
    const struct scratch *scratch = *state;
    AUTO(liar_stop) struct liar other;
    liar_start(&other, scratch, "other", SUCCESS);
    assert_int_equal(symlinkat("other", scratch->fd, FIRECRACKER_API), 0);
    assert_int_equal(symlinkat("other", scratch->fd, FIRECRACKER_VSOCK), 0);
    assert_fails_with(firecracker_resume(scratch->fd, later(), &e), -ECONNREFUSED, "connecting");
    assert_fails_with(firecracker_connect_to_agent(scratch->fd, later(), &e), -EPIPE, "ended");
}

static void test_the_state_is_a_bounded_plain_file(void **state)
{
    const struct scratch *scratch = *state;
    const struct {
        const char *script;
        int code;
        const char *words;
    } lies[] = {
        {"echo key > key; ln -s key state", -ELOOP, "opening"},
        {"rm state; mkfifo state", -EPROTO, "no file"},
        {"rm state; truncate -s 16777217 state", -EFBIG, "limit"},
    };
    AUTO(liar_stop) struct liar liar;
    liar_start(&liar, scratch, FIRECRACKER_API, SUCCESS);
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        AUTO_BUF struct buf devices = {0};
        assert_int_equal(scratch_shell(scratch, lies[i].script), 0);
        assert_fails_with(firecracker_snapshot(scratch->fd, &devices, later(), &e), lies[i].code,
                          lies[i].words);
    }
}

static void test_connecting_to_the_agent_is_bounded_and_takes_only_its_own_line(void **state)
{
    const struct scratch *scratch = *state;
    char endless[16 * KIB], first;
    struct liar liar;
    struct err ignored;
    TEXT_FORMAT(endless, "OK %08000d", 0);
    liar_start(&liar, scratch, FIRECRACKER_VSOCK, endless);
    assert_fails_with(firecracker_connect_to_agent(scratch->fd, later(), &e), -EMSGSIZE, "long");
    liar_stop(&liar);

    liar_start(&liar, scratch, FIRECRACKER_VSOCK, "");
    assert_fails_with(firecracker_connect_to_agent(scratch->fd, clock_steady_ms() + 20, &e),
                      -ETIMEDOUT, "");
    liar_stop(&liar);

    liar_start(&liar, scratch, FIRECRACKER_VSOCK, "OK 1073741824\n!");
    AUTO_FD int channel = firecracker_connect_to_agent(scratch->fd, later(), &ignored);
    liar_stop(&liar);
    assert_int_equal(io_read(channel, &first, 1), 0);
    assert_int_equal(first, '!');
}

static void test_what_is_no_kernel_is_refused(void **state)
{
    AUTO_BUF struct buf image = {0}, out = {0};
    assert_fails_with(kernel_elf_unpack(&image, &out, &e), -ENOEXEC, "no bzImage");
    memset(buf_extend(&image, 4 * KIB), 0, 4 * KIB);
    assert_fails_with(kernel_elf_unpack(&image, &out, &e), -ENOEXEC, "no bzImage");
    image.bytes[0x248 + 1] = 2; /* The payload is at 1,024, */
    image.bytes[0x24c] = 12;    /* has 8 bytes and a size, */
    image.bytes[KIB + 8] = 8;   /* and that is 8. */
    assert_fails_with(kernel_elf_unpack(&image, &out, &e), -ENOEXEC, "cannot be unpacked");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(test_a_reply_is_bounded_and_its_text_is_escaped),
        scratch_test(test_a_link_leads_the_daemon_to_no_other_socket),
        scratch_test(test_the_state_is_a_bounded_plain_file),
        scratch_test(test_connecting_to_the_agent_is_bounded_and_takes_only_its_own_line),
        cmocka_unit_test(test_what_is_no_kernel_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
