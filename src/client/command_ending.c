#include "client/command_ending.h"

#include <string.h>

#include "base/base64.h"
#include "base/text.h"
#include "client/tenant.h"
#include "command/output.h"

enum { EXIT_NO_SUCH_PROGRAM = 127 };

struct command_place command_place_of(const struct call *call, const json_t *envelope)
{
    return (struct command_place){text_equal(call->command->name, "run") ? NULL
                                                                         : envelope_name(envelope),
                                  json_int(json_object_get(envelope, "session"), "memory")};
}

struct command_place command_place_of_receipt(const json_t *receipt)
{
    struct err ignored;
    AUTO_BUF struct buf payload = {0};
    AUTO_JSON json_t *statement = NULL;
    const char *encoded = json_text(receipt, "payload");
    if (encoded && base64_decode(&payload, BASE64_STANDARD, encoded, strlen(encoded)))
        (void)json_parse(buf_text(&payload), payload.length, &statement, &ignored);
    const json_t *limits = json_object_get(json_object_get(statement, "predicate"), "limits");
    return (struct command_place){.memory_mb = json_int(limits, "memory")};
}

bool command_is_running(const json_t *record)
{
    return !json_is_integer(json_object_get(record, "exitCode")) && !json_flag(record, "lost");
}

const char *command_state(const json_t *record)
{
    static const struct {
        const char *cause, *words;
    } endings[] = {{"memory", "killed for memory"},
                   {"timeout", "timed out"},
                   {"kill", "killed"},
                   {"stop", "stopped"}};
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (text_equal(json_text(record, "terminatedBy"), endings[i].cause))
            return endings[i].words;
    }
    return json_flag(record, "lost") ? "lost" : command_is_running(record) ? "running" : "exited";
}

/* The host counts the kills, but only the guest knows whose process each one was. */
static void explain_memory(const json_t *record, struct command_place place)
{
    intmax_t kills = json_int(record, "oomKills"), doubled = 2 * place.memory_mb;
    bool was_victim = text_equal(json_text(record, "terminatedBy"), "memory");
    print_notice("the sandbox ran out of its %jd MiB of memory: the host saw the kernel kill %jd "
                 "process%s%s",
                 (intmax_t)place.memory_mb, kills, kills == 1 ? "" : "es",
                 was_victim ? ", and the guest reports that the command was killed"
                            : " while the command ran");
    if (place.sandbox)
        print_notice("`firsthand update %s --memory %jdM` gives it more, from its next start",
                     place.sandbox, doubled);
    else
        print_notice("--memory %jdM gives it more", doubled);
}

void command_explain_ending(const json_t *record, struct command_place place)
{
    const char *cause = json_text(record, "terminatedBy");
    if (text_equal(cause, "timeout"))
        print_notice("the command ran out of time and was killed");
    if (text_equal(cause, "stop"))
        print_notice("the sandbox was stopped, or timed out, while the command ran");
    if (json_int(record, "oomKills") > 0)
        explain_memory(record, place);
}

int command_failure_status(const struct client *client, const struct err *e)
{
    if (!text_equal(json_text(client_error(client), "code"), "executable_not_found"))
        return err_code(e);
    print_notice("%s", e->text);
    return EXIT_NO_SUCH_PROGRAM;
}
