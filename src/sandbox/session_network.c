#include "sandbox/session_network.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/sessions.h"
#include "service/jobs.h"

#define LOOK_EVERY_MS SECOND_MS
#define RENEW_TOKENS_AFTER (FORWARD_TOKEN_LIFETIME * 2 / 5)

int session_network_prepare(struct live_session *live, const struct network_policy *policy,
                            struct proxy_grant *out, struct err *e)
{
    const struct grantee grantee = {live->project, live->id, live->sandbox_name};
    /* This is set before the secrets are read, so that no change in between passes it by. */
    if (policy_uses_secrets(policy))
        live->network.may_use_secrets = true;
    return policy_grant(live->service, &grantee, policy, out, e);
}

int session_network_apply(struct live_session *live, const struct network_policy *policy,
                          const struct proxy_grant *grant, struct err *e)
{
    struct live_network *network = &live->network;
    /* Even after a failure, no renewal may bring the earlier policy back. */
    network_policy_copy(&network->policy, policy);
    if (machine_set_network(live->machine, policy, grant->settings, e) < 0)
        return err_code(e);
    network->may_use_secrets = policy_uses_secrets(policy);
    network->secret_changes = grant->secret_changes;
    network->renew_at = grant->has_tokens ? clock_wall_ms() + RENEW_TOKENS_AFTER : 0;
    return 0;
}

void session_network_introduce(struct live_session *live, const struct proxy_grant *grant)
{
    if (grant->authority)
        guest_trust(live->guest, grant->authority, !live->is_build_step);
}

static bool is_due(const struct live_network *network, int64_t secret_changes)
{
    int64_t renew_at = network->renew_at;
    return (network->may_use_secrets && network->secret_changes < secret_changes) ||
           (renew_at && clock_wall_ms() >= renew_at);
}

static int renew_pinned(struct live_session *live, int64_t secret_changes, struct err *e)
{
    struct live_network *network = &live->network;
    AUTO(proxy_grant_clear) struct proxy_grant grant = {0};
    LOCKED(&network->lock);
    network->may_use_secrets = policy_uses_secrets(&network->policy);
    if (!is_due(network, secret_changes))
        return 0;
    if (session_network_prepare(live, &network->policy, &grant, e) < 0)
        return err_code(e);
    int result = session_network_apply(live, &network->policy, &grant, e);
    if (result != -ENETDOWN)
        return result;
    /* A network that has been shut off has no proxy, and never will again. */
    network->may_use_secrets = false;
    network->renew_at = 0;
    return 0;
}

static int renew(struct live_session *live, int64_t secret_changes, struct err *e)
{
    if (live->halted_at || !live_pin_parts(live))
        return 0;
    int result = renew_pinned(live, secret_changes, e);
    live_unpin_parts(live);
    return result < 0 ? err_wrap(e, "renewing the settings of its proxy") : 0;
}

static int count_secret_changes(struct service *service, const char *project, int64_t *out,
                                struct err *e)
{
    *out = 0;
    return db_numbers(service->db, "SELECT secret_changes FROM projects WHERE id = $1",
                      DB_ARGS(DB_STR(project)), out, e);
}

int session_networks_take_secrets(struct service *service, const char *project, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    int64_t changes;
    size_t failures = 0;
    if (count_secret_changes(service, project, &changes, e) < 0 ||
        live_hold_all(service, &list, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < list.count; i++) {
        struct live_session *live = list.sessions[i];
        if (text_equal(live->project, project) && is_due(&live->network, changes) &&
            renew(live, changes, e) < 0) {
            session_log_failure(live->id, e);
            failures++;
        }
    }
    return failures == 0 ? 0
                         : err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE,
                                      "the change is stored, but %zu running sandboxes have not "
                                      "taken it yet; the host keeps trying, or stop them",
                                      failures);
}

static void run_renewal(void *argument)
{
    AUTO(session_release_drop) struct live_session *live = argument;
    struct err e;
    if (renew(live, INT64_MAX, &e) < 0)
        session_log_failure(live->id, &e);
    live->network.has_task = false;
}

/* `counts` remembers each project's, so that a round asks the database once for each. */
static int look_at(struct live_session *live, json_t *counts, struct err *e)
{
    int64_t changes = json_int(counts, live->project);
    if (live->network.may_use_secrets && !json_object_get(counts, live->project)) {
        if (count_secret_changes(live->service, live->project, &changes, e) < 0)
            return err_code(e);
        json_object_set_new(counts, live->project, json_integer(changes));
    }
    if (!live->halted_at && is_due(&live->network, changes))
        live_send_task(live, &live->network.has_task, live->project, run_renewal);
    return 0;
}

static int look(struct service *service, struct err *e)
{
    AUTO(live_list_release) struct live_list list = {0};
    AUTO_JSON json_t *counts = json_object();
    if (live_hold_all(service, &list, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < list.count; i++) {
        if (look_at(list.sessions[i], counts, e) < 0)
            return err_code(e);
    }
    return 0;
}

int session_network_start(struct service *service, struct err *e)
{
    return periodic_job_start(service, "renewing proxies' settings", look, LOOK_EVERY_MS, e);
}

int session_open_network_log(struct service *service, const char *project, const char *session_id,
                             int *shared_fd, int *dir_fd, struct err *e)
{
    AUTO(session_release_drop) struct live_session *live = live_hold(service, session_id);
    if (live && text_equal(live->project, project) && live_pin_parts(live)) {
        int result = machine_open_network_log(live->machine, shared_fd, e);
        live_unpin_parts(live);
        return result;
    }
    *dir_fd = session_open_logs(service, project, session_id, e);
    return *dir_fd < 0 ? err_code(e) : 0;
}

void session_network_keep_log(struct live_session *live)
{
    AUTO_FD int fd = -1;
    struct err e;
    if (live->guest && machine_is_held(live->machine) &&
        (machine_open_network_log(live->machine, &fd, &e) < 0 ||
         guest_keep_network_log(live->guest, fd, &e) < 0))
        log_warning("the network log of session %s is not kept: %s", live->id, e.text);
}
