/* proxy_process.h: the supervisor's end of a sandbox's proxy, which is idle until it is needed. */
#pragma once

#include "net/helper.h"
#include "net/proxy_protocol.h"

struct proxy_process {
    struct proxy_files files; /* -1 while the policy needs no proxy */
    struct process process;
    int socket;
    unsigned replies_due;
};

#define NO_PROXY_PROCESS ((struct proxy_process){.files = {-1, -1}, .socket = -1})

int proxy_process_start(struct proxy_process *proxy, const struct helper_setting *helpers,
                        const struct gateway *gateway, struct err *e);
/* Keeps copies of the files for the next start, or with NULL drops those that it has. */
int proxy_process_set_files(struct proxy_process *proxy, const struct proxy_files *files,
                            struct err *e);
/* Returns once the running proxy uses the files, or fails at a deadline. */
int proxy_process_update(struct proxy_process *proxy, struct err *e);
void proxy_process_end(struct proxy_process *proxy);
