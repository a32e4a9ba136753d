#include "api/vercel/follow.h"

#include "api/transfer.h"
#include "api/vercel/vercel.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "project/sign_ins.h"

#define KEEP_ALIVE_MS (15 * SECOND_MS)

struct follower {
    struct followed followed;
    int64_t last_sent_at;
    struct sign_in_watch sign_in;
};

static json_t *describe_failure(const struct err *e, const char *failure_text)
{
    struct api_error error;
    vercel_describe_error(e, &error);
    if (!e->reason)
        log_error("following a command: %s", e->text);
    return json_pack("{ss s{ss ss}}", "stream", "error", "data", "code", error.code, "message",
                     e->reason ? error.message : failure_text);
}

static ssize_t fill(void *state, struct hearsay *body)
{
    struct err e;
    struct follower *follower = state;
    const struct followed *followed = &follower->followed;
    int more = sign_in_watch_check(&follower->sign_in, &e);
    if (more == 0)
        more = followed->read(followed->state, body, &e);
    if (more == -EAGAIN && clock_steady_ms() - follower->last_sent_at < KEEP_ALIVE_MS)
        return -EAGAIN;
    follower->last_sent_at = clock_steady_ms();
    if (more == -EAGAIN)
        return hearsay_add_text(body, "\n") ? 1 : -ENOMEM;
    if (more >= 0 || !followed->failure_text)
        return more;
    return hearsay_add_json_line(body, describe_failure(&e, followed->failure_text)) ? 0 : -ENOMEM;
}

static void follower_close(void *state)
{
    AUTO_FREE struct follower *follower = state;
    follower->followed.close(follower->followed.state);
}

int reply_followed(struct request *request, struct followed followed, struct err *e)
{
    struct follower *follower = malloc(sizeof *follower);
    if (!follower) {
        followed.close(followed.state);
        return err_no_memory(e);
    }
    *follower =
        (struct follower){followed, clock_steady_ms(), {.service = request_service(request)}};
    TEXT_COPY(follower->sign_in.id, request_claims(request)->sign_in);
    return reply_hearsay(request,
                         followed.failure_text ? "application/x-ndjson" : "application/json",
                         (struct hearsay_source){follower, fill, follower_close}, e);
}
