/*
 * proxy_protocol.h: between firsthand-proxy, the supervisor that started it, and the daemon.
 *
 * The supervisor sends a proxy_setup. Then, and at each change, it sends one byte with the two
 * files of a proxy_files, and the proxy replies with one byte once they are in force.
 *
 * Trust: the supervisor holds those files and never reads them. It takes nothing from the proxy.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define PROXY_PROGRAM "firsthand-proxy"
#define PROXY_MAX_CONNECTIONS 1024
#define PROXY_MAX_SETTINGS (4u << 20)

enum { PROXY_SUPERVISOR_FD = 3, PROXY_LISTENER_FD, PROXY_LOG_FD };

struct proxy_setup {
    uid_t uid;
    gid_t gid;
};

/*
 * The settings are JSON:
 *   "policy"    as network_policy_to_json writes it, with policy_own_keys
 *   "rules"     as request_rules.h says
 *   "forwards"  {forwardURL: {"host", "port", "path", "token"}}
 *   "secrets"   [{"name", "domains", "header", "value"}]
 *   "ports"     those that the firewall diverts; all of them, if it is missing
 *   "issuer"    the certified key that signs the servers' certificates
 */
struct proxy_files {
    int settings, authorities;
};
