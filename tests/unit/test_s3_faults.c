/* The S3 store against a server that is slow, wrong or set up otherwise than we were told. */
#include "base/text.h"
#include "base/units.h"
#include "s3_fixture.h"

#define AUTO_STORE AUTO(store_close_drop)
#define AUTO_OBJECT AUTO(store_object_close_drop)
#define AUTO_WRITER AUTO(store_writer_close_drop)
#define IMPATIENT "dotted.bucket?retry_for=0"

enum { TWO_PARTS = 8 * MIB + 1, THREE_PARTS = 16 * MIB + 1, LISTED_KEYS = 2501 };
static char zeroes[THREE_PARTS];

static void assert_absent(struct store *store, const char *key)
{
    struct store_object *none = NULL;
    assert_fails_with(store_object_open(store, key, &none, &e), -ENOENT, key);
}

static void only_a_whole_result_completes_an_upload(void **state)
{
    struct s3_fixture *fixture = *state;
    s3_order(fixture, "complete 200InternalError\ncomplete blank\ncomplete empty\ncomplete cut\n");
    assert_succeeds(store_put(fixture->store, "big", zeroes, TWO_PARTS, &e));
    assert_int_equal(s3_count(fixture, "complete 200"), 5);

    const struct {
        const char *order;
        int code;
    } lies[] = {{"complete 200InternalError", -EAGAIN},
                {"complete blank", -EAGAIN},
                {"complete cut", -EAGAIN},
                {"complete other", -EPROTO},
                {"complete hollow", -EPROTO},
                {"part 400InvalidPart", -EREMOTEIO}};
    assert_succeeds(s3_reopen(fixture, IMPATIENT, 0, &e));
    for (size_t i = 0; i < COUNT_OF(lies); i++) {
        s3_order(fixture, lies[i].order);
        assert_fails_with(store_put(fixture->store, "big", zeroes, TWO_PARTS, &e), lies[i].code,
                          "big");
        assert_int_equal(s3_count(fixture, "abort 204"), 1);
        assert_absent(fixture->store, "big");
    }
}

static void *read_one_byte(void *object)
{
    struct err e;
    char byte;
    return store_object_read(object, 0, &byte, 1, &e) < 0 ? NULL : object;
}

/* The server answers none of three requests until it has them all. */
static void parts_and_shared_reads_travel_together(void **state)
{
    const struct s3_fixture *fixture = *state;
    AUTO_STORE struct store *share = s3_adopt(fixture, "p/", false);
    AUTO_OBJECT struct store_object *object = NULL;
    pthread_t threads[3];
    s3_order(*state, "part in-threes\npart in-threes\npart in-threes\n"
                     "get in-threes\nget in-threes\nget in-threes\n");
    assert_succeeds(store_put(fixture->store, "p/big", zeroes, THREE_PARTS, &e));
    assert_succeeds(store_object_open(share, "p/big", &object, &e));
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, read_one_byte, object), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
    assert_int_equal(s3_count(*state, "get 206"), 3);
}

static int count_key(void *seen, const char *key, uint64_t size, struct err *e)
{
    uint64_t number = 0;
    if (!text_to_u64(text_after(key, "many/"), &number) || number >= LISTED_KEYS)
        return err_set(e, -EINVAL, "unexpected key %s", key);
    ((int *)seen)[number]++;
    return 0;
}

static void a_listing_gives_each_key_once_or_fails(void **state)
{
    const struct s3_fixture *fixture = *state;
    const char *survived[] = {"list fill", "list claim-last", "list -\nlist 503\nlist hang-up"};
    for (size_t i = 0; i < COUNT_OF(survived); i++) {
        int seen[LISTED_KEYS] = {0};
        s3_order(fixture, survived[i]);
        assert_succeeds(store_list(fixture->store, "many/", count_key, seen, &e));
        for (size_t key = 0; key < LISTED_KEYS; key++)
            assert_int_equal(seen[key], 1);
    }

    const struct {
        const char *order, *words;
        int code;
    } fatal[] = {{"list -\nlist same-token", "repeats a page", -EPROTO},
                 {"list -\nlist overlap", "repeats many/0999", -EPROTO},
                 {"list no-token", "stops short", -EPROTO},
                 {"list -\nlist 403AccessDenied", "AccessDenied", -EACCES}};
    for (size_t i = 0; i < COUNT_OF(fatal); i++) {
        int seen[LISTED_KEYS] = {0};
        s3_order(fixture, fatal[i].order);
        assert_fails_with(store_list(fixture->store, "many/", count_key, seen, &e), fatal[i].code,
                          fatal[i].words);
    }
}

