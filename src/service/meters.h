/*
 * meters.h: what this host has done since the daemon started, for the operator's metrics.
 *
 * Trust: the host counts and times all of it. A guest's telemetry has no place here.
 */
#pragma once

#include "base/histogram.h"

struct meters {
    struct histogram starts, snapshots; /* those that succeeded */
    _Atomic uint64_t failed_starts, failed_snapshots;
    _Atomic uint64_t cpu_ms, ingress_bytes, egress_bytes; /* of sessions that have stopped */
    _Atomic uint64_t collections, collected_bytes;
};
