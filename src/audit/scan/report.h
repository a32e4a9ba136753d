/* report.h: what a scan found, as a ledger or compared with one. */
#pragma once

#include "audit/ledger/ledger.h"
#include "audit/scan/scan.h"

/*
 * {"fields": [...], "untraced": [...], "unread": [...], "summary": {...}}, which is itself a
 * ledger. With `listed`, it also has "problems": where that ledger and the scan disagree.
 */
json_t *scan_report(const struct scan *scan, const struct state_reader *reader,
                    const struct ledger *listed);

/* Each appends a report from scan_report to `out`. */
void scan_report_yaml(struct buf *out, const json_t *report);
void scan_report_comparison(struct buf *out, const json_t *report);
