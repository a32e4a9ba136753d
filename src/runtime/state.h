/* state.h: what a runtime consists of; for src/runtime alone. */
#pragma once

#include "runtime/spares.h"

struct runtime {
    struct runtime_traits traits;
    struct launcher_link launcher;
    int dir_fd;                /* runtime/ in the data directory */
    _Atomic int64_t *deadline; /* shared with every supervisor */
    unsigned spare_count;
    struct spares *spares;
    bool saves_vms;
    struct saved_vms *saved_vms; /* NULL unless it saves_vms and is active */
};
