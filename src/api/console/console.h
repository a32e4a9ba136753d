/* console.h: the web console's page, and signing in to it. The page then uses the other APIs. */
#pragma once

#include "api/placements.h"

extern const struct api console_api;

/* Each file has a table of its own routes. */
extern const struct route console_page_routes[], console_sign_in_routes[];
