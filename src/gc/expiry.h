/* expiry.h: lets go of what has had its time: snapshots, logs and old rows. */
#pragma once

#include "service/service.h"

int retention_start(struct service *service, struct err *e);

/* Marks expired snapshots as deleted now, without waiting for the next round. */
int retention_expire_snapshots(struct service *service, struct err *e);
