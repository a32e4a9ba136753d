/* census.h: totals from the records, for the operator's metrics. */
#pragma once

#include "service/service.h"

enum census_figure {
    CENSUS_SANDBOXES, /* these three count what runs on this host, by project */
    CENSUS_VCPUS,
    CENSUS_MEMORY_BYTES,
    CENSUS_UNSAVED_DISKS, /* on this host, as one total */
    CENSUS_STORED_BYTES,  /* these are of the whole installation, by project */
    CENSUS_CPU_SECONDS,
    CENSUS_VCPU_SECONDS,
    CENSUS_MEMORY_BYTE_SECONDS,
    CENSUS_INGRESS_BYTES,
    CENSUS_EGRESS_BYTES,
};

/* `project` is a name, or NULL for a total. */
typedef void census_visitor(void *context, const char *project, double value);
int census_take(struct service *service, enum census_figure figure, census_visitor *visit,
                void *context, struct err *e);
