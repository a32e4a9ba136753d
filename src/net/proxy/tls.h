/* tls.h: the proxy's two sides of TLS. It speaks HTTP/1.1 on both. */
#pragma once

#include "net/certificates.h"
#include "net/proxy/link.h"

/* Call it once. `authorities` is the PEM of those that may vouch for a server. */
int tls_set_up(const struct buf *authorities, struct err *e);

/* Answers the guest as `name`. */
int tls_accept(struct link *guest, const char *name, const struct certified_key *issuer,
               struct err *e);
/* Fails unless the server proves to be `name`. */
int tls_connect(struct link *server, const char *name, struct err *e);
