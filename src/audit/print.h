/* print.h: appends text that someone else chose to a terminal, a YAML file or a page. */
#pragma once

#include "base/json.h"

/* On one line, with nothing that could steer a terminal. Also valid between YAML's quotes. */
void print_escaped(struct buf *out, const char *text);
/* Escaped, and wrapped at 100 columns; the first line starts with `lead`, the rest with `indent`.
 */
void print_wrapped(struct buf *out, const char *lead, const char *indent, const char *text);
/* A YAML scalar, in quotes only where it needs them. */
void print_yaml(struct buf *out, const char *text);
/* For an element's content or a quoted attribute. */
void print_html(struct buf *out, const char *text, size_t length);
/* Indented, with a final newline. Takes the reference. */
void print_document(struct buf *out, json_t *value);

size_t count_characters(const char *text);
/* How many bytes of whole characters fit that many columns of a fixed-width font. */
size_t bytes_that_fit(const char *text, size_t columns);
/* "s", unless `count` is one. */
const char *plural(size_t count);
