/*
 * run_outputs.h: the files that a clean run hands back, written where each --output says.
 *
 * Trust: the caller names each local file. The guest chooses only whether a name that comes from a
 *        directory's gets ".tar".
 */
#pragma once

#include "base/json.h"
#include "client/download.h"
#include "command/command.h"

struct run_outputs {
    const struct call *call;
    struct download_file file; /* of the output that is arriving */
    bool is_open;
    size_t missing; /* how many did not arrive whole */
};

/* Sets "outputs" in the request, and checks that each could be written. */
int run_outputs_request(const struct call *call, json_t *request, struct err *e);
/* Takes a line whose "stream" is "output". */
int run_outputs_take(struct run_outputs *outputs, const json_t *line, struct err *e);
void run_outputs_close(struct run_outputs *outputs);
