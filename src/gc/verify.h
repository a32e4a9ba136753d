/* verify.h: reads a tree's blocks and checks them, each once however many snapshots share it. */
#pragma once

#include "gc/survey.h"

/* Marks in the inventory what it has found whole, and adds to `blocks` those that it read. */
int verify_tree(struct survey *survey, const struct snapshot_record *record, int64_t *blocks,
                struct err *e);
