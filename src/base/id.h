/*
 * id.h: identifiers that the host mints: a prefix, an underscore and 128 random bits in hex.
 *
 * An id is no secret and grants nothing. A valid one is safe as a path component.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define ID_SIZE 40    /* room for any id and its NUL */
#define NAME_SIZE 129 /* the same for the name of a sandbox or a project */

#define ID_PROJECT "prj"
#define ID_TEAM "team"
#define ID_TOKEN "tok"
#define ID_SIGN_IN "con"
#define ID_IMAGE "img"
#define ID_SANDBOX "box"
#define ID_SESSION "sbx"
#define ID_SNAPSHOT "snap"
#define ID_DRIVE "drv"
#define ID_SECRET "sec"
#define ID_COMMAND "cmd"
#define ID_WATCHER "wat"
#define ID_READER "read"
#define ID_NODE "node"
#define ID_REQUEST "req"

/* Fills from the kernel's generator, and aborts if that fails, since nothing is safe without it. */
void random_fill(void *out, size_t length);

void id_mint(char out[static ID_SIZE], const char *prefix);
bool id_is_valid(const char *text, const char *prefix);

/* A valid name has 1 to 128 of A-Z, a-z, 0-9, '_' and '-'. */
bool name_is_valid(const char *text);
