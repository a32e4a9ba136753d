/* listing.h: `firsthand ls` and `firsthand show`. */
#pragma once

#include "client/client.h"

#define FLAG_TAG_FILTER                                                                            \
    FLAG("tag", "KEY[=VALUE]", .help = "only those with this tag (repeatable)", .repeatable = true)

/* Gives the sandboxes that the call's flags select, newest first. */
int listing_fetch(const struct call *call, struct client *client, json_t **out, struct err *e);
