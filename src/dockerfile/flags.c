#include "dockerfile/flags.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "dockerfile/words.h"

#define FOR(keyword) (1u << KEYWORD_##keyword)

static const struct flag_rule {
    const char *name;
    unsigned keywords;
    bool needs_value;
    const char *only; /* the values that we can honour, each between spaces; NULL for any */
} rules[] = {
    {"platform", FOR(FROM), true, NULL},
    {"mount", FOR(RUN), true, NULL},
    {"network", FOR(RUN), true, " default none "},
    {"security", FOR(RUN), true, " sandbox "},
    {"from", FOR(COPY), true, NULL},
    {"chown", FOR(COPY) | FOR(ADD), true, NULL},
    {"chmod", FOR(COPY) | FOR(ADD), true, NULL},
    {"link", FOR(COPY) | FOR(ADD), false, NULL},
    {"checksum", FOR(ADD), true, NULL},
    {"interval", FOR(HEALTHCHECK), true, NULL},
    {"timeout", FOR(HEALTHCHECK), true, NULL},
    {"start-period", FOR(HEALTHCHECK), true, NULL},
    {"start-interval", FOR(HEALTHCHECK), true, NULL},
    {"retries", FOR(HEALTHCHECK), true, NULL},
};

static bool takes_flags(enum keyword keyword)
{
    return (FOR(FROM) | FOR(RUN) | FOR(COPY) | FOR(ADD) | FOR(HEALTHCHECK)) & 1u << keyword;
}

static int check_value(const struct flag_rule *rule, const char *value, struct err *e)
{
    char spaced[64];
    if (rule->needs_value && !*value)
        return err_bad_request(e, "--%s needs a value, as in --%s=VALUE", rule->name, rule->name);
    if (rule->only && !(TEXT_FORMAT(spaced, " %s ", value) && strstr(rule->only, spaced)))
        return err_bad_request(e, "--%s=%.60s is not supported", rule->name, value);
    if (text_equal(rule->name, "mount") && strstr(value, "type=ssh"))
        return err_bad_request(e, "--mount=type=ssh is not supported; pass the key as a secret");
    return 0;
}

static int add_flag(struct instruction *instruction, const char *word, struct err *e)
{
    size_t length = strcspn(word, "=");
    const char *value = word + length + (word[length] == '=');
    if (json_array_size(instruction->flags) == INSTRUCTION_MAX_PARTS)
        return err_bad_request(e, "it has more than %d flags", INSTRUCTION_MAX_PARTS);
    for (const struct flag_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (!(rule->keywords & 1u << instruction->keyword) || strlen(rule->name) != length ||
            strncmp(rule->name, word, length) != 0)
            continue;
        if (check_value(rule, value, e) < 0)
            return err_code(e);
        return json_array_append_new(instruction->flags, json_pack("[ss]", rule->name, value)) < 0
                   ? err_no_memory(e)
                   : 0;
    }
    return err_bad_request(e, "--%.*s is not supported", length < 60 ? (int)length : 60, word);
}

int flags_read(struct instruction *instruction, char escape, struct err *e)
{
    if (!takes_flags(instruction->keyword) || !text_after(instruction->rest, "--"))
        return 0;
    AUTO_JSON json_t *words = words_split(instruction->rest, escape);
    if (!words)
        return err_no_memory(e);
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *word = json_string_value(json_array_get(words, i));
        if (!text_after(word, "--"))
            break;
        if (add_flag(instruction, word + 2, e) < 0)
            return err_code(e);
        instruction->rest += strlen(word);
        instruction->rest += strspn(instruction->rest, " \t");
    }
    return 0;
}
