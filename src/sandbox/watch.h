/*
 * watch.h: ends or checkpoints live sessions when their time comes.
 *
 * It goes by the host's clock and the host's processes. A guest that has ended by itself or fallen
 * silent is no reason to act: its session runs on until it is stopped, resumed or times out.
 *
 * Threads: the watch waits for no gate, helper or database. Whatever may wait is given to a task.
 */
#pragma once

#include "service/service.h"

int watch_start(struct service *service, struct err *e);

/* Each returns once those sessions have ended. */
void watch_stop_all(struct service *service);
void watch_drop_project(struct service *service, const char *project);
