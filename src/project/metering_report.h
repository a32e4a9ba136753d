/*
 * metering_report.h: the metering of a span of time, added up.
 *
 * Threads: a host makes one report at a time, since one can keep a database connection for seconds.
 */
#pragma once

#include "service/service.h"

struct report_query {
    const char *project; /* an id, or NULL for each project in turn, deleted ones too */
    const char *tag;     /* divides the rows by the values of this tag, unless it is NULL */
    int64_t from, to;    /* whole minutes */
    int64_t interval;    /* divides the span at each multiple of this, unless it is 0 */
};

struct report_row {
    const char *project_id, *project_name;
    const char *tag; /* NULL for what did not have the tag */
    int64_t from, to;
    int64_t cpu_ms, vcpu_ms, memory_mib_ms, ingress_bytes, egress_bytes, sessions;
    int64_t stored_bytes;     /* at its end */
    double stored_byte_hours; /* of the time that has passed */
};

/* It must not use the database. A failure ends the report. */
typedef int report_visitor(void *context, const struct report_row *row, struct err *e);

/* Visits the rows that are not empty, by project, then by tag, then by time. */
int metering_report(struct service *service, const struct report_query *query,
                    report_visitor *visit, void *context, struct err *e);
