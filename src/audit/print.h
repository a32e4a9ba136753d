/* print.h: appends text that someone else chose to a terminal, a YAML file or a page. */
#pragma once

#include "base/json.h"

/* Appends one line that cannot steer a terminal. It is also valid between YAML's quotes. */
void print_escaped(struct buf *out, const char *text);
/* Escapes and wraps at 100 columns. The first line starts with `lead`, the rest with `indent`. */
void print_wrapped(struct buf *out, const char *lead, const char *indent, const char *text);
/* Appends a YAML scalar, in quotes only where it needs them. */
void print_yaml(struct buf *out, const char *text);
/* Escapes `text` for an element's content or a quoted attribute. */
void print_html(struct buf *out, const char *text, size_t length);
/* Appends indented JSON and a newline. Takes over the reference to `value`. */
void print_document(struct buf *out, json_t *value);

size_t count_characters(const char *text);
/* Returns how many bytes of whole characters fit that many columns of a fixed-width font. */
size_t bytes_that_fit(const char *text, size_t columns);
/* Returns "s", or "" if `count` is one. */
const char *plural(size_t count);
