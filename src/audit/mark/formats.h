/*
 * formats.h: the formats in which `mark` finds values. Private to this folder.
 *
 * Each copies its input, and puts a replacement in the place of a value's own bytes, so spacing,
 * order and comments stay. One that fails has neither marked nor appended anything.
 */
#pragma once

#include "audit/mark/marker.h"

#define FORMAT_MAX_DEPTH 128

/* A copy that is under way. */
struct rewrite {
    struct marker *marker;
    const char *copied; /* the input up to here is in `out` */
    struct buf *out;
    int nesting; /* how many strings of other formats this text lies in */
};

static inline void rewrite_up_to(struct rewrite *r, const char *end)
{
    buf_add(r->out, r->copied, (size_t)(end - r->copied));
    r->copied = end;
}

static inline void rewrite_replace(struct rewrite *r, const char *from, const char *to,
                                   const struct buf *replacement)
{
    rewrite_up_to(r, from);
    buf_add(r->out, buf_text(replacement), replacement->length);
    r->out->failed |= replacement->failed;
    r->copied = to;
}

/* Lengthens a dotted name. */
static inline void name_add(struct buf *name, const char *part)
{
    buf_format(name, "%s%s", name->length ? "." : "", part);
}

/*
 * Appends what replaces a decoded text, or returns false if it stays. A text that is itself JSON
 * or an XML document stays one: its members are marked instead.
 */
typedef bool text_marker(const struct rewrite *r, const char *name, const char *value,
                         struct buf *out);
text_marker mark_text;

/*
 * These mark the one document at the start of `text`, and return its length, -EAGAIN if the text
 * ends first, or another negative errno. The names of its values start with `root`.
 */
ptrdiff_t mark_json(struct rewrite *r, const char *root, const char *text, size_t length);
/* This one returns -EPERM for a document that declares entities. */
ptrdiff_t mark_xml(struct rewrite *r, const char *root, const char *text, size_t length,
                   text_marker *mark);

/* Marks all of `text`, which may be several documents, or returns false. */
bool mark_yaml(struct rewrite *r, const char *text, size_t length);

/* These take a line without its end, and return false if it is not of their format. */
bool mark_pairs(struct rewrite *r, const char *line);
/* `named` remembers the marks of names that later messages must repeat. */
bool mark_ci_message(struct rewrite *r, const char *line, json_t **named);

bool line_has_pair(const char *line);
bool line_has_ci_message(const char *line);

/* Marks a form's body or a URL's query. */
void mark_form(struct rewrite *r, const char *text);

/* Returns NULL if the decoded text holds a NUL. In a form, "+" is a space. */
char *url_decode(const char *text, size_t length, bool is_form);
void url_encode(struct buf *out, const struct buf *text);
