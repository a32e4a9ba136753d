/* telemetry.h: what programs in a guest have published, for its own tenant to read. */
#pragma once

#include "guest/guest.h"

#define TELEMETRY_MAX_NAMES 64

/* Asks the guest now; the host keeps none of it. `out` maps names to numbers or strings. */
int guest_read_telemetry(struct guest *guest, json_t **out, struct err *e);

/* Makes that map from "name value" lines. What is malformed or past a limit is left out. */
json_t *telemetry_decode(const char *lines, size_t length);
