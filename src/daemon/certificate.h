/* certificate.h: finds the mistakes in a TLS certificate and key before a listener meets them. */
#pragma once

#include "base/buf.h"

/* Both arguments are PEM. Expiry is logged and not refused, since the local socket still works. */
int certificate_check(const struct buf *chain, const struct buf *key, struct err *e);
