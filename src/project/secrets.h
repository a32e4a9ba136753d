/*
 * secrets.h: a project's named secrets, which its sandboxes' proxies add to requests as headers.
 *
 * Trust: a value is sealed together with its name, its domains and its header. Nothing changes
 *        those but setting the value again, so whoever does not know it cannot send it elsewhere.
 *        A *plain* secret has no domains and no header, and goes wherever a rule of its project
 *        puts its placeholder. The functions for plain secrets treat every other one as missing.
 */
#pragma once

#include "records/page.h"
#include "service/service.h"

#define SECRET_MAX_DOMAINS 32

struct secret_spec {
    const char *name;
    const json_t *domains; /* a list of endpoints, as net/domain.h writes them */
    const char *header, *header_value;
};

/* Makes the secret, or replaces the one of that name. */
int secret_set(struct service *service, const char *project, const struct secret_spec *spec,
               struct secret_row *out, struct err *e);
/* Both refuse with -ENOENT. */
int secret_find(struct service *service, const char *project, const char *name,
                struct secret_row *out, struct err *e);
int secret_remove(struct service *service, const char *project, const char *name,
                  struct secret_row *out, struct err *e);
int secrets_list(struct service *service, const char *project, const struct page_request *page,
                 struct buf *next, struct err *e);
int secrets_count(struct db *db, const char *project, int64_t *out, struct err *e);

/* Gives {"name", "domains", "header", "value"}. Fails with -EBADMSG if the row was changed. */
int secret_open(struct service *service, const struct project_row *project,
                const struct secret_row *row, json_t **out, struct err *e);

/* Goes by the row alone. What was sealed decides, and secret_open holds the row to that. */
static inline bool secret_is_plain(const struct secret_row *row)
{
    return json_array_size(row->domains) == 0;
}

/* Refuses a name that any secret has with -EEXIST. `metadata` may be NULL. */
int plain_secret_create(struct service *service, const char *project, const char *name,
                        const char *value, json_t *metadata, struct secret_row *out, struct err *e);
/* These three take a name or an id, and refuse with -ENOENT. NULL leaves the metadata as it is. */
int plain_secret_find(struct service *service, const char *project, const char *name,
                      struct secret_row *out, struct err *e);
int plain_secret_update(struct service *service, const char *project, const char *name,
                        const char *value, json_t *metadata, struct secret_row *out, struct err *e);
int plain_secret_remove(struct service *service, const char *project, const char *name,
                        struct secret_row *out, struct err *e);
int plain_secrets_list(struct service *service, const char *project,
                       const struct page_request *page, struct buf *next, struct err *e);
