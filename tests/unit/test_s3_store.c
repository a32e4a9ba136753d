/* What must hold on any S3 server. `make test-cluster` runs these again on a real one. */
#include <sys/socket.h>

#include "base/io.h"
#include "base/message.h"
#include "base/text.h"
#include "s3_fixture.h"
#include "store/relay.h"

#define AUTO_STORE AUTO(store_close_drop)
#define AUTO_OBJECT AUTO(store_object_close_drop)

static int note_object(void *context, const char *key, uint64_t size, struct err *e)
{
    buf_format(context, "%s=%d ", key, (int)size);
    return 0;
}

static void objects_are_stored_listed_and_deleted(void **state)
{
    struct store *store = ((struct s3_fixture *)*state)->store;
    AUTO_BUF struct buf got = {0};
    AUTO_BUF struct buf seen = {0};
    struct store_object *none = NULL;
    assert_succeeds(store_put(store, "a/b/one", "first", 5, &e));
    assert_succeeds(store_put(store, "a/empty", "", 0, &e));
    assert_succeeds(store_put(store, "ab/gone", "x", 1, &e));
    assert_succeeds(store_get(store, "a/b/one", 5, &got, &e));
    assert_succeeds(store_get(store, "a/empty", 0, &got, &e));
    assert_fails_with(store_get(store, "a/b/one", 4, &got, &e), -EFBIG, "a/b/one");
    assert_string_equal(buf_text(&got), "first");

    assert_succeeds(store_delete(store, "ab/gone", &e));
    assert_succeeds(store_delete(store, "ab/gone", &e));
    assert_fails_with(store_get(store, "ab/gone", 9, &got, &e), -ENOENT, "ab/gone");
    assert_fails_with(store_object_open(store, "ab/gone", &none, &e), -ENOENT, "ab/gone");
    assert_succeeds(store_clear_drafts(store, "", &e));
    assert_succeeds(store_list(store, "", note_object, &seen, &e));
    assert_string_equal(buf_text(&seen), "a/b/one=5 a/empty=0 ");
}

static void objects_of_any_size_pass_through_a_share(void **state)
{
    const size_t sizes[] = {0, 1, 8 * MIB, 8 * MIB + 1, 41 * MIB};
    AUTO_STORE struct store *share = s3_adopt(*state, "p/", true);
    assert_true(store_is_remote(share));
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        AUTO_FREE char *bytes = s3_put_random(share, "p/object", sizes[i]);
        AUTO_FREE char *got = malloc(sizes[i] + 1);
        AUTO_OBJECT struct store_object *object = NULL;
        assert_succeeds(store_object_open(share, "p/object", &object, &e));
        assert_int_equal(store_object_size(object), sizes[i]);
        assert_succeeds(store_object_read(object, 0, got, sizes[i], &e));
        assert_true(memcmp(got, bytes, sizes[i]) == 0);
    }
}

static void a_replaced_object_is_never_mixed_with_its_successor(void **state)
{
    struct store *store = ((struct s3_fixture *)*state)->store;
    AUTO_STORE struct store *share = s3_adopt(*state, "p/", false);
    AUTO_OBJECT struct store_object *before = NULL;
    AUTO_OBJECT struct store_object *after = NULL;
    char got[10];
    free(s3_put_random(store, "p/object", MIB));
    assert_succeeds(store_object_open(share, "p/object", &before, &e));
    assert_succeeds(store_object_read(before, 0, got, sizeof got, &e));

    AUTO_FREE char *bytes = s3_put_random(store, "p/object", MIB);
    assert_fails_with(store_object_read(before, MIB / 2, got, sizeof got, &e), -ESTALE, "p/object");
    assert_succeeds(store_object_open(share, "p/object", &after, &e));
    assert_succeeds(store_object_read(after, 0, got, sizeof got, &e));
    assert_memory_equal(got, bytes, sizeof got);
    assert_succeeds(store_delete(store, "p/object", &e));
    assert_fails_with(store_object_read(after, MIB / 2, got, sizeof got, &e), -ESTALE, "p/object");
}

struct reading {
    struct store_object *object;
    const char *expected;
    unsigned seed;
    int wrong;
};

enum { READ_OBJECT_BYTES = 2 * MIB + 12345, LONGEST_READ = 200000 };

static void *read_at_random(void *context)
{
    struct reading *reading = context;
    AUTO_FREE char *got = malloc(LONGEST_READ);
    struct err e;
    for (int i = 0; i < 10; i++) {
        size_t length = 1 + (size_t)rand_r(&reading->seed) % LONGEST_READ;
        size_t offset = (size_t)rand_r(&reading->seed) % (READ_OBJECT_BYTES - length + 1);
        reading->wrong += store_object_read(reading->object, offset, got, length, &e) < 0 ||
                          memcmp(got, reading->expected + offset, length) != 0;
    }
    return NULL;
}

