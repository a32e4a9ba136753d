/*
 * handover.h: what passes between the three parties to a reload.
 *
 *   the daemon      has the launcher run the installed program, and sends it the terms (reload.c).
 *   the preparer    is that program, with the privileges of the first start. It does all that needs
 *                   them, and replies with descriptors or with a refusal (reload_preparer.c).
 *   the successor   is the same program again, which the daemon execs (reload_successor.c).
 *
 * The daemon may be of another build than the other two. Raise HANDOVER_VERSION with any change to
 * the terms, to the reply or to the order of the descriptors.
 */
#pragma once

#include "daemon/daemon.h"

enum { HANDOVER_VERSION = 1 };
enum { PREPARER_SOCKET_FD = 3, HANDOVER_TERMS_LIMIT = 64 << 10 };

/* The preparer's reply is text. Without descriptors, it is the reason for a refusal. */
enum prepared_fd {
    PREPARED_PROGRAM,
    PREPARED_DISK_PROGRAM,
    PREPARED_FETCH_PROGRAM,
    PREPARED_STATE, /* a struct runtime_handover, and then the kept files */
    PREPARED_RUNTIME,
    PREPARED_COUNT = PREPARED_RUNTIME + RUNTIME_HANDOVER_FDS,
};

enum handed_fd {
    HANDED_DATA_DIR,
    HANDED_LOCK,
    HANDED_STORE_DIR,
    HANDED_SYSTEMD,
    HANDED_LISTENERS,
    HANDED_PREPARED = HANDED_LISTENERS + LISTENER_COUNT,
    HANDED_COUNT = HANDED_PREPARED + PREPARED_COUNT,
};

/* The successor's descriptors, in that order, each followed by a comma. An absent one is -1. */
#define HANDOVER_VARIABLE "FIRSTHAND_HANDOVER"

/* Describes all that a daemon and its successor have to agree on. It is NULL for want of memory. */
json_t *handover_terms(const struct daemon *daemon, const char *runtime_name);
/* Says why the daemon with the `running` terms cannot become the one with the `installed` ones. */
int handover_check_terms(const json_t *running, const json_t *installed, struct err *e);
