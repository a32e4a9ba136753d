/* hello.h: the server name in the first bytes of a connection, as OpenSSL reads them. */
#pragma once

#include "net/domain.h"

/*
 * Returns false if the bytes may yet become a ClientHello. Otherwise `name` is in lower case, and
 * is empty unless they are one that names a valid domain.
 */
bool hello_read(const void *bytes, size_t length, char name[static DOMAIN_SIZE]);
