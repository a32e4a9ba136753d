#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/id.h"
#include "base/text.h"
#include "base/units.h"
#include "scratch.h"
#include "store/store.h"

#define AUTO_STORE AUTO(store_close_drop)
#define AUTO_WRITER AUTO(store_writer_close_drop)

static struct store *open_store(void **state)
{
    struct store *store = NULL;
    assert_succeeds(store_open_directory(scratch_folder(*state, "store"), &store, &e));
    return store;
}

static void put(struct store *store, const char *key, const char *text)
{
    assert_succeeds(store_put(store, key, text, strlen(text), &e));
}

static void assert_holds(struct store *store, const char *key, const char *text)
{
    AUTO_BUF struct buf got = {0};
    assert_succeeds(store_get(store, key, 100, &got, &e));
    assert_string_equal(buf_text(&got), text);
}

static int note_object(void *context, const char *key, uint64_t size, struct err *e)
{
    buf_format(context, "%s=%d ", key, (int)size);
    return 0;
}

static void assert_lists(struct store *store, const char *prefix, const char *one,
                         const char *other)
{
    AUTO_BUF struct buf seen = {0};
    assert_succeeds(store_list(store, prefix, note_object, &seen, &e));
    assert_non_null(strstr(buf_text(&seen), one));
    assert_non_null(strstr(buf_text(&seen), other));
    assert_int_equal(seen.length, strlen(one) + strlen(other));
}

static void objects_are_stored_listed_and_deleted(void **state)
{
    AUTO_STORE struct store *store = open_store(state);
    AUTO_BUF struct buf got = {0};
    put(store, "a/b/one", "first");
    put(store, "a/empty", "");
    put(store, "ab/other", "x");
    assert_holds(store, "a/b/one", "first");
    assert_holds(store, "a/empty", "");
    assert_lists(store, "a/", "a/b/one=5 ", "a/empty=0 ");
    assert_lists(store, "none/", "", "");
    assert_fails_with(store_get(store, "a/b/one", 4, &got, &e), -EFBIG, "a/b/one");

    assert_succeeds(store_delete(store, "a/b/one", &e));
    assert_succeeds(store_delete(store, "a/b/one", &e));
    assert_succeeds(store_delete(store, "never/was", &e));
    assert_fails_with(store_get(store, "a/b/one", 100, &got, &e), -ENOENT, "a/b/one");
    assert_lists(store, "", "ab/other=1 ", "a/empty=0 ");
}

static void a_large_object_reads_back_in_ranges(void **state)
{
    enum { SIZE = 9 * MIB + 3, PIECE = 700001 };
    AUTO_STORE struct store *store = open_store(state);
    AUTO_WRITER struct store_writer *writer = NULL;
    AUTO(store_object_close_drop) struct store_object *object = NULL;
    AUTO_FREE char *bytes = malloc(SIZE);
    char range[100];
    random_fill(bytes, SIZE);
    assert_succeeds(store_create(store, "big", &writer, &e));
    for (size_t at = 0; at < SIZE; at += PIECE)
        assert_succeeds(store_write(writer, bytes + at, SIZE - at < PIECE ? SIZE - at : PIECE, &e));
    assert_succeeds(store_commit(writer, &e));
    assert_succeeds(store_object_open(store, "big", &object, &e));

    put(store, "big", "a replacement does not reach an open object");
    assert_int_equal(store_object_size(object), SIZE);
    assert_succeeds(store_object_read(object, SIZE - 100, range, 100, &e));
    assert_memory_equal(range, bytes + SIZE - 100, 100);
    assert_fails_with(store_object_read(object, SIZE - 99, range, 100, &e), -ENODATA, "big");
    assert_fails_with(store_object_read(object, UINT64_MAX, range, 2, &e), -ENODATA, "big");
}

static void malformed_keys_are_refused(void **state)
{
    AUTO_STORE struct store *store = open_store(state);
    char too_long[STORE_KEY_SIZE + 1] = "";
    memset(too_long, 'a', STORE_KEY_SIZE);
    const char *keys[] = {"", "/a", "a/", "a//b", "../a", "a/..", "a/.b", "a b", "a\n", too_long};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_fails_with(store_put(store, keys[i], "x", 1, &e), -EINVAL, "not a valid name");
        assert_fails_with(store_delete(store, keys[i], &e), -EINVAL, "not a valid name");
    }
    assert_fails_with(store_list(store, "a", note_object, NULL, &e), -EINVAL, "not a valid name");
    assert_lists(store, "", "", "");
}

