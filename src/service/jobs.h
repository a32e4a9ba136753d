/* jobs.h: work that no request waits for: periodic jobs, and tasks that run once. */
#pragma once

#include "service/service.h"

int jobs_open(struct service *service, struct err *e);

/* A periodic job runs after each pause, on a thread of its own. Its failures are logged. */
typedef int periodic_job(struct service *service, struct err *e);
int periodic_job_start(struct service *service, const char *name, periodic_job *run,
                       int64_t pause_ms, struct err *e);

/*
 * A task runs once, on a thread of its own, and counts against the project's share of such threads.
 * Returns false if that share is used up, and the caller tries again later. Give no project for
 * work that must never wait, and of which there is at most one for each session.
 */
bool task_start(struct service *service, const char *project, void (*run)(void *argument),
                void *argument);

/* Ends the periodic jobs, and waits for them and for the tasks. */
void jobs_finish(struct service *service);
