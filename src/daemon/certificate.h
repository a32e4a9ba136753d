/* certificate.h: finds the mistakes in a TLS certificate and key before a listener meets them. */
#pragma once

#include "base/buf.h"

/* Both are PEM text. One that has expired is logged, not refused: the local socket still works. */
int certificate_check(const struct buf *chain, const struct buf *key, struct err *e);
