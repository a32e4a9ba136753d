/* What a tenant sends to the API. */
#include "project/token_text.h"
#include "sandbox/settings.h"
#include "tests/fuzz/fuzz.h"

static struct buf issued[2];

static bool parse_token(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    struct token_claims claims;
    if (token_decode(fuzz_keyring(), text, &claims, &fuzz_error) < 0)
        return false;
    EXPECT(text_equal(text, issued[0].bytes) || text_equal(text, issued[1].bytes));
    return true;
}

static void seed_token(void)
{
    const struct token_claims claims = {SAMPLE_ID(ID_TOKEN), SAMPLE_ID(ID_PROJECT),
                                        SAMPLE_ID(ID_TEAM), .expires_at = 1};
    for (int opaque = 0; opaque < 2; opaque++) {
        EXPECT(token_encode(fuzz_keyring(), &claims, opaque, &issued[opaque], &fuzz_error) == 0);
        fuzz_seed(issued[opaque].bytes, issued[opaque].length);
    }
}
FUZZ_TARGET(token)

static bool parse_settings(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *body = NULL, *created = NULL, *updated = NULL;
    if (json_parse(bytes, length, &body, &fuzz_error) < 0)
        return false;
    if (settings_apply(NULL, body, FOR_CREATE, true, &created, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason); /* never our own failure */
        return false;
    }
    EXPECT(json_int(created, "vcpus") > 0 && json_int(created, "memory") > 0);
    EXPECT(json_int(created, "timeout") <= MAX_SESSION_TIMEOUT);
    if (settings_apply(created, body, FOR_UPDATE, true, &updated, &fuzz_error) == 0)
        EXPECT(json_equal(created, updated));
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
