/*
 * alteration.h: what a probe puts in the place of a value.
 *
 * A mark stays close to its value, so that the host accepts it. An alteration keeps only the type,
 * and goes as far as it can, so that it crosses whatever threshold or rounding the host applies.
 */
#pragma once

#include "audit/mark/shape.h"

/* The first is larger, later or longer, and the second smaller, earlier or quite another. */
enum { ALTERATIONS = 2 };

/*
 * Returns false if the value has no such alteration. The token is empty unless the alteration is
 * unique enough to search for. `has_company` says that the field had other values too.
 */
bool alter_value(const char *value, enum value_kind kind, int which, bool has_company,
                 struct mark *out);
