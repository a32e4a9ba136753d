/*
 * console_origin.h: the origins at which the web console is, and keeping other sites out of it.
 *
 * Trust: a browser sets Host, Origin and Sec-Fetch-Site, and no page can. Any other client can
 *        write what it likes there, so these checks only ever narrow what a token allows.
 */
#pragma once

#include "api/route.h"
#include "http/origin.h"

#define CONSOLE_PATH "/console"

/* Where one listener serves the console, besides loopback and the addresses that it listens on. */
struct console_site {
    struct web_origin origins[3]; /* the first is for links */
    size_t count;
    bool has_public_url; /* the operator has named the first, so every link uses it */
};

/* Whether the request's Host is one under which its listener serves the console. */
bool console_serves_host(const struct request *request);
/*
 * Refuses a request under any other Host, and one that another origin's page has caused. After a
 * success, request_origin is the console's.
 */
int console_check_origin(struct request *request, struct err *e);
/* Chooses the origin of a link to the tenants' console, or to the admin's. */
int console_link_origin(const struct request *request, bool for_admin,
                        char out[static ORIGIN_TEXT_SIZE], struct err *e);
