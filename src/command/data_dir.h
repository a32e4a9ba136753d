/* data_dir.h: where the daemon keeps its state, and what clients look for there. */
#pragma once

#include <limits.h>

#include "command/command.h"

/* This socket serves the operator's routes and, without a token, the "default" project's. */
#define OPERATOR_SOCKET "operator.sock"
/* This file holds the tenants' URL and a newline while the daemon is ready. */
#define URL_FILE "url"

/* Gives --data-dir, else /var/lib/firsthand for root and $XDG_STATE_HOME/firsthand for others. */
const char *data_dir_path(char out[static PATH_MAX], const struct call *call);
