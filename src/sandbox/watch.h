/*
 * watch.h: ends or checkpoints live sessions when their time comes.
 *
 * It goes by the host's clock and the host's processes. A guest that has ended by itself or fallen
 * silent is no reason to act: its session runs on until it is stopped, resumed or times out.
 *
 * Threads: the watch waits for no sandbox's lock, helper or database. Whatever may wait is given to
 * a task.
 */
#pragma once

#include "service/service.h"

int watch_start(struct service *service, struct err *e);
