/*
 * result.h: a tool's result, as structured content and as the text that a model reads.
 *
 * Trust: all that came from a guest is under the key "guest". In the text, each such value lies
 *        between tags with a random mark. That is drawn after the guest has spoken and is used for
 *        one result, so a guest can neither close its tag nor open one of ours.
 */
#pragma once

#include "base/json.h"

/* Each member of `facts`' "guest" is a number or a guest_text_json. */
json_t *tool_result(json_t *facts);
/* For a failure in our own words. */
json_t *tool_refusal(const char *message);
/* For the daemon's words, which may quote a guest. `code` may be NULL. */
json_t *tool_failure(const char *code, const char *message);
