#include "s3_fixture.h"

#include <fcntl.h>
#include <libgen.h>

#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"

void s3_start_server(struct s3_fixture *fixture, const char *style)
{
    char source[] = __FILE__, program[PATH_MAX] = "", script[2 * PATH_MAX], port[6] = "";
    int ends[2];
    /* The compiler ran in the build directory, where this program lies. */
    assert_true(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    TEXT_FORMAT(script, "%s/%s/s3_server.py", *source == '/' ? "" : dirname(program),
                dirname(source));
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    AUTO_FD int announcement = ends[0];

    const char *argv[] = {"setpriv", "--pdeathsig=KILL",     "/usr/bin/python3",
                          script,    fixture->scratch->path, style,
                          NULL};
    const int fds[] = {-1, ends[1], STDERR_FILENO};
    struct process_spec spec = {.argv = argv, .fds = fds, .fd_count = COUNT_OF(fds)};
    process_end(&fixture->server);
    assert_succeeds(process_start(&spec, &fixture->server, &e));
    close(ends[1]);
    assert_int_equal(io_read(announcement, port, sizeof port - 1), 0);
    /* libcurl takes every name under "localhost" for loopback, without asking a resolver. */
    TEXT_FORMAT(fixture->endpoint, "http://localhost:%s", port + strspn(port, " "));
}

int s3_reopen(struct s3_fixture *fixture, const char *location, uint64_t cache_bytes, struct err *e)
{
    char url[512];
    TEXT_FORMAT(url, "s3://%s", location);
    if (fixture->endpoint[0])
        setenv("AWS_ENDPOINT_URL_S3", fixture->endpoint, true);
    store_close(TAKE(fixture->store));
    return store_open_s3(url, scratch_folder(fixture->scratch, "cache"), cache_bytes,
                         &fixture->store, e);
}

static struct s3_fixture *new_fixture(void **state)
{
    struct s3_fixture *fixture = *state = calloc(1, sizeof *fixture);
    assert_int_equal(scratch_setup((void **)&fixture->scratch), 0);
    setenv("no_proxy", "*", true);
    setenv("AWS_CONFIG_FILE", "/dev/null", true);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", true);
    return fixture;
}

int s3_setup(void **state)
{
    struct s3_fixture *fixture = new_fixture(state);
    setenv("AWS_ACCESS_KEY_ID", "key", true);
    setenv("AWS_SECRET_ACCESS_KEY", "secret", true);
    s3_start_server(fixture, "path");
    assert_succeeds(s3_reopen(fixture, "dotted.bucket/some/prefix", MIB, &e));
    return 0;
}

int s3_setup_anywhere(void **state)
{
    char location[256], name[ID_SIZE];
    const char *bucket = getenv("FIRSTHAND_TEST_S3");
    if (!bucket)
        return s3_setup(state);
    id_mint(name, "unit");
    TEXT_FORMAT(location, "%s/%s", text_after(bucket, "s3://"), name);
    assert_succeeds(s3_reopen(new_fixture(state), location, MIB, &e));
    return 0;
}

int s3_teardown(void **state)
{
    AUTO_FREE struct s3_fixture *fixture = *state;
    store_close(fixture->store);
    process_end(&fixture->server);
    return scratch_teardown((void **)&fixture->scratch);
}

void s3_order(const struct s3_fixture *fixture, const char *orders)
{
    assert_succeeds(file_replace(fixture->scratch->fd, "orders", orders, strlen(orders), 0600, &e));
    assert_succeeds(file_replace(fixture->scratch->fd, "requests", "", 0, 0600, &e));
}

int s3_count(const struct s3_fixture *fixture, const char *start)
{
    AUTO_BUF struct buf log = {0};
    int count = 0;
    assert_succeeds(file_read(fixture->scratch->fd, "requests", MIB, &log, &e));
    for (char *rest = log.bytes, *line; (line = strsep(&rest, "\n"));)
        count += text_after(line, start) != NULL;
    return count;
}

struct store *s3_adopt(const struct s3_fixture *fixture, const char *prefix, bool writable)
{
    struct store *share = NULL;
    int fd = -1;
    assert_succeeds(store_share(fixture->store, prefix, writable, &fd, NULL, &e));
    assert_succeeds(store_adopt(fd, prefix, &share, &e));
    return share;
}

char *s3_put_random(struct store *store, const char *key, size_t length)
{
    char *bytes = malloc(length + 1);
    random_fill(bytes, length);
    assert_succeeds(store_put(store, key, bytes, length, &e));
    return bytes;
}
