/* startup.h: opens the service's modules, from the bottom up, and closes them again. */
#pragma once

#include "service/service.h"

/* Opens the keys and the records, recovers from a crash, and starts the periodic jobs. */
int service_open(struct service *service, struct err *e);
/* Stops every session in good order, with a snapshot for each persistent sandbox. */
void service_wind_down(struct service *service);
/* Call it after a failed open too. No request may still be running. */
void service_close(struct service *service);
