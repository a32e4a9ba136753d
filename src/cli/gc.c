/* `firsthand gc` and `firsthand fsck`. */
#include <inttypes.h>
#include <stdio.h>

#include "client/operator.h"
#include "command/progress.h"

static int call_and_wait(const struct call *call, const char *label, const char *path,
                         const json_t *body, json_t **reply, struct err *e)
{
    AUTO_PROGRESS struct progress *progress = progress_start(label, PROGRESS_TIME, 0);
    return operator_call(call, "POST", path, body, reply, e);
}

static int run_collection(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {"freed", "freedBytes", CELL_SIZE},
        {"snapshots now take", "storedBytes", CELL_SIZE},
        {"packs removed", "packsRemoved", CELL_PLAIN},
        {"packs rewritten", "packsRewritten", CELL_PLAIN},
        {"images removed", "imagesRemoved", CELL_PLAIN},
        {0},
    };
    AUTO_JSON json_t *result = NULL;
    if (call_and_wait(call, "Collecting", "/operator/gc", NULL, &result, e) < 0)
        return err_code(e);
    if (json_int(result, "unlistedRecords") > 0)
        fputs("Signed snapshots with no row were kept; `firsthand fsck` names them.\n", stderr);
    return print_result(call, columns, result, e);
}

static int print_section(const char *title, const json_t *rows, struct err *e)
{
    static const struct column columns[] = {{"whose", "ownerName", CELL_PLAIN},
                                            {"what", "object", CELL_PLAIN},
                                            {"problem", "problem", CELL_PLAIN},
                                            {0}};
    if (json_array_size(rows) == 0)
        return 0;
    printf("%s:\n", title);
    int result = print_table(columns, rows, e);
    putchar('\n');
    return result;
}

static int print_report(const json_t *report, struct err *e)
{
    const json_t *checked = json_object_get(report, "checked");
    const json_t *recovered = json_object_get(report, "recovered");
    if (print_section("Damaged", json_object_get(report, "findings"), e) < 0 ||
        print_section("Notes", json_object_get(report, "notes"), e) < 0)
        return err_code(e);
    for (size_t i = 0; i < json_array_size(recovered); i++) {
        fputs("Recovered ", stdout);
        if (print_line(json_string_value(json_array_get(recovered, i)), e) < 0)
            return err_code(e);
    }
    printf("Checked %" PRId64 " projects, %" PRId64 " images, %" PRId64 " snapshots, %" PRId64
           " packs and %" PRId64 " blocks: ",
           json_int(checked, "projects"), json_int(checked, "images"),
           json_int(checked, "snapshots"), json_int(checked, "packs"), json_int(checked, "blocks"));
    if (json_flag(report, "clean"))
        puts("clean.");
    else
        printf("%" PRId64 " damaged.\n", json_int(report, "findingCount"));
    return 0;
}

static int run_check(const struct call *call, struct err *e)
{
    AUTO_JSON json_t *body = json_pack("{sb sb}", "rebuild", call_has(call, "rebuild"),
                                       "dropMissing", call_has(call, "drop-missing"));
    AUTO_JSON json_t *report = NULL;
    if (call_and_wait(call, "Checking", "/operator/fsck", body, &report, e) < 0 ||
        (call_has(call, "json") ? print_json(report, e) : print_report(report, e)) < 0)
        return err_code(e);
    return json_flag(report, "clean") ? EXIT_SUCCESS : EXIT_FINDING;
}

static const struct flag check_flags[] = {
    {"rebuild", .help = "restore snapshots' rows from the signed records in the store"},
    {"drop-missing", .help = "delete the snapshots whose records are not in the store"},
    {0},
};

static const struct command storage_commands[] = {
    {"gc", .summary = "Free the storage that nothing needs any more",
     .details = "It is safe while sandboxes run. After any error while finding out what is\n"
                "needed, it removes nothing.",
     .flags = {operator_json_flags}, .run = run_collection},
    {"fsck", .summary = "Check every record and stored block",
     .details = "Names what is damaged and whose it is, and then exits with 1. --rebuild never\n"
                "brings back a deleted snapshot, and never makes one a sandbox's current one.",
     .flags = {check_flags, operator_json_flags}, .run = run_check},
    {0},
};
REGISTER_COMMANDS(storage_commands);
