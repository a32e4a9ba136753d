/* What the HTTP server reads before it knows the caller, and what another host answers it. */
#include <sys/param.h>

#include "api/e2b/network_rules.h"
#include "api/native/native.h"
#include "api/operator/operator.h"
#include "api/router.h"
#include "api/vercel/vercel.h"
#include "http/path.h"
#include "project/placeholders.h"
#include "tests/fuzz/fuzz.h"

/* The input is "METHOD TARGET", matched against the daemon's real routes. */
static bool parse_route(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *line = fuzz_text(bytes, length);
    char *target = line;
    const char *method = strsep(&target, " ");
    struct route_match match = {0};
    const unsigned for_tenants = 1u << ACCESS_PUBLIC | 1u << ACCESS_READ | 1u << ACCESS_WRITE;
    if (!target)
        return false;
    static const struct api *const apis[] = {&vercel_api, &native_api, &operator_api, NULL};
    int result = router_match(apis, NULL, method, target, for_tenants, &match, &fuzz_error);
    AUTO_FREE char *parts = match.path.text;
    if (result < 0) {
        EXPECT(fuzz_error.reason); /* never our own failure */
        return false;
    }
    const struct route *route = match.route;
    EXPECT(parts && for_tenants & 1u << route->access);
    EXPECT(text_equal(method, route->method) ||
           (text_equal(method, "HEAD") && text_equal(route->method, "GET")));
    const char *name = url_path_param(&match.path, route->pattern, "name");
    EXPECT(!name == !strstr(route->pattern, "{name}"));
    AUTO_JSON json_t *as_json = json_string(name ? name : "none");
    EXPECT(json_string_length(as_json) > 0); /* so it is UTF-8, and not empty */
    return true;
}

static void seed_route(void)
{
    SEED("HEAD /health");
    SEED("GET /api/v2/sandboxes/a%2Fb%C3%A9?resume=true&projectId=%41");
    SEED("POST /v2/sandboxes/work/fork");
    SEED("GET /v2/sandboxes/sessions/" SAMPLE_ID(ID_SESSION) "/cmd/c/logs");
}
FUZZ_TARGET(route)

static size_t allocated;

/* What glibc takes for it: a header of 8 bytes, in steps of 16, and at least 32. */
static void *counted_malloc(size_t size)
{
    allocated += MAX(32, (size + 8 + 15) / 16 * 16);
    return malloc(size);
}

static size_t count_values(json_t *value)
{
    size_t count = 1, index;
    const char *key;
    json_t *item;
    json_array_foreach (value, index, item)
        count += count_values(item);
    json_object_foreach (value, key, item)
        count += 1 + count_values(item);
    return count;
}

/* The cost that a project is charged must cover what the parser takes, but for its fixed part. */
static bool parse_json_size(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *parsed = NULL;
    size_t cost;
    if (json_check_size(bytes, length, &cost, &fuzz_error) < 0)
        return false;
    json_set_alloc_funcs(counted_malloc, free);
    allocated = 0;
    int result = json_parse(bytes, length, &parsed, &fuzz_error);
    /* The count includes the smaller buffers that a growing one has left behind and freed. */
    EXPECT(allocated <= 2 * cost + 256);
    EXPECT(result < 0 || count_values(parsed) * 128 <= cost);
    return result == 0;
}

static void seed_json_size(void)
{
    SEED("{\"a\": [{}, {}, [[]], \"\", \"\\\"[{\\\\\", 1.5, null], \"b\": {\"c\": true}}");
}
FUZZ_TARGET(json_size)

static bool parse_placeholder(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    struct placeholder found;
    int result = placeholder_find(text, &found, &fuzz_error);
    EXPECT(!result == !strstr(text, "${e2b."));
    if (result <= 0)
        return false;
    const char *name = text_after(found.start, PLACEHOLDER_START);
    EXPECT(name && name_is_valid(found.name));
    EXPECT(strncasecmp(name, found.name, strlen(found.name)) == 0);
    EXPECT(text_after(name + strlen(found.name), PLACEHOLDER_END) == found.end);
    return true;
}

static void seed_placeholder(void)
{
    SEED("Bearer ${e2b.secrets.My-Key_2} ${e2b.secrets.b}");
}
FUZZ_TARGET(placeholder)

static bool parse_e2b_rules(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *given = NULL, *rules = NULL, *shown = NULL;
    if (json_parse(bytes, length, &given, &fuzz_error) < 0)
        return false;
    if (e2b_read_rules(given, &rules, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason);
        return false;
    }
    shown = e2b_rules_json(rules);
    EXPECT(shown && json_object_size(shown) == json_array_size(rules));
    for (size_t i = 0; i < json_array_size(rules); i++) {
        const json_t *rule = json_array_get(rules, i);
        EXPECT(!json_object_get(rule, "response") && !json_object_get(rule, "forwardURL"));
        EXPECT(!text_equal(json_text(rule, "domain"), "*"));
    }
    return true;
}

static void seed_e2b_rules(void)
{
    SEED("{\"*.A.test\": [{\"transform\": {\"headers\": {\"X\": \"${e2b.secrets.k}\"}}}, {}],"
         " \"b.a.test\": []}");
}
FUZZ_TARGET(e2b_rules)
