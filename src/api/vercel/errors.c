/* The refusals for which Vercel's clients expect a status, a code or a field name of their own. */
#include <string.h>

#include "api/errors.h"
#include "api/vercel/vercel.h"
#include "base/text.h"

static const struct {
    enum refusal reason;
    unsigned status;
    const char *code;
    const char *our_field, *their_field;
} renamed[] = {
    {REFUSED_SESSION_STOPPED, 410, .code = "sandbox_stopped"},
    {REFUSED_SESSION_FAILED, 410, .code = "sandbox_failed"},
    {REFUSED_SESSION_SNAPSHOTTING, 422, .code = "sandbox_snapshotting"},
    {REFUSED_SESSION_BUSY, 422, .code = "sandbox_stopping"},
    {REFUSED_SNAPSHOT_GONE, 410, .code = "snapshot_not_found"},
    {REFUSED_EVENTS_GONE, 410, .code = "events_gone"},
    {REFUSED_TIMEOUT_TOO_LONG, 400, .code = "sandbox_timeout_invalid"},
    {REFUSED_EXCLUSIVE, 409, .code = "sandbox_sealed"},
    {REFUSED_RESUME_DISABLED, 409, "sandbox_not_running", "`auto_resume`", "`autoResume`"},
    {REFUSED_TOO_MUCH_MEMORY, 400, "bad_request", "`memory_mb`", "`resources.memory`"},
    {REFUSED_NO_NETWORK, 400, "unsupported", "`network_policy`", "`networkPolicy`"},
    {REFUSED_ADDRESS_AS_DOMAIN, 400, "bad_request", "`allowed`", "`subnets.allow`"},
};

void vercel_describe_error(const struct err *failure, struct api_error *out)
{
    describe_error(failure, out);
    for (size_t i = 0; i < COUNT_OF(renamed); i++) {
        if (renamed[i].reason != failure->reason)
            continue;
        out->status = renamed[i].status;
        TEXT_COPY(out->code, renamed[i].code);
        const char *text = failure->text, *ours = renamed[i].our_field;
        const char *at = ours ? strstr(text, ours) : NULL;
        if (at)
            TEXT_FORMAT(out->message, "%.*s%s%s", (int)(at - text), text, renamed[i].their_field,
                        at + strlen(ours));
    }
}