static void the_start_up_check_passes_only_the_servers_own_style(void **state)
{
    struct s3_fixture *fixture = *state;
    assert_fails_with(s3_reopen(fixture, "dotted.bucket/p?addressing_style=virtual", 0, &e),
                      -EREMOTEIO, "addressing_style=virtual");
    /* Here the prefix is taken for the bucket, so writing and reading both work. */
    assert_fails_with(s3_reopen(fixture, "other/dotted.bucket?addressing_style=virtual", 0, &e),
                      -EPROTO, "ListBucketResult");
    s3_order(fixture, "list nothing");
    assert_fails_with(s3_reopen(fixture, "dotted.bucket", 0, &e), -EPROTO, "missing");
    assert_int_equal(s3_count(fixture, "delete 204"), 1);

    s3_start_server(fixture, "virtual");
    assert_fails_with(s3_reopen(fixture, "dotted.bucket/p", 0, &e), -EREMOTEIO, "NoSuchBucket");
    assert_succeeds(s3_reopen(fixture, "dotted.bucket/p/q?addressing_style=virtual", 0, &e));
    assert_succeeds(store_put(fixture->store, "big", zeroes, TWO_PARTS, &e));
    setenv("AWS_SECRET_ACCESS_KEY", "wrong", true);
    assert_fails_with(s3_reopen(fixture, "dotted.bucket?addressing_style=virtual", 0, &e), -EACCES,
                      "SignatureDoesNotMatch");
}

static void a_full_bucket_still_opens(void **state)
{
    struct s3_fixture *fixture = *state;
    s3_order(fixture, "put 507XMinioStorageFull\nput 403QuotaExceeded");
    assert_succeeds(s3_reopen(fixture, "dotted.bucket", 0, &e));
    assert_fails_with(store_put(fixture->store, "key", "x", 1, &e), -ENOSPC, "QuotaExceeded");
}

static void a_skewed_clock_is_corrected_at_any_step(void **state)
{
    const struct s3_fixture *fixture = *state;
    AUTO_OBJECT struct store_object *object = NULL;
    s3_order(fixture, "begin clock=1200\ncomplete clock=-1200\nhead clock=0");
    assert_succeeds(store_put(fixture->store, "big", zeroes, TWO_PARTS, &e));
    assert_succeeds(store_object_open(fixture->store, "big", &object, &e));
    assert_int_equal(s3_count(fixture, "begin 403"), 1);
    assert_int_equal(s3_count(fixture, "part 403"), 0);
    assert_int_equal(s3_count(fixture, "complete 403"), 1);
    assert_int_equal(s3_count(fixture, "head 403"), 1);
}

static void uploads_are_abandoned_by_the_servers_clock_alone(void **state)
{
    const struct s3_fixture *fixture = *state;
    AUTO_WRITER struct store_writer *recent = NULL;
    AUTO_WRITER struct store_writer *old = NULL;
    /* The server is a month behind, so by our own clock both would look abandoned. */
    s3_order(fixture, "begin clock=-2592000\nbegin -\nbegin long-ago");
    assert_succeeds(store_create(fixture->store, "p/recent", &recent, &e));
    assert_succeeds(store_write(recent, zeroes, TWO_PARTS, &e));
    assert_succeeds(store_create(fixture->store, "p/old", &old, &e));
    assert_succeeds(store_write(old, zeroes, TWO_PARTS, &e));
    assert_succeeds(store_clear_drafts(fixture->store, "p/", &e));
    assert_succeeds(store_commit(recent, &e));
    assert_fails_with(store_commit(old, &e), -EREMOTEIO, "NoSuchUpload");
}