static void only_regular_files_are_objects(void **state)
{
    AUTO_STORE struct store *store = open_store(state);
    AUTO_BUF struct buf got = {0};
    put(store, "real/key", "x");
    assert_int_equal(
        scratch_shell(*state, "cd store; ln -s real folder; ln -s real/key file; mkfifo pipe"), 0);
    assert_fails_with(store_get(store, "file", 100, &got, &e), -ELOOP, "file");
    assert_fails_with(store_get(store, "folder/key", 100, &got, &e), -ELOOP, "folder/key");
    assert_fails_with(store_get(store, "pipe", 100, &got, &e), -ENOENT, "regular");
    assert_fails_with(store_put(store, "folder/key", "y", 1, &e), -ELOOP, "folder");
    assert_fails_with(store_delete(store, "folder/key", &e), -ELOOP, "folder");
    put(store, "file", "new");
    assert_lists(store, "", "real/key=1 ", "file=3 ");
}

static void only_the_drafts_of_dead_writers_are_cleared(void **state)
{
    AUTO_STORE struct store *store = open_store(state);
    AUTO_WRITER struct store_writer *writer = NULL;
    struct err ignored;
    pid_t child = fork();
    if (child == 0)
        _exit(store_create(store, "p/q/dead", &writer, &ignored) < 0);
    waitpid(child, NULL, 0);
    assert_succeeds(store_create(store, "p/q/alive", &writer, &e));
    assert_succeeds(store_write(writer, "slow", 4, &e));
    assert_lists(store, "", "", "");
    assert_int_equal(scratch_shell(*state, "test $(ls -A store/p/q | wc -l) = 2"), 0);

    assert_succeeds(store_clear_drafts(store, "p/", &e));
    assert_succeeds(store_commit(writer, &e));
    assert_int_equal(scratch_shell(*state, "test \"$(ls -A store/p/q)\" = alive"), 0);
}

static void a_failed_write_cannot_be_committed(void **state)
{
    AUTO_STORE struct store *store = open_store(state);
    struct store_writer *writer = NULL;
    struct rlimit before;
    struct err failure;
    put(store, "key", "old");
    assert_succeeds(store_create(store, "key", &writer, &e));
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, before.rlim_max});
    int result = store_write(writer, "longer than four", 16, &failure);
    setrlimit(RLIMIT_FSIZE, &before);

    assert_int_equal(result, -EFBIG);
    assert_fails_with(store_commit(writer, &e), -EINVAL, "no longer");
    store_writer_close(writer);
    assert_holds(store, "key", "old");
    assert_int_equal(scratch_shell(*state, "test \"$(ls -A store)\" = key"), 0);
}

static void a_share_reaches_only_its_prefix(void **state)
{
    AUTO_STORE struct store *store = open_store(state);
    AUTO_STORE struct store *share = NULL;
    AUTO_BUF struct buf got = {0};
    int fd = -1;
    put(store, "projects/ab/secret", "theirs");
    assert_succeeds(store_share(store, "projects/a/", true, &fd, NULL, &e));
    assert_succeeds(store_adopt(fd, "projects/a/", &share, &e));
    put(share, "projects/a/packs/1", "ours");
    assert_holds(store, "projects/a/packs/1", "ours");
    assert_lists(share, "projects/a/", "projects/a/packs/1=4 ", "");
    assert_fails_with(store_get(share, "projects/ab/secret", 100, &got, &e), -EACCES, "outside");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(objects_are_stored_listed_and_deleted),
        scratch_test(a_large_object_reads_back_in_ranges),
        scratch_test(malformed_keys_are_refused),
        scratch_test(only_regular_files_are_objects),
        scratch_test(only_the_drafts_of_dead_writers_are_cleared),
        scratch_test(a_failed_write_cannot_be_committed),
        scratch_test(a_share_reaches_only_its_prefix),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
