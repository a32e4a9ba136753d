/* disk_quota.h: shares a project's overlay quota among its running disks. */
#pragma once

#include "sandbox/service.h"

int disk_quota_start(struct service *service, struct err *e);
