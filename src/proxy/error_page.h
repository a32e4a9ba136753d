/* error_page.h: what a visitor is told when the host cannot pass a request on to the port. */
#pragma once

#include "guest/preview_response.h"

/* A visitor may be anyone, so it learns only the kind of failure, in the host's words. */
void error_page_queue(struct preview_response *response, const struct err *e);
