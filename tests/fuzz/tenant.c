/* What a tenant sends to the API. */
#include "api/vercel/settings.h"
#include "project/token_text.h"
#include "tests/fuzz/fuzz.h"

static struct buf issued[TOKEN_CONSOLE + 1];

static bool parse_token(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    struct token_claims claims;
    if (token_decode(fuzz_keyring(), text, &claims, &fuzz_error) < 0)
        return false;
    size_t matches = 0;
    for (size_t i = 0; i < COUNT_OF(issued); i++)
        matches += text_equal(text, issued[i].bytes);
    EXPECT(matches == 1);
    return true;
}

static void seed_token(void)
{
    const struct token_claims claims = {SAMPLE_ID(ID_TOKEN), SAMPLE_ID(ID_PROJECT),
                                        SAMPLE_ID(ID_TEAM), .expires_at = 1,
                                        .scope = {.tag_name = "a", .tag_value = "b"}};
    for (enum token_shape shape = 0; shape < COUNT_OF(issued); shape++) {
        EXPECT(token_encode(fuzz_keyring(), &claims, shape, &issued[shape], &fuzz_error) == 0);
        fuzz_seed(issued[shape].bytes, issued[shape].length);
    }
}
FUZZ_TARGET(token)

/* What a create accepts is within the core's limits, and comes back from storage as it went in. */
static bool parse_settings(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *body = NULL;
    AUTO(sandbox_spec_clear) struct sandbox_spec spec = {0};
    AUTO(settings_clear) struct sandbox_settings created = {0}, loaded = {0};
    if (json_parse(bytes, length, &body, &fuzz_error) < 0)
        return false;
    if (vercel_read_create(body, &spec, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason); /* never our own failure */
        return false;
    }
    EXPECT(settings_apply(NULL, &spec.settings, true, &created, &fuzz_error) == 0);
    EXPECT(created.vcpus > 0 && created.memory_mb > 0 && created.timeout <= MAX_SESSION_TIMEOUT);
    AUTO_JSON json_t *stored = settings_codec.encode(&created);
    if (created.network_policy.open_rules) {
        EXPECT(!stored); /* Rules are stored only once they are sealed. */
        return true;
    }
    EXPECT(stored && settings_codec.decode(stored, &loaded, &fuzz_error) == 0);
    AUTO_JSON json_t *again = settings_codec.encode(&loaded);
    EXPECT(json_equal(stored, again));
    return true;
}

static void seed_settings(void)
{
    SEED("{\"resources\":{\"vcpus\":2,\"memory\":512},\"timeout\":60000,\"ports\":[80,8080],"
         "\"env\":{\"A\":\"b\"},\"tags\":{\"c\":\"d\"},\"networkPolicy\":{\"mode\":\"deny-all\"},"
         "\"keepLastSnapshots\":{\"count\":1},\"persistent\":false,\"mounts\":null}");
    SEED("{\"name\":\"a\",\"source\":{\"type\":\"snapshot\",\"snapshotId\":\"" SAMPLE_ID(
        ID_SNAPSHOT) "\"}}");
}
FUZZ_TARGET(settings)
