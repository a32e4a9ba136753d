/* A project's secrets, and the keys of the tokens that its forwarded requests carry. */
#include <string.h>

#include "api/native/native.h"
#include "api/paging.h"
#include "base/base64.h"
#include "base/fields.h"
#include "net/request_rules.h"
#include "project/project_keys.h"
#include "project/secrets.h"
#include "sandbox/session_network.h"
#include "snapshot/sealing.h"

static json_t *secret_json(const void *row)
{
    const struct secret_row *secret = row;
    return json_pack("{ss sO ss sI sI}", "name", secret->name, "domains", secret->domains, "header",
                     secret->header, "createdAt", secret->created_at, "updatedAt",
                     secret->updated_at);
}

static int reply_changed(struct request *request, const struct secret_row *secret, struct err *e)
{
    request_set_object(request, secret->name);
    if (session_networks_take_secrets(request_service(request), request_project(request), e) < 0)
        return err_code(e);
    return reply_json(request, json_pack("{so}", "secret", secret_json(secret)), e);
}

static int write_header_value(const json_t *body, const char *header, struct buf *out,
                              struct err *e)
{
    AUTO(buf_wipe) struct buf login = {0};
    const char *value = json_text(body, "value"), *prefix = json_text(body, "prefix"),
               *username = json_text(body, "username");
    if (request_header_check(header, value, e) < 0)
        return err_code(e);
    if (username && (prefix || strchr(username, ':')))
        return err_bad_request(e, "`username` cannot hold a colon, or go with a `prefix`");
    if (username) {
        buf_format(&login, "%s:%s", username, value);
        buf_add_text(out, "Basic ");
        base64_encode(out, BASE64_STANDARD, buf_text(&login), login.length);
    } else {
        bool is_bearer = !prefix && strcasecmp(header, "Authorization") == 0;
        buf_format(out, "%s%s", is_bearer ? "Bearer " : prefix ? prefix : "", value);
    }
    return buf_check(&login, e) < 0 ? err_code(e) : buf_check(out, e);
}

static int put_secret(struct request *request, struct err *e)
{
    static const struct field fields[] = {
        {"value", FIELD_TEXT, 1, RULE_MAX_HEADER_VALUE, .required = true},
        {"domains", FIELD_TEXT_LIST, 1, SECRET_MAX_DOMAINS, .required = true},
        {"header", FIELD_TEXT, .min = 1, .max = RULE_MAX_HEADER_NAME},
        {"prefix", FIELD_TEXT, .max = 256},
        {"username", FIELD_TEXT, .max = 256},
        {0}};
    AUTO(secret_row_clear) struct secret_row secret = {0};
    AUTO(buf_wipe) struct buf header_value = {0};
    const json_t *body = request_body(request);
    const char *header = json_text(body, "header") ? json_text(body, "header") : "Authorization";
    if (fields_check(body, fields, NULL, e) < 0 ||
        write_header_value(body, header, &header_value, e) < 0)
        return err_code(e);
    const struct secret_spec spec = {request_param(request, "secret"),
                                     json_object_get(body, "domains"), header, header_value.bytes};
    if (secret_set(request_service(request), request_project(request), &spec, &secret, e) < 0)
        return err_code(e);
    return reply_changed(request, &secret, e);
}

static int delete_secret(struct request *request, struct err *e)
{
    AUTO(secret_row_clear) struct secret_row secret = {0};
    if (secret_remove(request_service(request), request_project(request),
                      request_param(request, "secret"), &secret, e) < 0)
        return err_code(e);
    return reply_changed(request, &secret, e);
}

static int list_secrets(struct request *request, struct err *e)
{
    AUTO_LIST_REPLY struct list_reply list = {0};
    if (list_reply_begin(&list, request, "secrets", secret_json, e) < 0 ||
        secrets_list(request_service(request), request_project(request), &list.page, &list.next,
                     e) < 0)
        return err_code(e);
    return list_reply_send(&list, request, e);
}

static int get_token_keys(struct request *request, struct err *e)
{
    json_t *keys;
    if (project_token_keys(request_service(request), request_param(request, "project"), &keys, e) <
        0)
        return err_code(e);
    return reply_json(request, keys, e);
}

const struct route native_secret_routes[] = {
    {"GET", "/v1/secrets", list_secrets, ACCESS_READ, any_host, .answers_head = true},
    {"PUT", "/v1/secrets/{secret}", put_secret, ACCESS_WRITE, any_host, .activity = "secret.set"},
    {"DELETE", "/v1/secrets/{secret}", delete_secret, ACCESS_WRITE, any_host,
     .activity = "secret.delete"},
    {"GET", ISSUERS_PATH "/{project}/.well-known/jwks", get_token_keys, ACCESS_PUBLIC, any_host,
     .answers_head = true},
    {0},
};
