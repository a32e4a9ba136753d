/*
 * sign_ins.h: sign-ins to the web console. A link works once, and gives a token for one browser
 * tab.
 *
 * Trust: a link and a token carry their rights under a MAC, and no secret is stored. Their row can
 *        only take rights away: it says that the link is used, and without it both have ended.
 * Hosts: the row changes in one statement, so of several hosts only one can use a link.
 */
#pragma once

#include "base/clock.h"
#include "project/token_text.h"
#include "service/service.h"

#define SIGN_IN_LINK_LIFETIME (5 * MINUTE_MS)
#define SIGN_IN_LIFETIME (12 * HOUR_MS)
/* A token has at most this many unused links, and as many sign-ins. One more ends the oldest. */
#define TOKEN_MAX_SIGN_INS 32
/* Links and sign-ins together. The admin's count as one project's. */
#define PROJECT_MAX_SIGN_INS 1000

/* Makes `claims` the admin's, for as long as the admin token is this one. */
int sign_in_mark_admin(struct service *service, const char *admin_token,
                       struct token_claims *claims, struct err *e);

/* Makes a link's secret for the rights in `claims`, and adds the link's own claims to them. */
int sign_in_offer(struct service *service, struct token_claims *claims, struct buf *secret,
                  struct err *e);

/*
 * Checks a link or a console's token, as `shape` says. With an `admin_token` it takes only the
 * admin's, and without one only a project's, whose row it gives. Refuses with -EPERM.
 */
int sign_in_check(struct service *service, const char *text, enum token_shape shape,
                  const char *admin_token, struct token_claims *claims, struct project_row *project,
                  struct err *e);

/* Uses up a link that has been checked, and turns its claims into those of the new token. */
int sign_in_begin(struct service *service, struct token_claims *claims, struct buf *token,
                  struct err *e);
int sign_in_end(struct service *service, const struct token_claims *claims, struct err *e);
/* Ends a project's links and sign-ins, or with "" the admin's. Returns how many there were. */
int sign_ins_end_all(struct service *service, const char *project, struct err *e);

/* For what a console has opened and that lasts, such as a terminal. */
struct sign_in_watch {
    struct service *service;
    char id[ID_SIZE]; /* empty if the caller was no console */
    int64_t next_look;
};

/* Refuses once the sign-in has ended. It asks the records at most once a second. */
int sign_in_watch_check(struct sign_in_watch *watch, struct err *e);
