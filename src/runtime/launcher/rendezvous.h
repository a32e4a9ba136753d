/*
 * rendezvous.h: where a supervisor that has lost its daemon waits for the next one.
 *
 * Each such supervisor listens on a socket that is named after its data directory and its pid. With
 * root, only root can reach those, so a daemon gets a machine only from its own launcher. Without
 * root they lie in the data directory.
 */
#pragma once

#include "runtime/launcher/launcher.h"

struct rendezvous {
    pid_t pid;    /* the supervisor's, as the launcher sees it */
    int listener; /* -1 unless the machine outlives its daemon */
};

/* The launcher calls these three. */

int rendezvous_open(struct launcher *launcher, struct err *e);
/* Answers LAUNCHER_LIST, and removes the sockets of supervisors that were killed. */
int rendezvous_list(const struct launcher *launcher, int socket);
/* Whether the pidfd is of a supervisor that listens for this data directory. */
bool rendezvous_names(const struct launcher *launcher, int pidfd);

/* A supervisor calls the rest; the first before it mounts a /proc of its own. */

void rendezvous_init(struct rendezvous *rendezvous);
int rendezvous_listen(const struct launcher *launcher, struct rendezvous *rendezvous,
                      struct err *e);
/* Greets a daemon that has connected, and makes `socket` that connection. */
bool rendezvous_accept(const struct rendezvous *rendezvous, int socket);
/* False once the data directory has been deleted, since no daemon can come then. */
bool rendezvous_can_be_found(const struct launcher *launcher);
void rendezvous_close(const struct launcher *launcher, struct rendezvous *rendezvous);
