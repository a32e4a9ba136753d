/*
 * outputs.h: the files that a clean run hands back, once its command has ended.
 *
 * Each comes as lines {"stream": "output", "index", "type", "data"}. Its last line has "end" in
 * place of "data", and "error" too if it did not arrive whole.
 */
#pragma once

#include "cleanrun/carry.h"
#include "guest/result_file.h"

/* It starts as zeros. */
struct output_reading {
    size_t index;
    struct result_file file;
    struct copy_budget left;
    json_t *received; /* for the receipt: an object for each output that has ended */
};

/* Appends some more lines. Returns 1, 0 once that was all, or -EAGAIN by the deadline. */
int outputs_read(struct output_reading *reading, struct guest *guest, const struct run_plan *plan,
                 struct hearsay *lines, int64_t deadline, struct err *e);
void outputs_close(struct output_reading *reading);
