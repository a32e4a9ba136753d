/*
 * doctor_trial.h: starts one sandbox, to show that this machine can.
 *
 * It uses a daemon and an empty image of its own, in a temporary directory, and removes them again.
 * That is the same path as a tenant's sandbox takes, and no other daemon is touched.
 */
#pragma once

#include "base/buf.h"
#include "runtime/runtime.h"

/*
 * The daemon's log is added to `log`, since an error may refer to it.
 *
 * Call it before any thread starts: it changes the environment and the signal mask. SIGINT, SIGTERM
 * and SIGHUP take effect only once everything has been removed.
 */
int doctor_try_sandbox(struct runtime_choice runtime, struct buf *log, struct err *e);
