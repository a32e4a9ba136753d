/* expiry.h: periodic jobs that remove expired snapshots, old command logs and old rows. */
#pragma once

#include "service/service.h"

int expiry_start(struct service *service, struct err *e);

/* Marks expired snapshots as deleted now, without waiting for the next round. */
int expiry_delete_snapshots(struct service *service, struct err *e);
