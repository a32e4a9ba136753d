#include "api/e2b/idempotency.h"

#include <string.h>

#include "api/e2b/identity.h"
#include "api/e2b/replies.h"
#include "api/e2b/sandbox.h"
#include "base/text.h"
#include "sandbox/lists.h"

/* A key is free again once its sandbox is gone, but not the id, while any session has had it. */
enum { MAX_USES = 16, MAX_KEY = 255, ID_BYTES = 16 };

static int mac_text(const struct request *request, const char *purpose, const char *text,
                    char out[static HEX_SIZE(ID_BYTES)], struct err *e)
{
    uint8_t mac[HASH_BYTES];
    if (!text)
        return err_no_memory(e);
    if (keyring_mac(request_service(request)->keyring, purpose, text, strlen(text), mac, e) < 0)
        return err_code(e);
    hex_encode(out, mac, ID_BYTES);
    return 0;
}

static void note_any(void *found, const void *row)
{
    *(bool *)found = true;
}

static int has_had_session(const struct request *request, const char *name, struct err *e)
{
    AUTO_BUF struct buf next = {0};
    bool found = false;
    const struct list_query query = {LIST_SESSIONS, request_project(request), .sandbox_name = name};
    const struct page_request page = {.limit = 1, .visit = note_any, .context = &found};
    return list_visit(request_service(request), &query, &page, &next, e) < 0 ? err_code(e) : found;
}

static int check_repeat(const struct sandbox_view *earlier, const char *digest, struct err *e)
{
    AUTO_JSON json_t *notes = e2b_notes(&earlier->sandbox);
    if (!text_equal(json_text(notes, "request"), digest))
        return err_refuse(e, -EEXIST, REFUSED_IDEMPOTENCY_REQUEST_MISMATCH,
                          "that Idempotency-Key was used for another request");
    if (earlier->session.status == STATUS_PENDING)
        return err_refuse(e, -EEXIST, REFUSED_IDEMPOTENCY_IN_PROGRESS,
                          "the first request with that Idempotency-Key is still running");
    return 1;
}

int e2b_choose_id(const struct request *request, struct e2b_create *create,
                  struct sandbox_view *earlier, struct err *e)
{
    const char *key = request_header(request, "Idempotency-Key"),
               *project = request_project(request);
    char digest[HEX_SIZE(ID_BYTES)], digits[HEX_SIZE(ID_BYTES)], use[ID_SIZE + MAX_KEY + 8];
    id_mint(create->id, ID_SANDBOX);
    if (!key)
        return 0;
    if (!*key || strlen(key) > MAX_KEY)
        return err_bad_request(e, "an Idempotency-Key has 1 to %d characters", MAX_KEY);
    AUTO_FREE char *body = json_dumps(request_body(request), JSON_COMPACT | JSON_SORT_KEYS);
    if (mac_text(request, "e2b-request", body, digest, e) < 0)
        return err_code(e);
    if (json_object_set_new(create->notes, "request", json_string(digest)) < 0)
        return err_no_memory(e);

    for (unsigned count = 0; count < MAX_USES; count++) {
        TEXT_FORMAT(use, "%s %u %s", project, count, key);
        if (mac_text(request, "e2b-idempotency", use, digits, e) < 0)
            return err_code(e);
        TEXT_FORMAT(create->id, ID_SANDBOX "_%s", digits);
        e2b_id_of(create->id, create->name);
        /* In the other order, a sandbox made between the two lookups would pass for deleted. */
        int was_used = has_had_session(request, create->name, e);
        int result = was_used < 0
                         ? was_used
                         : sandbox_get(request_service(request), project, create->name, earlier, e);
        if (result == 0 && e2b_sandbox_exists(earlier))
            return check_repeat(earlier, digest, e);
        if (result < 0 && result != -ENOENT)
            return result;
        if (result == -ENOENT && !was_used)
            return 0;
    }
    return err_conflict(e, "that Idempotency-Key has made %d sandboxes; choose another", MAX_USES);
}
