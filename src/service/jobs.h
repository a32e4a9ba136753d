/* jobs.h: work that no request waits for. */
#pragma once

#include "service/service.h"

/* Runs after each pause, on a thread of its own. Failures are logged. */
typedef int chore(struct service *service, struct err *e);
int chore_start(struct service *service, const char *name, chore *run, int64_t pause_ms,
                struct err *e);

/*
 * Runs once, on a thread of its own, and counts against the project's share of such threads. False
 * if that is used up: try again later. Give no project for work that must never wait, and of which
 * there is at most one for each session.
 */
bool task_start(struct service *service, const char *project, void (*run)(void *argument),
                void *argument);

/* Ends the chores, and waits for them and for the tasks. */
void background_finish(struct service *service);
