/* Settings and signatures. Nothing here sends a request. */
#include "base/kept_files.h"
#include "base/text.h"
#include "scratch.h"
#include "store/s3_config.h"

static void start_clean(void **state)
{
    clearenv();
    setenv("HOME", ((struct scratch *)*state)->path, true);
}

static void set_credentials(void)
{
    setenv("AWS_ACCESS_KEY_ID", "from-env", true);
    setenv("AWS_SECRET_ACCESS_KEY", "env-secret", true);
}

static struct s3_config load(const char *url)
{
    struct s3_config config = {0};
    assert_succeeds(s3_config_load(url, &config, &e));
    return config;
}

static void the_addressing_style_suits_the_bucket_and_the_endpoint(void **state)
{
    const struct {
        const char *url, *host, *prefix;
        bool path_style, secure;
    } cases[] = {
        {"s3://plain", "plain.s3.us-east-1.amazonaws.com", "", false, true},
        {"s3://dot.ted/a/b/?region=eu-west-1", "s3.eu-west-1.amazonaws.com", "a/b/", true, true},
        {"s3://plain/a?endpoint_url=http://[::1]:9000/", "[::1]:9000", "a/", true, false},
        {"s3://plain/?endpoint_url=https://s3.test&addressing_style=virtual", "plain.s3.test", "",
         false, true},
    };
    start_clean(state);
    set_credentials();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct s3_config config = load(cases[i].url);
        assert_string_equal(config.host, cases[i].host);
        assert_string_equal(config.prefix, cases[i].prefix);
        assert_int_equal(config.path_style, cases[i].path_style);
        assert_int_equal(config.secure, cases[i].secure);
    }
}

static void credentials_come_whole_from_the_first_place_that_has_them(void **state)
{
    const char *files =
        "mkdir .aws; printf '[default]\\naws_access_key_id=usual\\naws_secret_access_key=s\\n"
        "[work]\\r\\n# aws_access_key_id = old\\naws_access_key_id = from-file\\r\\n"
        "aws_secret_access_key = a=b\\naws_session_token = token\\n' > .aws/credentials\n"
        "printf '[profile work]\\nregion = eu-north-1\\ns3 =\\n  addressing_style = path\\n'"
        " > .aws/config";
    assert_int_equal(scratch_shell(*state, files), 0);
    start_clean(state);
    struct s3_config config = load("s3://bucket");
    assert_string_equal(config.identity.key_id, "usual");

    setenv("AWS_PROFILE", "work", true);
    config = load("s3://bucket");
    assert_string_equal(config.identity.key_id, "from-file");
    assert_string_equal(config.identity.secret, "a=b");
    assert_string_equal(config.identity.session_token, "token");
    assert_string_equal(config.host, "s3.eu-north-1.amazonaws.com");

    set_credentials();
    setenv("AWS_REGION", "us-west-2", true);
    config = load("s3://bucket");
    assert_string_equal(config.identity.secret, "env-secret");
    assert_string_equal(config.identity.session_token, "");
    assert_string_equal(config.identity.region, "us-west-2");
}

static void a_reload_is_given_its_own_profile_and_no_other(void **state)
{
    const char *files =
        "mkdir .aws; printf '[default]\\naws_access_key_id=ours\\naws_secret_access_key=s\\n"
        "[other]\\naws_secret_access_key=theirs\\n' > .aws/credentials";
    AUTO_BUF struct buf kept = {0};
    assert_int_equal(scratch_shell(*state, files), 0);
    start_clean(state);
    kept_files_record(&kept);
    load("s3://bucket");
    assert_null(memmem(kept.bytes, kept.length, "theirs", strlen("theirs")));

    assert_int_equal(scratch_shell(*state, "/bin/rm .aws/credentials"), 0);
    kept_files_replay(&kept);
    struct s3_config config = load("s3://bucket");
    kept_files_finish();
    assert_string_equal(config.identity.key_id, "ours");
}

static void bad_settings_are_named(void **state)
{
    const char *const cases[][2] = {
        {"gs://bucket", "s3://"},
        {"s3://", "bucket's name"},
        {"s3://user:password@bucket", "bucket's name"},
        {"s3://bucket/a/../b", "prefix"},
        {"s3://bucket?style=path", "addressing_style="},
        {"s3://bucket?addressing_style=dns", "auto, path or virtual"},
        {"s3://bucket?endpoint_url=localhost:9000", "endpoint"},
        {"s3://bucket?endpoint_url=http://host/path", "endpoint"},
        {"s3://bucket?region=a/b", "region"},
        {"s3://bucket?retry_for=soon", "retry_for"},
    };
    struct s3_config config = {0};
    start_clean(state);
    assert_fails_with(s3_config_load("s3://bucket", &config, &e), -ENOKEY, "AWS_ACCESS_KEY_ID");
    set_credentials();
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails_with(s3_config_load(cases[i][0], &config, &e), -EINVAL, cases[i][1]);
}

/* The examples "GET Object" and "Get Bucket" of AWS's S3 reference. */
static void signatures_match_the_published_examples(void **state)
{
    const struct sigv4_identity identity = {
        "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "us-east-1", ""};
    const char *const examples[][4] = {
        {"/test.txt", "", "bytes=0-9",
         "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"},
        {"/", "max-keys=2&prefix=J", NULL,
         "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"}};
    char when[SIGV4_TIME_SIZE], hash[SIGV4_HASH_SIZE];
    sigv4_time(when, 1369353600);
    assert_succeeds(sigv4_hash(hash, "", 0, &e));
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        AUTO_BUF struct buf header = {0};
        const struct sigv4_header headers[] = {{"host", "examplebucket.s3.amazonaws.com"},
                                               {"range", examples[i][2]},
                                               {"x-amz-content-sha256", hash},
                                               {"x-amz-date", when}};
        const struct sigv4_request request = {
            "GET", examples[i][0], examples[i][1], headers, COUNT_OF(headers), when, hash};
        assert_succeeds(sigv4_authorize(&identity, &request, &header, &e));
        assert_true(text_ends_with(buf_text(&header), examples[i][3]));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_addressing_style_suits_the_bucket_and_the_endpoint),
        scratch_test(credentials_come_whole_from_the_first_place_that_has_them),
        scratch_test(a_reload_is_given_its_own_profile_and_no_other),
        scratch_test(bad_settings_are_named),
        cmocka_unit_test(signatures_match_the_published_examples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
