/*
 * native.h: the routes that only Firsthand has, outside Vercel's paths.
 *
 * They extend Vercel's API, so they take its tokens and share its settings, objects and errors.
 */
#pragma once

#include "api/placements.h"

extern const struct api native_api;

/* Each file has a table of its own routes. */
extern const struct route native_build_routes[], native_event_routes[], native_secret_routes[],
    native_host_routes[], native_image_routes[], native_project_routes[], native_run_routes[],
    native_usage_routes[];

/* Renders a row of project_image_table. */
json_t *project_image_json(const void *row);
