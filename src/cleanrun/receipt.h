/*
 * receipt.h: what the host signs about a clean run. docs/clean-runs.md gives the format.
 *
 * Trust: checksums come from signed records, limits from the session that the host started, and
 *        the rest from the request. The guest's exit code stands apart under "guestReported",
 *        and digests of the bytes that it chose under "hostReceived". A receipt goes to the
 *        tenant, and is stored nowhere.
 */
#pragma once

#include "cleanrun/plan.h"
#include "sandbox/sandboxes.h"
#include "snapshot/record.h"

struct run_facts {
    struct snapshot_record base; /* a snapshot's or an image's */
    struct snapshot_record copied[PLAN_MAX_COPIES];
    char input_digest[sizeof "sha256:" + 64];
    int64_t requested_at;
};

/* Fills in `input_digest`. */
int receipt_note_input(struct run_facts *facts, const struct buf *input, struct err *e);

/* A run whose command has ended. */
struct receipt_subject {
    const struct run_plan *plan;
    const struct run_facts *facts;
    const struct sandbox_view *sandbox;
    const struct command_facts *command;
    const struct command_status *status;
    json_t *received; /* NULL unless digests were asked for */
};

/* `out` is a DSSE envelope. */
int receipt_sign(struct service *service, const struct receipt_subject *run, json_t **out,
                 struct err *e);
