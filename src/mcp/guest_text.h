/*
 * guest_text.h: the two ends of a guest's output or file, in bounded memory, as text for a model.
 *
 * Trust: the bytes are the guest's, and may be anything. The counts are ours.
 */
#pragma once

#include "mcp/schema.h"

enum { GUEST_TEXT_END = 16 << 10 }; /* bytes that are kept of the start, and of the end */

/* It starts as zeros. */
struct guest_text {
    struct buf head, tail;
    uint64_t length;
};

void guest_text_add(struct guest_text *text, const void *bytes, size_t length);
void guest_text_free(struct guest_text *text);

/*
 * Returns an object of guest_text_members. Malformed UTF-8 and characters that a person would not
 * see become escapes, of at most four bytes for each.
 */
json_t *guest_text_json(const struct guest_text *text, bool as_base64);
extern const struct property guest_text_members[];
