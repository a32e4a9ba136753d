/* process_input.h: a process's input, in one call or as a stream of frames. */
#pragma once

#include "api/e2b/process.h"

/*
 * `input` is {"stdin": base64} or {"pty": base64}. Returns once the guest has been sent all of it.
 */
int e2b_process_feed(const struct e2b_process *process, const json_t *input, struct err *e);
/* The handler of StreamInput. */
int e2b_stream_input(struct request *request, struct err *e);
