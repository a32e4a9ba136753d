/*
 * xml.h: S3's XML replies as JSON, which the rest of the program already knows how to walk.
 *
 * An element with children becomes an object that maps each child's name to the list of those
 * children; any other becomes its text. The document is an object that holds the root likewise.
 */
#pragma once

#include "base/json.h"

/* Returns -EBADMSG unless the text is one whole document, at most 16 deep and with no DOCTYPE. */
int xml_parse(const struct buf *text, json_t **out, struct err *e);

/* These return the first child of that name, or its text, or NULL if there is none. */
json_t *xml_child(const json_t *element, const char *name);
const char *xml_text(const json_t *element, const char *name);

void xml_add_escaped(struct buf *out, const char *text);
