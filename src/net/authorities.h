/* authorities.h: the list of certificate authorities by which the host verifies servers. */
#pragma once

#include "base/err.h"

#define AUTHORITIES_MAX_BYTES (16u << 20)

/* Opens the file that SSL_CERT_FILE names, or else the system's. Returns the descriptor. */
int authorities_open(struct err *e);
