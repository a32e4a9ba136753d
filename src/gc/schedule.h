/* schedule.h: when collection runs by itself. Among several hosts, one does it for all. */
#pragma once

#include "service/service.h"

/* At the configured interval, and sooner for a project that has deleted snapshots at its quota. */
int collect_in_background(struct service *service, struct err *e);
