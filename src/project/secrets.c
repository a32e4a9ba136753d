#include "project/secrets.h"

#include <ctype.h>
#include <libpsl.h>
#include <string.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/text.h"
#include "http/head.h"
#include "net/cidr.h"
#include "net/request_rules.h"
#include "project/projects.h"
#include "project/quota.h"
#include "project/sealed.h"

#define PURPOSE "secret"

/* Below a public suffix, such as com, co.uk or github.io, anyone can get a name. */
static bool is_open_to_anyone(char *pattern)
{
    const char *wildcard = strrchr(pattern, '*');
    for (char *at = pattern; *at; at++)
        *at = (char)tolower(*at);
    return wildcard && (!wildcard[1] || psl_is_public_suffix(psl_builtin(), wildcard + 2));
}

static int check_name(const char *name, struct err *e)
{
    return name_is_valid(name)
               ? 0
               : err_bad_request(e, "a secret's name is 1 to 128 letters, digits, '_' and '-'");
}

static int check_spec(const struct secret_spec *spec, struct err *e)
{
    if (check_name(spec->name, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(spec->domains); i++) {
        const char *domain = json_string_value(json_array_get(spec->domains, i));
        struct endpoint endpoint;
        struct range address;
        char shown[96];
        if (!endpoint_parse(domain, &endpoint) ||
            cidr_parse(endpoint.pattern, &address) != CIDR_MALFORMED)
            return err_bad_request(
                e,
                "`%s` is not a domain such as `api.example.com`, "
                "`*.example.com` or `example.com:8443` (in ASCII, with no scheme or path)",
                text_escape(shown, sizeof shown, domain, strlen(domain)));
        if (is_open_to_anyone(endpoint.pattern))
            return err_bad_request(
                e, "a secret cannot go to `%s`: anyone could get a name that matches it", domain);
    }
    return request_header_check(spec->header, spec->header_value, e);
}

int secrets_count(struct db *db, const char *project, int64_t *out, struct err *e)
{
    return db_numbers(db, "SELECT COUNT(*) FROM secrets WHERE project_id = $1",
                      DB_ARGS(DB_STR(project)), out, e);
}

static int find(struct service *service, const char *project, const char *name,
                struct secret_row *out, struct err *e)
{
    return row_find(service->db, &secret_table, "WHERE project_id = $1 AND name = $2",
                    DB_ARGS(DB_STR(project), DB_STR(name)), out, e);
}

int secret_find(struct service *service, const char *project, const char *name,
                struct secret_row *out, struct err *e)
{
    char shown[NAME_SIZE + 8];
    int found = name_is_valid(name) ? find(service, project, name, out, e) : 0;
    if (found == 0)
        return err_not_found(e, "this project has no secret named \"%s\"",
                             text_escape(shown, sizeof shown, name, strlen(name)));
    return found < 0 ? found : 0;
}

/* Every host watches the count of changes, to bring its running sandboxes up to date. */
static int commit_change(struct transaction *transaction, const char *project, struct err *e)
{
    if (db_exec(transaction->db,
                "UPDATE projects SET secret_changes = secret_changes + 1 WHERE id = $1",
                DB_ARGS(DB_STR(project)), e) < 0)
        return err_code(e);
    return transaction_commit(transaction, e);
}

static int draft_row(struct service *service, const struct project_row *project, const char *name,
                     struct secret_row *out, struct err *e)
{
    int64_t count = 0;
    if (secrets_count(service->db, project->id, &count, e) < 0 ||
        quota_check(project, QUOTA_SECRETS, count + 1, e) < 0)
        return err_code(e);
    id_mint(out->id, ID_SECRET);
    TEXT_COPY(out->project_id, project->id);
    TEXT_COPY(out->name, name);
    out->created_at = clock_wall_ms();
    out->metadata = json_object();
    return out->metadata ? 0 : err_no_memory(e);
}

static int fill_row(struct service *service, const struct project_row *project,
                    const struct secret_spec *spec, struct secret_row *row, struct err *e)
{
    AUTO_BUF struct buf sealed = {0};
    AUTO_JSON json_t *secret =
        json_pack("{ss sO ss ss}", "name", spec->name, "domains", spec->domains, "header",
                  spec->header, "value", spec->header_value);
    if (!secret)
        return err_no_memory(e);
    if (project_seal(service, project, PURPOSE, secret, &sealed, e) < 0)
        return err_code(e);
    free(row->sealed);
    row->sealed = TAKE(sealed.bytes);
    json_decref(row->domains);
    row->domains = json_incref(json_object_get(secret, "domains"));
    TEXT_COPY(row->header, spec->header);
    row->version++;
    row->updated_at = clock_wall_ms();
    return 0;
}

int secret_set(struct service *service, const char *project_id, const struct secret_spec *spec,
               struct secret_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(project_row_clear) struct project_row project = {0};
    if (check_spec(spec, e) < 0 ||
        transaction_begin(&transaction, service->db, project_id, e) < 0 ||
        project_find(service, project_id, &project, e) < 0)
        return err_code(e);
    int found = find(service, project.id, spec->name, out, e);
    if (found < 0 || (!found && draft_row(service, &project, spec->name, out, e) < 0) ||
        fill_row(service, &project, spec, out, e) < 0 ||
        (found ? row_update : row_insert)(service->db, &secret_table, out, e) < 0)
        return err_code(e);
    return commit_change(&transaction, project.id, e);
}

typedef int secret_finder(struct service *service, const char *project, const char *name,
                          struct secret_row *out, struct err *e);

static int remove_found(struct service *service, const char *project, const char *name,
                        secret_finder *finder, struct secret_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin(&transaction, service->db, project, e) < 0 ||
        finder(service, project, name, out, e) < 0 ||
        db_exec(service->db, "DELETE FROM secrets WHERE id = $1", DB_ARGS(DB_STR(out->id)), e) < 0)
        return err_code(e);
    return commit_change(&transaction, project, e);
}

