/* console_sites.h: from the daemon's settings to the origins at which it serves the console. */
#pragma once

#include "api/console_origin.h"
#include "command/command.h"
#include "daemon/listen.h"

/*
 * Begins a site with the URL of a setting such as --console-url, if that was given. Refuses one at
 * which a sandbox could answer. `preview_domain` has no port, here and below.
 */
int console_site_plan(struct console_site *site, const struct call *call, const char *flag,
                      const char *preview_domain, struct err *e);
/* Adds a URL at which the listener is reached, unless it is unfit for a console. It may be NULL. */
void console_site_add_url(struct console_site *site, const char *url, const char *preview_domain);
/* The same for the listener's own address, once it is bound. */
void console_site_add_listener(struct console_site *site, const struct listener *listener,
                               bool uses_tls, const char *preview_domain);
