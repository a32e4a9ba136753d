/*
 * daemon.h: what `firsthand serve` holds, and the steps that a start and a reload have in common.
 */
#pragma once

#include "daemon/account.h"
#include "daemon/invocation.h"
#include "daemon/listeners.h"
#include "daemon/serve_options.h"

struct daemon {
    struct serve_options options;
    struct invocation preparer; /* the runtime's `command` */
    struct account account;
    struct service service;
    struct listeners *listeners;
    int lock_fd, store_dir_fd, systemd_fd;
    struct buf inherited_children; /* of pid_t */
};

#define NO_DAEMON                                                                                  \
    ((struct daemon){                                                                              \
        .service = {.data_dir_fd = -1, .disk_program_fd = -1, .fetch_program_fd = -1},             \
        .lock_fd = -1,                                                                             \
        .store_dir_fd = -1,                                                                        \
        .systemd_fd = -1})

void daemon_close(struct daemon *daemon);

/* Finds what can be found wrong without changing anything. */
int daemon_plan(struct daemon *daemon, const struct call *call, struct runtime_traits *traits,
                struct err *e);
/* Completes the runtime's options, once the data directory and the account are known. */
int daemon_plan_runtime(struct daemon *daemon, struct err *e);
/* Opens the programs that the daemon starts, and starts a launcher. */
int daemon_open_runtime(struct daemon *daemon, struct err *e);
bool daemon_uses_s3(const struct daemon *daemon);
/* It needs `store_dir_fd`, which for S3 is the cache's directory. */
int daemon_open_store(struct daemon *daemon, struct err *e);