int secret_remove(struct service *service, const char *project, const char *name,
                  struct secret_row *out, struct err *e)
{
    return remove_found(service, project, name, secret_find, out, e);
}

int secrets_list(struct service *service, const char *project, const struct page_request *page,
                 struct buf *next, struct err *e)
{
    const struct page_query query = {&secret_table, "created_at", "project_id = $1",
                                     DB_ARGS(DB_STR(project))};
    return page_visit(service->db, &query, page, next, e);
}

int secret_open(struct service *service, const struct project_row *project,
                const struct secret_row *row, json_t **out, struct err *e)
{
    AUTO_JSON json_t *secret = NULL;
    if (project_unseal(service, project, PURPOSE, row->sealed, &secret, e) < 0)
        return err_code(e);
    if (!text_equal(json_text(secret, "name"), row->name) ||
        !text_equal(json_text(secret, "header"), row->header) ||
        !json_equal(json_object_get(secret, "domains"), row->domains))
        return err_set(e, -EBADMSG, "its row says other than what was sealed");
    *out = TAKE(secret);
    return 0;
}

#define OWN_AND_PLAIN "project_id = $1 AND header = ''"

int plain_secret_find(struct service *service, const char *project, const char *name,
                      struct secret_row *out, struct err *e)
{
    char shown[NAME_SIZE + 8];
    int found = name_is_valid(name) ? row_find(service->db, &secret_table,
                                               id_is_valid(name, ID_SECRET)
                                                   ? "WHERE " OWN_AND_PLAIN " AND id = $2"
                                                   : "WHERE " OWN_AND_PLAIN " AND name = $2",
                                               DB_ARGS(DB_STR(project), DB_STR(name)), out, e)
                                    : 0;
    if (found == 0)
        return err_not_found(e, "the secret \"%s\" was not found",
                             text_escape(shown, sizeof shown, name, strlen(name)));
    return found < 0 ? found : 0;
}

static int fill_plain_row(struct service *service, const struct project_row *project,
                          const char *value, json_t *metadata, struct secret_row *row,
                          struct err *e)
{
    AUTO_JSON json_t *no_domains = json_array();
    if (http_has_control(value) || strlen(value) > RULE_MAX_HEADER_VALUE)
        return err_bad_request(e,
                               "a secret goes into a header, so its value has at most %d bytes, "
                               "and no line break or other control character",
                               RULE_MAX_HEADER_VALUE);
    if (metadata) {
        json_decref(row->metadata);
        row->metadata = json_incref(metadata);
    }
    return fill_row(service, project, &(struct secret_spec){row->name, no_domains, "", value}, row,
                    e);
}

int plain_secret_create(struct service *service, const char *project_id, const char *name,
                        const char *value, json_t *metadata, struct secret_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(project_row_clear) struct project_row project = {0};
    if (text_after(name, ID_SECRET "_"))
        return err_bad_request(e, "a secret's name cannot begin with " ID_SECRET "_, as ids do");
    if (check_name(name, e) < 0 ||
        transaction_begin(&transaction, service->db, project_id, e) < 0 ||
        project_find(service, project_id, &project, e) < 0)
        return err_code(e);
    int found = find(service, project.id, name, out, e);
    if (found > 0)
        return err_refuse(e, -EEXIST, REFUSED_CONFLICT, "a secret named %s exists already%s", name,
                          secret_is_plain(out) ? "" : ", with domains of its own");
    if (found < 0 || draft_row(service, &project, name, out, e) < 0 ||
        fill_plain_row(service, &project, value, metadata, out, e) < 0 ||
        row_insert(service->db, &secret_table, out, e) < 0)
        return err_code(e);
    return commit_change(&transaction, project.id, e);
}

int plain_secret_update(struct service *service, const char *project_id, const char *name,
                        const char *value, json_t *metadata, struct secret_row *out, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    AUTO(project_row_clear) struct project_row project = {0};
    if (transaction_begin(&transaction, service->db, project_id, e) < 0 ||
        project_find(service, project_id, &project, e) < 0 ||
        plain_secret_find(service, project.id, name, out, e) < 0 ||
        fill_plain_row(service, &project, value, metadata, out, e) < 0 ||
        row_update(service->db, &secret_table, out, e) < 0)
        return err_code(e);
    return commit_change(&transaction, project.id, e);
}

int plain_secret_remove(struct service *service, const char *project, const char *name,
                        struct secret_row *out, struct err *e)
{
    return remove_found(service, project, name, plain_secret_find, out, e);
}

int plain_secrets_list(struct service *service, const char *project,
                       const struct page_request *page, struct buf *next, struct err *e)
{
    const struct page_query query = {&secret_table, "created_at", OWN_AND_PLAIN,
                                     DB_ARGS(DB_STR(project))};
    return page_visit(service->db, &query, page, next, e);
}