static void a_read_outlasts_an_outage_and_takes_no_wrong_bytes(void **state)
{
    struct s3_fixture *fixture = *state;
    AUTO_FREE char *bytes = s3_put_random(fixture->store, "key", 1000);
    AUTO_OBJECT struct store_object *object = NULL;
    AUTO_BUF struct buf whole = {0};
    char got[100];
    assert_succeeds(store_object_open(fixture->store, "key", &object, &e));
    s3_order(fixture, "get 503SlowDown\nget hang-up\nget 500\nget 429");
    assert_succeeds(store_object_read(object, 10, got, sizeof got, &e));
    assert_memory_equal(got, bytes + 10, sizeof got);

    s3_order(fixture,
             "get shift-range\nget ignore-range\nget 404NoSuchBucket\nget ignore-if-match");
    assert_fails_with(store_object_read(object, 10, got, sizeof got, &e), -EPROTO, "range");
    assert_fails_with(store_object_read(object, 10, got, sizeof got, &e), -EFBIG, "more than");
    assert_fails_with(store_get(fixture->store, "key", 1000, &whole, &e), -EREMOTEIO, "Bucket");
    free(s3_put_random(fixture->store, "key", 1000));
    assert_fails_with(store_object_read(object, 10, got, sizeof got, &e), -ESTALE, "replaced");
}

static void a_lasting_outage_is_told_from_a_missing_object(void **state)
{
    struct s3_fixture *fixture = *state;
    assert_succeeds(s3_reopen(fixture, "dotted.bucket?retry_for=200ms", 0, &e));
    AUTO_STORE struct store *share = s3_adopt(fixture, "p/", false);
    struct store_object *none = NULL;
    process_end(&fixture->server);
    assert_fails_with(store_object_open(share, "p/key", &none, &e), -EAGAIN, "reaching localhost");
}

static void replaced_credentials_are_taken_up_after_a_refusal(void **state)
{
    struct s3_fixture *fixture = *state;
    char path[PATH_MAX];
    AUTO_OBJECT struct store_object *object = NULL;
    const char *write = "printf '[default]\\naws_access_key_id=key\\naws_secret_access_key=%s\\n'";
    AUTO_BUF struct buf old = {0};
    AUTO_BUF struct buf new = {0};
    buf_format(&old, "%s secret > credentials", write);
    buf_format(&new, "%s rotated > credentials", write);
    TEXT_FORMAT(path, "%s/credentials", fixture->scratch->path);
    setenv("AWS_SHARED_CREDENTIALS_FILE", path, true);
    unsetenv("AWS_ACCESS_KEY_ID");
    assert_int_equal(scratch_shell(fixture->scratch, old.bytes), 0);
    assert_succeeds(s3_reopen(fixture, "dotted.bucket", 0, &e));
    assert_succeeds(store_put(fixture->store, "key", "x", 1, &e));

    assert_int_equal(scratch_shell(fixture->scratch, "echo rotated > secret"), 0);
    assert_fails_with(store_object_open(fixture->store, "key", &object, &e), -EACCES, "403");
    assert_int_equal(scratch_shell(fixture->scratch, new.bytes), 0);
    assert_succeeds(store_object_open(fixture->store, "key", &object, &e));
    assert_int_equal(s3_count(fixture, "head 403"), 2);
}

static void a_refusal_is_an_outage_to_a_reader_through_a_share(void **state)
{
    const struct s3_fixture *fixture = *state;
    AUTO_STORE struct store *share = s3_adopt(fixture, "p/", false);
    AUTO_OBJECT struct store_object *object = NULL;
    char byte;
    assert_succeeds(store_put(fixture->store, "p/key", "x", 1, &e));
    s3_order(fixture, "head 403\nget 400ExpiredToken");
    assert_fails_with(store_object_open(share, "p/key", &object, &e), -EAGAIN, "403");
    assert_succeeds(store_object_open(share, "p/key", &object, &e));
    assert_fails_with(store_object_read(object, 0, &byte, 1, &e), -EAGAIN, "ExpiredToken");
    assert_succeeds(store_object_read(object, 0, &byte, 1, &e));
}

