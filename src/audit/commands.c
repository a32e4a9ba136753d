#include "audit/commands.h"

#include <string.h>

#include "base/io.h"
#include "base/process.h"
#include "base/spelling.h"

int audit_pick_format(const struct call *call, const char *const *formats, struct err *e)
{
    const char *asked = call_value(call, "format");
    if (call_has(call, "json") && asked && strcasecmp(asked, "json") != 0)
        return err_wrong_call(e, "--json and --format %s contradict each other", asked);
    if (!asked)
        asked = call_has(call, "json") ? "json" : formats[0];
    struct nearest nearest = {0};
    for (int i = 0; formats[i]; i++) {
        if (strcasecmp(asked, formats[i]) == 0)
            return i;
        nearest_offer(&nearest, asked, formats[i]);
    }
    return err_wrong_call(e, "there is no format \"%s\"; did you mean %s?", asked, nearest.word);
}

int audit_print(const struct buf *text, int status, struct err *e)
{
    if (buf_check(text, e) < 0)
        return err_code(e);
    int written = io_write(STDOUT_FILENO, buf_text(text), text->length);
    return written < 0 && written != -EPIPE ? err_sys(e, "writing the output") : status;
}

static int hand_over(const struct call *call, struct err *e)
{
    AUTO_FD int program = process_open_sibling(AUDIT_PROGRAM, e);
    if (program < 0)
        return program;
    size_t count = 0;
    while (call->words[count])
        count++;
    AUTO_FREE const char **argv = calloc(count + 4, sizeof *argv);
    if (!argv)
        return err_no_memory(e);
    /* The words stay as they were typed, for those who look for the process by them. */
    argv[0] = program_invocation_name;
    argv[1] = "audit";
    argv[2] = strchr(call->command->name, ' ') + 1;
    memcpy(argv + 3, call->words, count * sizeof *argv);
    fexecve(program, (char *const *)argv, environ);
    return err_sys(e, "starting " AUDIT_PROGRAM);
}

static const struct flag check_flags[] = {
    {"format", "FORMAT", .help = "table (the default), json, sarif or html"},
    FLAG_JSON,
    {"fail-on", "SEVERITY", .help = "fail from note, low (the default), medium or high up"},
    {"tenancy", "multi|single", .help = "overrides the ledger's (default: multi)"},
    {0},
};

static const struct flag questions_flags[] = {
    {"format", "FORMAT", .help = "yaml (the default), csv or json"},
    FLAG_JSON,
    {0},
};

static const struct flag mark_flags[] = {
    {"marks", "FILE", .help = "add each field's name and mark to this file"},
    {"only", "NAMES", .help = "mark only these fields (commas; * matches)", .repeatable = true},
    {"skip", "NAMES", .help = "leave these fields as they are", .repeatable = true},
    {"listen", "HOST:PORT", .help = "be an HTTP relay, and print its URL"},
    {"upstream", "URL", .help = "where the relay sends the marked requests"},
    {"headers", .help = "the relay marks headers too, but never credentials"},
    {"paths", .help = "the relay marks the ids in a path too"},
    {0},
};

static const struct flag scan_flags[] = {
    {"marks", "FILE", .help = "the file that `audit mark` wrote"},
    {"trace", "FILE", .help = "an `strace -f -y -s 4096` log of the orchestrator",
     .repeatable = true},
    {"strict", .help = "fail on any gap, and on an unconfirmed field"},
    {0},
};

static const struct flag probe_flags[] = {
    {"marks", "FILE", .help = "the file that COMMAND gives to `audit mark`"},
    {"timeout", "DURATION", .help = "for one run of COMMAND (default: 10m)"},
    {"ignore", "PLACES", .help = "only search these for copies (commas; * matches)",
     .repeatable = true},
    {0},
};

static const struct flag experiment_flags[] = {
    {"state", "PLACE", .help = "a directory, a file, or a postgres:// or redis:// URL",
     .repeatable = true},
    {"ledger", "FILE", .help = "compare with this ledger instead of printing one"},
    {"allow-gap", "NAMES", .help = "accept these gaps (commas; * matches)", .repeatable = true},
    {"max-unpacked", "SIZE", .help = "the most that one file may unpack to (default: 4G)"},
    {"format", "FORMAT", .help = "yaml (the default) or json"},
    FLAG_JSON,
    {0},
};

static const struct command audit_commands[] = {
    {.name = "audit check",
     .operands = "LEDGER",
     .summary = "Judge a ledger of the values that leave a harness's guests",
     .details = "LEDGER is YAML, JSON or CSV; - reads standard input. Exits with 1 on a defect\n"
                "that is not accepted.",
     .flags = {check_flags},
     .min_operands = 1,
     .max_operands = 1,
     .run = hand_over},
    {.name = "audit init",
     .operands = "[FILE]",
     .summary = "Write a commented starter ledger",
     .details = "Without FILE it goes to standard output. An existing file is never replaced.",
     .max_operands = 1,
     .run = hand_over},
    {.name = "audit questions",
     .summary = "Print what to ask a sandbox vendor",
     .details = "The form is a ledger: once it is filled in, `firsthand audit check` judges it.",
     .flags = {questions_flags},
     .run = hand_over},
    {.name = "audit mark",
     .summary = "Replace the values in a test guest's reports with unique marks",
     .details = "A filter for the reporting path of a guest in your own test deployment. It reads\n"
                "JSON, XML, YAML, key=value lines and CI messages, and changes each value to a\n"
                "harmless one of the same shape, which `firsthand audit scan` can find again.\n"
                "Under `firsthand audit probe` it alters only what the probe asks for.",
     .flags = {mark_flags},
     .run = hand_over},
    {.name = "audit scan",
     .operands = "[PLACE...]",
     .summary = "Find which marks a harness stored or used",
     .details = "Prints a ledger of the fields whose marks it finds. It only reads. With --ledger\n"
                "it exits with 1 on a stored field that is not listed, or is listed as derived.",
     .flags = {scan_flags, experiment_flags},
     .max_operands = ANY_NUMBER,
     .run = hand_over},
    {.name = "audit probe",
     .operands = "[PLACE...] -- COMMAND...",
     .summary = "Find which reported fields change a harness's state",
     .details =
         "COMMAND resets your test deployment and runs one task, with `audit mark` in the\n"
         "guest's reporting path. It is run about twice for each field, with only that\n"
         "field altered. Prints a ledger of the fields that have an effect. With --ledger it\n"
         "exits with 1 if such a field is not listed or is listed as derived, and on a gap.",
     .flags = {probe_flags, experiment_flags},
     .max_operands = ANY_NUMBER,
     .may_run_program = true,
     .run = hand_over},
    {0},
};
REGISTER_COMMANDS(audit_commands);
