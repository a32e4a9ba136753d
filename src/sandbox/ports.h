/*
 * ports.h: which subdomain leads to which port of which sandbox.
 *
 * Trust: the host mints each subdomain and keeps the table. A guest has no say in it.
 */
#pragma once

#include "records/rows.h"

struct service;

#define PORT_URL_SIZE 320

struct port_target {
    char project[ID_SIZE];
    char session[ID_SIZE]; /* the sandbox's latest, which may have stopped */
    char sandbox_id[ID_SIZE], sandbox_name[NAME_SIZE];
    uint16_t port;
    char token[ID_SIZE]; /* empty unless the port is private */
    bool wakes;          /* a visit may resume the sandbox */
};

/* For an API whose ports need no row. A port of 0 stands for the sandbox itself. */
void port_target_of(const struct sandbox_row *sandbox, uint16_t port, struct port_target *out);
/* Refuses with -ENOENT. */
int port_find(struct service *service, const char *subdomain, struct port_target *out,
              struct err *e);

/*
 * Makes the table match the sandbox's ports. A port keeps its subdomain and token unless it changes
 * between public and private.
 */
int ports_update(struct transaction *transaction, const struct sandbox_row *sandbox, struct err *e);
int ports_list(struct db *db, const char *sandbox_id, struct rows *out, struct err *e);

/* Such as http://<subdomain>.localhost:7421. Returns `out`. */
const char *port_url(char out[static PORT_URL_SIZE], const struct service *service,
                     const char *subdomain);
