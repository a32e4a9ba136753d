/* templates.h: ledgers for someone to fill in. Each appends to `out`. */
#pragma once

#include "base/buf.h"

void template_starter(struct buf *out);

/* These append the questions to ask a sandbox vendor. */
void questions_yaml(struct buf *out);
void questions_csv(struct buf *out);
void questions_json(struct buf *out);
