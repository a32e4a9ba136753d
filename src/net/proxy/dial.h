/*
 * dial.h: the proxy's connections to the outside.
 *
 * They leave from inside the gateway, so the kernel keeps them from closed and denied addresses and
 * counts their bytes, whatever this process does. No error quotes the name or the address.
 */
#pragma once

#include "net/proxy/link.h"

int dial_address(uint32_t address, uint16_t port, struct link *out, struct err *e);
/* Asks the sandbox's resolver for the name's addresses, and tries them in turn. */
int dial_name(const char *name, uint16_t port, struct link *out, struct err *e);
