#include "api/errors.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

static unsigned status_of_refusal(int code)
{
    static const struct {
        int code;
        unsigned status;
    } statuses[] = {
        {-EPERM, 401}, {-EACCES, 403}, {-ENOENT, 404}, {-ENOSYS, 405},    {-EEXIST, 409},
        {-EFBIG, 413}, {-EDQUOT, 429}, {-EAGAIN, 503}, {-ETIMEDOUT, 504},
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        if (statuses[i].code == code)
            return statuses[i].status;
    }
    return 400;
}

void describe_error(const struct err *failure, struct api_error *out)
{
#define REFUSAL_NAME(name) #name,
    static const char *const names[] = {"INTERNAL_ERROR", REFUSALS(REFUSAL_NAME)};
    enum refusal reason =
        !failure->reason && failure->code == -EAGAIN ? REFUSED_UNAVAILABLE : failure->reason;
    out->status = reason ? status_of_refusal(failure->code) : 500;
    TEXT_COPY(out->message, failure->text);
    TEXT_COPY(out->code, names[reason]);
    for (char *letter = out->code; *letter; letter++)
        *letter = (char)tolower(*letter);
}

void reply_json_error(struct request *request, const struct api_error *error)
{
    struct err ignored;
    json_t *body = json_pack("{s{ss so}}", "error", "code", error->code, "message",
                             json_string_lossy(error->message, strlen(error->message)));
    reply_json_status(request, error->status, body, &ignored);
    if (error->status == 429 || error->status == 503)
        reply_add_header(request, "Retry-After", "1");
    if (error->status == 401)
        reply_add_header(request, "WWW-Authenticate", "Bearer");
}
