/* snapshots.h: what the commands on snapshots share. */
#pragma once

#include "base/err.h"

/* A snapshot's path, as a format for API_PATH. */
#define SNAPSHOT "/v2/sandboxes/snapshots/%s"

/* Fails, with a hint, for a word that cannot be a snapshot's id. */
int snapshot_id_check(const char *id, struct err *e);
