/* tokens.h: issuing, checking and revoking a project's tokens. */
#pragma once

#include "project/token_text.h"
#include "records/page.h"
#include "service/service.h"

#define PROJECT_MAX_TOKENS 10000

struct token_request {
    const char *label;
    enum token_shape shape;
    bool read_only;
    int64_t lifetime; /* 0: for ever */
    struct scope scope;
    const char *sandbox_name; /* of the scope's sandbox, for lists */
};

/* The text is not kept anywhere, so it can be shown only this once. */
int token_issue(struct service *service, const struct project_row *project,
                const struct token_request *request, struct token_row *row, struct buf *text,
                struct err *e);
/*
 * Refuses with -EACCES a token that is forged, expired or revoked, or whose project is gone. It
 * takes a console's token too, and refuses that with -EPERM.
 */
int token_authenticate(struct service *service, const char *text, struct token_claims *claims,
                       struct project_row *project, struct err *e);
int token_revoke(struct service *service, const char *id, struct token_row *out, struct err *e);

int tokens_list(struct service *service, const char *project, const struct page_request *page,
                struct buf *next, struct err *e);
