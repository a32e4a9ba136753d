/*
 * native.h: the routes that only Firsthand has, outside Vercel's paths.
 *
 * They extend Vercel's API, so they take its tokens and share its settings, objects and errors.
 */
#pragma once

#include "api/placements.h"

extern const struct api native_api;

/* Each file has a table of its own routes. */
extern const struct route native_host_routes[], native_project_routes[], native_run_routes[];
