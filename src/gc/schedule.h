/* schedule.h: when collection runs by itself. Among several hosts, one does it for all. */
#pragma once

#include "service/service.h"

/* Collects at the set interval, and sooner for a project near its quota that has deleted some. */
int collect_in_background(struct service *service, struct err *e);
