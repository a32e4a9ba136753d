/*
 * session_network.h: a live session's network: its policy, its proxy's settings and its log.
 *
 * Threads: the caller keeps the session's machine from being taken apart, by the sandbox's lock or
 *          by a pin, unless a function finds its own sessions.
 */
#pragma once

#include "sandbox/live.h"
#include "sandbox/policy_secrets.h"

/* Starts the job that renews proxies' tokens, and gives them secrets that other hosts changed. */
int session_network_start(struct service *service, struct err *e);

/*
 * A change is these three steps. The first does all that may fail for ordinary reasons, and alters
 * nothing. Hold `live->network.lock` over the first two, and not over the third.
 */
int session_network_prepare(struct live_session *live, const struct network_policy *policy,
                            struct proxy_grant *out, struct err *e);
int session_network_apply(struct live_session *live, const struct network_policy *policy,
                          const struct proxy_grant *grant, struct err *e);
/* Asks the guest to trust the project's authority. What it answers changes nothing. */
void session_network_introduce(struct live_session *live, const struct proxy_grant *grant);

/* Returns once the project's sessions on this host use its secrets as they are now. */
int session_networks_take_secrets(struct service *service, const char *project, struct err *e);

/*
 * Sets one of the two for guest/network_log.h: the log's memory while the session runs, or its log
 * directory once it has ended. A running session with no network sets neither.
 */
int session_open_network_log(struct service *service, const char *project, const char *session_id,
                             int *shared_fd, int *dir_fd, struct err *e);
/* Writes the log beside the session's command logs. Call it once the guest has halted. */
void session_network_keep_log(struct live_session *live);
