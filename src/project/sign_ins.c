#include "project/sign_ins.h"

#include <string.h>

#include "base/text.h"

#define refuse(e, ...) err_refuse(e, -EPERM, REFUSED_UNAUTHORIZED, __VA_ARGS__)
#define ADVICE "; `firsthand console` prints a new link"

/* The operator and the admin have no row among the tokens. */
#define MAKER_STANDS                                                                               \
    "(sign_ins.actor IN ('operator', 'admin') OR EXISTS"                                           \
    " (SELECT 1 FROM tokens WHERE tokens.id = sign_ins.actor AND revoked_at = 0))"

static int mark_of(struct service *service, const char *admin_token,
                   char out[static HEX_SIZE(HASH_BYTES)], struct err *e)
{
    uint8_t mac[HASH_BYTES];
    if (keyring_mac(service->keyring, "admin-mark", admin_token, strlen(admin_token), mac, e) < 0)
        return err_code(e);
    hex_encode(out, mac, sizeof mac);
    return 0;
}

int sign_in_mark_admin(struct service *service, const char *admin_token,
                       struct token_claims *claims, struct err *e)
{
    return mark_of(service, admin_token, claims->admin_mark, e);
}

static int64_t sooner(int64_t time, int64_t time_or_never)
{
    return time_or_never && time_or_never < time ? time_or_never : time;
}

/* Leaves room for one more of the maker's. So no token can crowd out, or end, another's. */
static int end_oldest(struct transaction *transaction, const struct token_claims *claims,
                      bool is_used, struct err *e)
{
    return db_exec(transaction->db,
                   "DELETE FROM sign_ins WHERE id IN (SELECT id FROM sign_ins"
                   " WHERE project_id = $1 AND actor = $2 AND is_used = $3"
                   " ORDER BY expires_at DESC, created_at DESC LIMIT $4 OFFSET $5)",
                   DB_ARGS(DB_STR(claims->project), DB_STR(claims->id), DB_INT(is_used),
                           DB_INT(PROJECT_MAX_SIGN_INS), DB_INT(TOKEN_MAX_SIGN_INS - 1)),
                   e);
}

static int make_room(struct transaction *transaction, const struct token_claims *claims,
                     int64_t now, struct err *e)
{
    int64_t count = 0;
    if (db_exec(transaction->db,
                "DELETE FROM sign_ins WHERE project_id = $1"
                " AND (expires_at <= $2 OR NOT " MAKER_STANDS ")",
                DB_ARGS(DB_STR(claims->project), DB_INT(now)), e) < 0 ||
        end_oldest(transaction, claims, false, e) < 0 ||
        db_numbers(transaction->db, "SELECT COUNT(*) FROM sign_ins WHERE project_id = $1",
                   DB_ARGS(DB_STR(claims->project)), &count, e) < 0)
        return err_code(e);
    if (count >= PROJECT_MAX_SIGN_INS)
        return err_refuse(e, -EDQUOT, REFUSED_QUOTA_EXCEEDED,
                          "a project may have %d links and sign-ins to the console; sign out of "
                          "some, or revoke their tokens",
                          PROJECT_MAX_SIGN_INS);
    return 0;
}

/* An admin's sign-ins belong to no project. */
static int begin(struct transaction *transaction, struct service *service,
                 const struct token_claims *claims, struct err *e)
{
    return *claims->project ? transaction_begin(transaction, service->db, claims->project, e)
                            : transaction_begin_alone(transaction, service->db, e);
}

