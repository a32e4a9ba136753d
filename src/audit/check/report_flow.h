/* report_flow.h: the drawing on the HTML page. Private to this folder. */
#pragma once

#include "audit/check/report.h"

/* Appends an SVG of each value's way from the guest to its stores and readers. */
void report_flow(struct buf *out, const struct report *report);

/* Returns the CSS class that gives a finding its colour. */
const char *finding_class(const struct finding *finding);
