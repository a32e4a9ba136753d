/* text.h: a report of evidence, for people. Private to this folder. Each appends to `out`. */
#pragma once

#include "base/json.h"

void evidence_print_ledger(struct buf *out, const json_t *report);
void evidence_print_comparison(struct buf *out, const json_t *report);
