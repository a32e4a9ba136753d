/* operator.h: the API of the operator's socket, and of the admin and metrics listeners. */
#pragma once

#include "api/placements.h"

extern const struct api operator_api;

/* Each file has a table of its own routes. */
extern const struct route operator_project_routes[], operator_sandbox_routes[],
    operator_image_routes[], operator_installation_routes[], operator_gc_routes[],
    operator_metrics_routes[], operator_usage_routes[];
