/* reference.h: a template's `name:tag`, and the image's name that it stands for. */
#pragma once

#include "records/rows.h"

#define E2B_DEFAULT_TAG "default"

struct e2b_reference {
    char name[IMAGE_NAME_SIZE], tag[IMAGE_NAME_SIZE]; /* the tag is "" if it has none */
};

/* Returns false for what can be no image's name. */
bool e2b_reference_split(const char *text, struct e2b_reference *out);
/* The same, with the stricter rules for a name that is being given. */
int e2b_reference_read_new(const char *text, struct e2b_reference *out, struct err *e);
/* Gives the image that a tag means. Refuses a malformed tag. */
int e2b_image_name(const char *name, const char *tag, char out[static IMAGE_NAME_SIZE],
                   struct err *e);
