/*
 * placeholders.h: ${e2b.secrets.NAME} in a header's value, which stands for a plain secret.
 *
 * Trust: the text around a placeholder may itself be a secret, so no refusal quotes it.
 */
#pragma once

#include "base/err.h"
#include "base/id.h"

#define PLACEHOLDER_START "${e2b.secrets."
#define PLACEHOLDER_END "}"

struct placeholder {
    const char *start, *end; /* within the text */
    char name[NAME_SIZE];    /* in lower case */
};

/* Finds the first. Returns 1, 0 if there is none, or a refusal for any other use of "${e2b.". */
int placeholder_find(const char *text, struct placeholder *out, struct err *e);