static void more_readers_than_channels_share_a_cache_that_is_too_small(void **state)
{
    const struct s3_fixture *fixture = *state;
    AUTO_STORE struct store *share = s3_adopt(fixture, "p/", true);
    AUTO_FREE char *bytes = s3_put_random(share, "p/object", READ_OBJECT_BYTES);
    AUTO_OBJECT struct store_object *object = NULL;
    struct reading readings[RELAY_MAX_CHANNELS + 8];
    pthread_t threads[COUNT_OF(readings)];
    assert_succeeds(store_object_open(share, "p/object", &object, &e));
    for (unsigned i = 0; i < COUNT_OF(readings); i++) {
        readings[i] = (struct reading){.object = object, .expected = bytes, .seed = i};
        assert_int_equal(pthread_create(&threads[i], NULL, read_at_random, &readings[i]), 0);
    }
    int wrong = 0;
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        pthread_join(threads[i], NULL);
        wrong += readings[i].wrong;
    }
    assert_int_equal(wrong, 0);
    assert_int_equal(scratch_shell(fixture->scratch, "test $(cat cache/* | wc -c) -le 1048576"), 0);
}

/* Past the client library and its own checks. Returns the reply's code, or 1 if there is none. */
static int64_t send_raw(int share, const struct relay_request *request)
{
    AUTO(message_fds_close) struct message_fds fds = {0};
    struct relay_reply reply;
    char byte = 0;
    assert_succeeds(message_send(share, &byte, 1, NULL, &e));
    assert_succeeds(message_receive(share, &byte, 1, &fds, &e));
    assert_int_equal(relay_send(fds.fd[0], request, sizeof *request), 0);
    return io_read(fds.fd[0], &reply, sizeof reply) < 0 ? 1 : reply.code;
}

static void the_daemon_itself_keeps_a_share_to_its_terms(void **state)
{
    struct store *store = ((struct s3_fixture *)*state)->store;
    AUTO_FD int share = -1;
    const struct {
        struct relay_request request;
        int code;
    } cases[] = {
        {{RELAY_OPEN, .key = "p/ours"}, 0},
        {{RELAY_OPEN, .key = "pq/theirs"}, -EACCES},
        {{RELAY_OPEN, .key = "p/../pq/theirs"}, -EACCES},
        {{RELAY_OPEN, .key = "p/ours?acl"}, -EACCES},
        {{RELAY_READ, .length = 1, .size = 1, .key = "pq/theirs", .version = "x"}, -EACCES},
        {{RELAY_CREATE, .key = "p/ours"}, -EACCES},
        {{RELAY_COMMIT, .key = "p/ours"}, -EINVAL},
        {{RELAY_READ, .length = RELAY_MAX_READ + 1, .size = GIB, .key = "p/ours"}, -EINVAL},
        {{RELAY_READ, .length = 1, .size = 1, .key = "p/ours", .version = "x\r\nA: b"}, -EINVAL},
        {{RELAY_READ, .offset = UINT64_MAX, .length = 2, .size = 1, .key = "p/ours"}, -ENODATA},
        {{RELAY_READ, .length = 1, .size = UINT64_MAX, .key = "p/ours"}, -ENODATA},
    };
    struct relay_request unterminated = {.operation = RELAY_OPEN};
    memset(unterminated.key, 'p', sizeof unterminated.key);
    assert_succeeds(store_put(store, "p/ours", "o", 1, &e));
    assert_succeeds(store_put(store, "pq/theirs", "t", 1, &e));
    assert_succeeds(store_share(store, "p/", false, &share, NULL, &e));
    assert_int_equal(send_raw(share, &unterminated), 1);
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(send_raw(share, &cases[i].request), cases[i].code);
}

static void closing_the_store_cuts_its_shares_off(void **state)
{
    struct s3_fixture *fixture = *state;
    AUTO_STORE struct store *share = s3_adopt(fixture, "p/", true);
    AUTO(store_writer_close_drop) struct store_writer *writer = NULL;
    assert_succeeds(store_create(share, "p/open", &writer, &e));
    store_close(TAKE(fixture->store));
    assert_fails_with(store_commit(writer, &e), -EAGAIN, "p/open");
    assert_fails_with(store_put(share, "p/late", "x", 1, &e), -EPIPE, "p/late");
}

#define s3_test(test) cmocka_unit_test_setup_teardown(test, s3_setup_anywhere, s3_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        s3_test(objects_are_stored_listed_and_deleted),
        s3_test(objects_of_any_size_pass_through_a_share),
        s3_test(a_replaced_object_is_never_mixed_with_its_successor),
        s3_test(more_readers_than_channels_share_a_cache_that_is_too_small),
        s3_test(the_daemon_itself_keeps_a_share_to_its_terms),
        s3_test(closing_the_store_cuts_its_shares_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