int sign_in_offer(struct service *service, struct token_claims *claims, struct buf *secret,
                  struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    int64_t now = clock_wall_ms();
    id_mint(claims->sign_in, ID_SIGN_IN);
    claims->link_expires_at = sooner(now + SIGN_IN_LINK_LIFETIME, claims->expires_at);
    if (token_encode(service->keyring, claims, TOKEN_CONSOLE_LINK, secret, e) < 0 ||
        begin(&transaction, service, claims, e) < 0 ||
        make_room(&transaction, claims, now, e) < 0 ||
        db_exec(service->db,
                "INSERT INTO sign_ins (id, project_id, actor, is_used, created_at, expires_at)"
                " VALUES ($1, $2, $3, 0, $4, $5)",
                DB_ARGS(DB_STR(claims->sign_in), DB_STR(claims->project), DB_STR(claims->id),
                        DB_INT(now), DB_INT(claims->link_expires_at)),
                e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int check_audience(struct service *service, const struct token_claims *claims,
                          const char *admin_token, struct err *e)
{
    char mark[sizeof claims->admin_mark];
    if (!admin_token)
        return *claims->project ? 0 : refuse(e, "that is for the admin's console");
    if (*claims->project)
        return refuse(e, "that is for a project's console, and this is the admin's");
    if (mark_of(service, admin_token, mark, e) < 0)
        return err_code(e);
    return text_equal(mark, claims->admin_mark) ? 0
                                                : refuse(e, "the admin token has changed" ADVICE);
}

static int refuse_as_ended(bool is_link, struct err *e)
{
    return is_link ? refuse(e, "this link has been used, or its token has been revoked" ADVICE)
                   : refuse(e, "this sign-in has ended, or its token has been revoked" ADVICE);
}

/* Whose token it is comes from the claims, so that no change to the row can pass a revocation. */
static int check_rows(struct service *service, const struct token_claims *claims, bool is_link,
                      struct project_row *project, struct err *e)
{
    int found = db_exec(service->db,
                        "SELECT 1 FROM sign_ins WHERE id = $1 AND actor = $2 AND " MAKER_STANDS,
                        DB_ARGS(DB_STR(claims->sign_in), DB_STR(claims->id)), e);
    if (found > 0 && *claims->project)
        found = row_find(service->db, &project_table, "WHERE id = $1 AND deleted_at = 0",
                         DB_ARGS(DB_STR(claims->project)), project, e);
    return found < 0 ? found : found ? 0 : refuse_as_ended(is_link, e);
}

int sign_in_check(struct service *service, const char *text, enum token_shape shape,
                  const char *admin_token, struct token_claims *claims, struct project_row *project,
                  struct err *e)
{
    bool is_link = shape == TOKEN_CONSOLE_LINK;
    const char *noun = is_link ? "link" : "sign-in";
    if (!token_has_shape(text, shape))
        return refuse(e, "that is no %s of the console's" ADVICE, noun);
    if (token_decode(service->keyring, text, claims, e) < 0)
        return e->reason ? refuse(e, "this server did not make that %s" ADVICE, noun) : err_code(e);
    if (check_audience(service, claims, admin_token, e) < 0)
        return err_code(e);
    if ((is_link ? claims->link_expires_at : claims->expires_at) <= clock_wall_ms())
        return refuse(e, "this %s has expired" ADVICE, noun);
    return check_rows(service, claims, is_link, project, e);
}

int sign_in_begin(struct service *service, struct token_claims *claims, struct buf *token,
                  struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    claims->expires_at = sooner(clock_wall_ms() + SIGN_IN_LIFETIME, claims->expires_at);
    claims->link_expires_at = 0;
    if (token_encode(service->keyring, claims, TOKEN_CONSOLE, token, e) < 0 ||
        begin(&transaction, service, claims, e) < 0 ||
        end_oldest(&transaction, claims, true, e) < 0)
        return err_code(e);
    int changed =
        db_exec(service->db,
                "UPDATE sign_ins SET is_used = 1, expires_at = $2 WHERE id = $1 AND is_used = 0",
                DB_ARGS(DB_STR(claims->sign_in), DB_INT(claims->expires_at)), e);
    if (changed <= 0)
        return changed < 0 ? changed : refuse_as_ended(true, e);
    return transaction_commit(&transaction, e);
}

int sign_in_end(struct service *service, const struct token_claims *claims, struct err *e)
{
    return db_exec(service->db, "DELETE FROM sign_ins WHERE id = $1",
                   DB_ARGS(DB_STR(claims->sign_in)), e);
}

int sign_ins_end_all(struct service *service, const char *project, struct err *e)
{
    return db_exec(service->db, "DELETE FROM sign_ins WHERE project_id = $1",
                   DB_ARGS(DB_STR(project)), e);
}

int sign_in_watch_check(struct sign_in_watch *watch, struct err *e)
{
    if (!*watch->id || clock_steady_ms() < watch->next_look)
        return 0;
    int found =
        db_exec(watch->service->db,
                "SELECT 1 FROM sign_ins WHERE id = $1 AND expires_at > $2 AND " MAKER_STANDS,
                DB_ARGS(DB_STR(watch->id), DB_INT(clock_wall_ms())), e);
    if (found == 0)
        return refuse_as_ended(false, e);
    /* Nothing can be revoked while the records are away, so their outage ends nothing. */
    watch->next_look = clock_steady_ms() + SECOND_MS;
    return 0;
}
