/* csv.h: writes anyone's text as a cell of CSV. */
#pragma once

#include "base/buf.h"

/*
 * Appends the text in quotes. Wherever a spreadsheet could see a formula begin, an apostrophe comes
 * first: at the start, and after each character at which some spreadsheets split a quoted cell.
 */
void csv_add_text(struct buf *out, const char *text);