static void a_garbled_upload_is_repeated_and_a_missing_feature_is_not(void **state)
{
    const struct s3_fixture *fixture = *state;
    s3_order(fixture, "put 400IncompleteBody\nput 400XAmzContentSHA256Mismatch\n"
                      "list_uploads 501NotImplemented");
    assert_succeeds(store_put(fixture->store, "key", "x", 1, &e));
    assert_succeeds(store_clear_drafts(fixture->store, "", &e));
    assert_int_equal(s3_count(fixture, "list_uploads"), 1);
}

static void cached_chunks_are_served_until_they_are_distrusted(void **state)
{
    const struct s3_fixture *fixture = *state;
    AUTO_FREE char *bytes = s3_put_random(fixture->store, "p/key", 200000);
    AUTO_STORE struct store *share = s3_adopt(fixture, "p/", false);
    AUTO_OBJECT struct store_object *object = NULL;
    char got[70000];
    assert_succeeds(store_object_open(share, "p/key", &object, &e));
    s3_order(fixture, "");
    assert_succeeds(store_object_read(object, 70000, got, 10, &e));
    assert_succeeds(store_object_read(object, 80000, got, 10, &e));
    assert_succeeds(store_object_read(object, 130000, got, sizeof got, &e));
    assert_memory_equal(got, bytes + 130000, sizeof got);
    assert_int_equal(s3_count(fixture, "get 206 bytes=65536-131071"), 1);
    assert_int_equal(s3_count(fixture, "get 206 bytes=131072-199999"), 1);
    assert_int_equal(s3_count(fixture, "get"), 2);

    assert_int_equal(scratch_shell(fixture->scratch, "shred -n 1 cache/chunks"), 0);
    assert_succeeds(store_object_read(object, 70000, got, 100, &e));
    assert_memory_not_equal(got, bytes + 70000, 100);
    store_object_distrust(object);
    assert_succeeds(store_object_read(object, 70000, got, 100, &e));
    assert_memory_equal(got, bytes + 70000, 100);
}

static void what_a_share_wrote_is_read_back_without_fetching(void **state)
{
    AUTO_STORE struct store *share = s3_adopt(*state, "p/", true);
    AUTO_FREE char *bytes = s3_put_random(share, "p/key", 200000);
    AUTO_FREE char *got = malloc(200000);
    AUTO_OBJECT struct store_object *object = NULL;
    s3_order(*state, "");
    assert_succeeds(store_object_open(share, "p/key", &object, &e));
    assert_succeeds(store_object_read(object, 0, got, 200000, &e));
    assert_memory_equal(got, bytes, 200000);
    assert_int_equal(s3_count(*state, "get"), 0);
}

#define s3_test(test) cmocka_unit_test_setup_teardown(test, s3_setup, s3_teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        s3_test(only_a_whole_result_completes_an_upload),
        s3_test(parts_and_shared_reads_travel_together),
        s3_test(a_listing_gives_each_key_once_or_fails),
        s3_test(the_start_up_check_passes_only_the_servers_own_style),
        s3_test(a_full_bucket_still_opens),
        s3_test(a_skewed_clock_is_corrected_at_any_step),
        s3_test(uploads_are_abandoned_by_the_servers_clock_alone),
        s3_test(a_read_outlasts_an_outage_and_takes_no_wrong_bytes),
        s3_test(a_lasting_outage_is_told_from_a_missing_object),
        s3_test(replaced_credentials_are_taken_up_after_a_refusal),
        s3_test(a_refusal_is_an_outage_to_a_reader_through_a_share),
        s3_test(a_garbled_upload_is_repeated_and_a_missing_feature_is_not),
        s3_test(what_a_share_wrote_is_read_back_without_fetching),
        s3_test(cached_chunks_are_served_until_they_are_distrusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
