/* `audit probe`. */
#include "audit/probe/probe.h"
#include "audit/run.h"
#include "base/clock.h"
#include "command/interrupt.h"
#include "command/output.h"

#define DEFAULT_TIMEOUT_MS (10 * MINUTE_MS)

static int check_call(const struct call *call, struct runner *runner, struct err *e)
{
    if (!call_has(call, "marks"))
        return err_wrong_call(e, "--marks FILE is required");
    if (!call->program[0])
        return err_wrong_call(e, "give the command that runs one task, after --");
    if (!state_place_at(call, 0))
        return err_wrong_call(e, "say where to look, with --state PLACE");
    const char *timeout = call_value(call, "timeout");
    if (timeout && (duration_parse(timeout, &runner->timeout_ms, e) < 0 || !runner->timeout_ms))
        return err_wrong_call(e, "--timeout is a duration such as 30s or 5m");
    return 0;
}

int audit_probe(const struct call *call, struct err *e)
{
    AUTO(runner_close)
    struct runner runner = {
        call_value(call, "marks"), call->program, DEFAULT_TIMEOUT_MS, -1, -1, 0};
    AUTO(evidence_free) struct evidence evidence = {0};
    AUTO(patterns_free) struct patterns ignored = {0};
    AUTO(probe_free)
    struct probe probe = {&runner, call, .evidence = &evidence, .ignored = &ignored};
    if (check_call(call, &runner, e) < 0 || state_max_unpacked(call, &probe.max_unpacked, e) < 0 ||
        patterns_read(call, "ignore", &ignored, e) < 0 || evidence_begin(call, &evidence, e) < 0)
        return err_code(e);
    evidence.is_strict = evidence.has_ledger;
    interrupt_catch();
    if (runner_open(&runner, e) < 0)
        return err_code(e);
    print_notice("runs 1 and 2: altering nothing, to see what crosses and what varies by itself");
    if (probe_begin(&probe, e) < 0 || probe_complete(&probe, e) < 0)
        return interrupt_status() ? interrupt_status() : err_code(e);
    return evidence_finish(&evidence, probe_report(&probe), e);
}
