/*
 * settings.h: the bodies of create, fork and update requests, read into the core's types.
 *
 * Every failure is a refusal. Clear the result after one too. Its texts point into the body.
 */
#pragma once

#include "sandbox/spec.h"

#define DEFAULT_REGION "iad1"

int vercel_read_create(const json_t *body, struct sandbox_spec *out, struct err *e);
int vercel_read_fork(const json_t *body, struct sandbox_spec *out, struct err *e);
int vercel_read_update(const json_t *body, struct settings_patch *out, struct err *e);

/* Reads whichever settings a body holds. The caller has checked its fields' types and sizes. */
int vercel_read_settings(const json_t *body, struct settings_patch *out, struct err *e);
/* Sets a new sandbox's image or snapshot, which may be NULL, and Vercel's working directory. */
int vercel_set_source(const char *image, const char *snapshot, struct sandbox_spec *out,
                      struct err *e);
