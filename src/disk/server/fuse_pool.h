/*
 * fuse_pool.h: the threads that serve one FUSE connection.
 *
 * Unlike libfuse's own loop, it can give back its threads and their large buffers when idle.
 */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>

#include "base/err.h"
#include "base/units.h"

#define FUSE_POOL_MAX_WRITE MIB

struct fuse_pool;

/* The pool runs until the connection or the process ends. */
int fuse_pool_start(struct fuse_session *session, struct fuse_pool **out, struct err *e);
/* Asks the waiting threads to end, but for one. Takes a struct fuse_pool. */
void fuse_pool_rest(void *context);
