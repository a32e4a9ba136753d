/* Parses a command's words against its declared flags. */
#include <string.h>

#include "base/scope.h"
#include "base/spelling.h"
#include "base/text.h"
#include "command/command.h"

static const struct flag help_flag = {"help", .help = "show this help", .letter = 'h'};

const struct flag *command_flag(const struct command *command, size_t index)
{
    for (size_t list = 0; list < COUNT_OF(command->flags); list++) {
        for (const struct flag *flag = command->flags[list]; flag && flag->name; flag++) {
            if (index-- == 0)
                return flag;
        }
    }
    return index == 0 ? &help_flag : NULL;
}

static const struct flag *find_flag(const struct command *command, const char *word, struct err *e)
{
    char name[64];
    bool is_long = word[1] == '-';
    TEXT_FORMAT(name, "%.*s", (int)strcspn(word, "="), word);
    struct nearest nearest = {0};
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        if (is_long ? text_equal(name + 2, flag->name) : word[1] == flag->letter && !word[2])
            return flag;
        if (!flag->hidden)
            nearest_offer(&nearest, name + 1 + is_long, flag->name);
    }
    if (nearest.distance <= 2 && strlen(name) > 3)
        (void)err_wrong_call(e, "unknown flag %s; did you mean --%s?", name, nearest.word);
    else
        (void)err_wrong_call(e, "unknown flag %s%s", name,
                             command->runs_program ? "; put -- before the command to run" : "");
    return NULL;
}

/* Returns how many words it used. */
static int take_flag(struct call *call, char **words, struct err *e)
{
    const struct flag *flag = find_flag(call->command, words[0], e);
    if (!flag)
        return err_code(e);
    const char *attached = strchr(words[0], '=');
    if (attached && !flag->value)
        return err_wrong_call(e, "--%s takes no value", flag->name);
    const char *value = attached ? attached + 1 : flag->value ? words[1] : "";
    if (!value)
        return err_wrong_call(e, "--%s needs a value (%s)", flag->name, flag->value);
    call->given[call->given_count++] = (struct given_flag){flag, value};
    return flag->value && !attached ? 2 : 1;
}

static int check_operands(const struct call *call, struct err *e)
{
    const struct command *command = call->command;
    if (call->operand_count > command->max_operands)
        return err_wrong_call(e, "unexpected argument \"%s\"%s",
                              call->operands[command->max_operands],
                              command->runs_program ? "; put -- before the command to run" : "");
    if (call->operand_count < command->min_operands)
        return err_wrong_call(e, "an argument is missing: firsthand %s %s", command->name,
                              command->operands);
    return 0;
}

int call_parse(const struct command *command, char **words, struct call *out, struct err *e)
{
    size_t count = 0;
    while (words[count])
        count++;
    *out = (struct call){.command = command,
                         .words = words,
                         .program = words + count,
                         .operands = calloc(count + 1, sizeof(const char *)),
                         .given = calloc(count + 1, sizeof(struct given_flag))};
    if (!out->operands || !out->given)
        return err_no_memory(e);

    bool flags_ended = false;
    while (*words) {
        int used = 1;
        if (flags_ended || (*words)[0] != '-' || (*words)[1] == '\0') {
            out->operands[out->operand_count++] = *words;
        } else if (!text_equal(*words, "--")) {
            used = take_flag(out, words, e);
        } else if (command->runs_program || command->may_run_program) {
            out->program = words + 1;
            break;
        } else {
            flags_ended = true;
        }
        if (used < 0)
            return used;
        words += used;
    }
    return call_has(out, "help") ? 0 : check_operands(out, e);
}

void call_free(struct call *call)
{
    free(call->operands);
    free(call->given);
}

const char *call_value_at(const struct call *call, const char *name, size_t index)
{
    for (size_t i = 0; i < call->given_count; i++) {
        if (text_equal(call->given[i].flag->name, name) && index-- == 0)
            return call->given[i].value;
    }
    return NULL;
}

const char *call_value(const struct call *call, const char *name)
{
    for (size_t i = call->given_count; i-- > 0;) {
        if (text_equal(call->given[i].flag->name, name))
            return call->given[i].value;
    }
    const struct flag *flag;
    for (size_t i = 0; (flag = command_flag(call->command, i)); i++) {
        const char *value = text_equal(flag->name, name) && flag->env ? getenv(flag->env) : NULL;
        if (value && *value)
            return value;
    }
    return NULL;
}

bool call_has(const struct call *call, const char *name)
{
    return call_value(call, name) != NULL;
}

static int find_choice(const struct given_flag *given, size_t *out, struct err *e)
{
    const char *choice = given->flag->value;
    size_t index = 0;
    do {
        size_t length = strcspn(choice, "|");
        if (strlen(given->value) == length && memcmp(given->value, choice, length) == 0) {
            *out = index;
            return 0;
        }
        choice += length;
        index++;
    } while (*choice++);
    return err_wrong_call(e, "--%s takes %s, not \"%s\"", given->flag->name, given->flag->value,
                          given->value);
}

int call_choice(const struct call *call, const char *name, size_t *out, struct err *e)
{
    for (size_t i = call->given_count; i-- > 0;) {
        if (text_equal(call->given[i].flag->name, name))
            return find_choice(&call->given[i], out, e);
    }
    return 0;
}
