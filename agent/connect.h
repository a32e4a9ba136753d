/* connect.h: a TCP connection out of the guest, on standard input and output. */
#pragma once

#include "base/err.h"

/* `host` is a name or an IPv4 address. Returns once the server has closed its side. */
int connect_and_relay(const char *host, unsigned port, struct err *e);
