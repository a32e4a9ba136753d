/* Reads the flags that say what the state is. */
#include "audit/state/state.h"

#define DEFAULT_MAX_UNPACKED (4 * GIB)

const char *state_place_at(const struct call *call, size_t index)
{
    size_t flagged = 0;
    while (call_value_at(call, "state", flagged))
        flagged++;
    if (index < flagged)
        return call_value_at(call, "state", index);
    return index - flagged < call->operand_count ? call->operands[index - flagged] : NULL;
}

int state_max_unpacked(const struct call *call, uint64_t *out, struct err *e)
{
    const char *given = call_value(call, "max-unpacked");
    *out = DEFAULT_MAX_UNPACKED;
    if (given && size_parse(given, out, e) < 0)
        return err_wrong_call(e, "--max-unpacked is a size such as 512M or 8G");
    return 0;
}
