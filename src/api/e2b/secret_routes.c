/* E2B's secrets, which are the project's plain ones. No reply holds a value. */
#include <ctype.h>
#include <string.h>

#include "api/e2b/e2b.h"
#include "api/e2b/replies.h"
#include "base/text.h"
#include "net/request_rules.h"
#include "project/placeholders.h"
#include "project/secrets.h"
#include "sandbox/session_network.h"

#define AUTO_SECRET AUTO(secret_row_clear)
/* clang-format off */
#define VALUE_FIELDS \
    {"value", FIELD_TEXT, 1, RULE_MAX_HEADER_VALUE, .required = true}, \
    {"metadata", FIELD_TEXT_MAP, .max = MAX_LABELS, .nullable = true}
/* clang-format on */

enum { MAX_LABELS = 32, MAX_LABEL_KEY = 128, MAX_LABEL_VALUE = 1024, MAX_LABEL_BYTES = 8192 };

/* The placeholder holds only the name, so a read-only caller may have it too. */
static json_t *secret_json(const struct secret_row *secret)
{
    /* clang-format off */
    return json_pack("{ss ss sI sO so so sb so}",
        "secretID", secret->id, "name", secret->name,
        "currentVersion", (json_int_t)secret->version, "metadata", secret->metadata,
        "createdAt", e2b_time(secret->created_at), "updatedAt", e2b_time(secret->updated_at),
        "randomizedPlaceholder", false,
        "placeholder", json_sprintf(PLACEHOLDER_START "%s" PLACEHOLDER_END, secret->name));
    /* clang-format on */
}

/* A name that is too long stays so, and is refused by whoever is given it. */
static const char *lower_case(const char *name, char out[static NAME_SIZE])
{
    if (!text_copy(out, NAME_SIZE, name))
        return name;
    for (char *letter = out; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return out;
}
#define LOWER_CASE(name) lower_case(name, (char[NAME_SIZE]){0})

static int read_body(const json_t *body, const struct field *fields, json_t **metadata,
                     struct err *e)
{
    json_t *given = json_object_get(body, "metadata"), *value;
    const char *key;
    size_t total = 0;
    if (fields_check(body, fields, NULL, e) < 0)
        return err_code(e);
    json_object_foreach (given, key, value) {
        total += strlen(key) + json_string_length(value);
        if (strlen(key) > MAX_LABEL_KEY || json_string_length(value) > MAX_LABEL_VALUE ||
            total > MAX_LABEL_BYTES)
            return err_bad_request(
                e, "in `metadata`, a key may have %d bytes, a value %d, and all together %d",
                MAX_LABEL_KEY, MAX_LABEL_VALUE, MAX_LABEL_BYTES);
    }
    *metadata = json_is_object(given) ? given : NULL;
    return 0;
}

static int publish_change(struct request *request, const struct secret_row *secret, struct err *e)
{
    request_set_object(request, secret->name);
    return session_networks_take_secrets(request_service(request), request_project(request), e);
}

static int create(struct request *request, struct err *e)
{
    static const struct field fields[] = {{"name", FIELD_TEXT, 1, NAME_SIZE - 1, .required = true},
                                          VALUE_FIELDS,
                                          {"randomizedPlaceholder", FIELD_FLAG, .nullable = true},
                                          {0}};
    AUTO_SECRET struct secret_row secret = {0};
    const json_t *body = request_body(request);
    json_t *metadata = NULL;
    if (read_body(body, fields, &metadata, e) < 0)
        return err_code(e);
    if (json_flag(body, "randomizedPlaceholder"))
        return err_unsupported(
            e, "Firsthand has no randomized placeholders; leave out `randomizedPlaceholder`");
    if (plain_secret_create(request_service(request), request_project(request),
                            LOWER_CASE(json_text(body, "name")), json_text(body, "value"), metadata,
                            &secret, e) < 0 ||
        publish_change(request, &secret, e) < 0)
        return err_code(e);
    return reply_json_status(request, 201, secret_json(&secret), e);
}

static int update(struct request *request, struct err *e)
{
    static const struct field fields[] = {VALUE_FIELDS, {0}};
    AUTO_SECRET struct secret_row secret = {0};
    const json_t *body = request_body(request);
    json_t *metadata = NULL;
    if (read_body(body, fields, &metadata, e) < 0 ||
        plain_secret_update(request_service(request), request_project(request),
                            LOWER_CASE(request_param(request, "secret")), json_text(body, "value"),
                            metadata, &secret, e) < 0 ||
        publish_change(request, &secret, e) < 0)
        return err_code(e);
    return reply_json(request, secret_json(&secret), e);
}

static int get(struct request *request, struct err *e)
{
    AUTO_SECRET struct secret_row secret = {0};
    if (plain_secret_find(request_service(request), request_project(request),
                          LOWER_CASE(request_param(request, "secret")), &secret, e) < 0)
        return err_code(e);
    json_t *shown = secret_json(&secret);
    if (text_equal(request_query(request, "includePlaceholder"), "false"))
        json_object_del(shown, "placeholder");
    return reply_json(request, shown, e);
}

static int destroy(struct request *request, struct err *e)
{
    AUTO_SECRET struct secret_row secret = {0};
    if (plain_secret_remove(request_service(request), request_project(request),
                            LOWER_CASE(request_param(request, "secret")), &secret, e) < 0 ||
        publish_change(request, &secret, e) < 0)
        return err_code(e);
    return e2b_reply_empty(request, 204, e);
}

static void add_secret(void *items, const void *row)
{
    json_array_append_new(items, secret_json(row));
}

static int list(struct request *request, struct err *e)
{
    AUTO_JSON json_t *items = json_array();
    AUTO_BUF struct buf next = {0};
    struct page_request page;
    if (e2b_read_page(request, &page, e) < 0 || reply_reserve(request, PAGE_MAX_BYTES, e) < 0)
        return err_code(e);
    page.visit = add_secret;
    page.context = items;
    if (plain_secrets_list(request_service(request), request_project(request), &page, &next, e) < 0)
        return err_code(e);
    return e2b_reply_page(request, TAKE(items), &next, e);
}

const struct route e2b_secret_routes[] = {
    {"GET", "/secrets", list, ACCESS_READ, .runs_on = any_host},
    {"POST", "/secrets", create, ACCESS_WRITE, .runs_on = any_host, .activity = "secret.set"},
    {"GET", "/secrets/{secret}", get, ACCESS_READ, .runs_on = any_host},
    {"POST", "/secrets/{secret}", update, ACCESS_WRITE, .runs_on = any_host,
     .activity = "secret.set"},
    {"DELETE", "/secrets/{secret}", destroy, ACCESS_WRITE, .runs_on = any_host,
     .activity = "secret.delete"},
    {0},
};
