#include "cli/fork_batch.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"
#include "client/capacity.h"
#include "client/remote_command.h"
#include "client/tenant.h"
#include "command/interrupt.h"
#include "command/output.h"

enum { MAX_COUNT = 100000, MAX_PARALLEL = 512, DEFAULT_PARALLEL = 32 };

struct fork_batch {
    const struct call *call;
    const struct client *client; /* each worker clones it */
    json_t *settings, *command;  /* `command` is NULL if none was given */
    uint64_t count, parallel;
    json_t *first; /* the envelope of copy 1, which is made before the workers start */
    struct progress *progress;

    pthread_mutex_t lock; /* guards what follows, and the output */
    uint64_t taken, finished, failed;
    bool given_up;
    json_t *records;
};

static void batch_free(struct fork_batch *batch)
{
    progress_end(batch->progress);
    json_decref(batch->command);
    json_decref(batch->first);
    json_decref(batch->records);
}

bool fork_batch_is_asked_for(const struct call *call)
{
    return call_has(call, "count") || call_has(call, "parallel") || call->program[0];
}

static int read_amount(const struct call *call, const char *flag, int most, uint64_t *amount,
                       struct err *e)
{
    const char *text = call_value(call, flag);
    if (text && (!text_to_u64(text, amount) || *amount < 1 || *amount > (uint64_t)most))
        return err_wrong_call(e, "--%s takes a number from 1 to %d, not \"%s\"", flag, most, text);
    return 0;
}

static int make_copy(struct fork_batch *batch, struct client *client, uint64_t number,
                     json_t **envelope, struct err *e)
{
    const struct call *call = batch->call;
    AUTO_JSON json_t *body = json_deep_copy(batch->settings);
    if (!body || (call->operands[1] && call_has(call, "count") &&
                  json_object_set_new(
                      body, "name", json_sprintf("%s-%ju", call->operands[1], (uintmax_t)number))))
        return err_no_memory(e);
    const char *path = API_PATH("/v2/sandboxes/%s/fork", call->operands[0]);
    struct capacity_wait wait = {.call = call, .progress = batch->progress};
    int result;
    do
        result = client_call(client, "POST", path, body, envelope, e);
    while (capacity_await(&wait, client, result));
    return result;
}

/* The other copies start from the first copy's snapshot, whatever the source does meanwhile. */
static int fix_fork_point(struct fork_batch *batch, struct err *e)
{
    json_t *snapshot =
        json_object_get(json_object_get(batch->first, "session"), "sourceSnapshotId");
    json_object_del(batch->settings, "live");
    return snapshot && json_object_set(batch->settings, "snapshotId", snapshot) < 0
               ? err_no_memory(e)
               : 0;
}

/* Adds "command" to the record. The copy is stopped or removed even after a failure. */
static int run_in_copy(struct fork_batch *batch, struct client *client, uint64_t number,
                       const json_t *envelope, json_t *record, struct err *e)
{
    AUTO_JSON json_t *request = json_deep_copy(batch->command);
    json_t *env = json_pack("{so}", "FIRSTHAND_INDEX", json_sprintf("%ju", (uintmax_t)number));
    json_t *outcome = NULL;
    struct err later;
    int result =
        json_object_set_new(request, "env", env) < 0
            ? err_no_memory(e)
            : remote_command_collect(client, envelope_session_id(envelope), request, &outcome, e);
    if (result == 0 && json_object_set_new(record, "command", outcome) < 0)
        result = err_no_memory(e);
    bool keep = batch->call->operands[1] != NULL;
    return tenant_stop_or_remove(client, envelope, keep, result < 0 ? &later : e) < 0 ? err_code(e)
                                                                                      : result;
}

/* Each line is escaped and starts with its copy's name, so that no copy can pose as another. */
static void print_output(FILE *to, const char *name, const json_t *output)
{
    enum { PIECE = 4096 };
    char shown[4 * PIECE + 8];
    const char *at = json_string_value(output), *end = at + json_string_length(output);
    while (at < end) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *line_end = newline ? newline : end;
        fprintf(to, "%s: ", name);
        while (at < line_end) {
            size_t length = 0;
            while (at + length < line_end && length < PIECE - 4 && !strchr("\"\\\t", at[length]))
                length += MAX(
                    1, utf8_length((const uint8_t *)at + length, (size_t)(line_end - at) - length));
            if (length == 0 && *at)
                fputc(*at, to); /* quotes, backslashes and tabs are harmless */
            else
                fputs(text_escape(shown, sizeof shown, at, MAX(length, 1)), to);
            at += MAX(length, 1);
        }
        fputc('\n', to);
        at += newline != NULL;
    }
    fflush(to);
}

static void print_outcome(const json_t *record)
{
    const char *name = json_text(record, "name");
    const json_t *command = json_object_get(record, "command");
    print_output(stdout, name, json_object_get(command, "stdout"));
    print_output(stderr, name, json_object_get(command, "stderr"));
    if (json_text(command, "terminatedBy"))
        print_notice("%s: ended by %s", name, json_text(command, "terminatedBy"));
    else if (json_int(command, "exitCode") != 0)
        print_notice("%s: exit code %jd (guest-reported)", name,
                     (intmax_t)json_int(command, "exitCode"));
}

/* `record` is NULL if no copy was made; `failure` is NULL unless we ourselves failed. */
static void report(struct fork_batch *batch, uint64_t number, json_t *record,
                   const struct err *failure)
{
    const json_t *command = json_object_get(record, "command");
    struct err unprintable;
    bool printed = true;
    LOCKED(&batch->lock);
    progress_add(batch->progress, 1);
    progress_hide(batch->progress);
    /* A failure to make one copy would recur for the rest, so it is reported only once. */
    if (failure && (record || !batch->given_up))
        print_notice("copy %ju: %s", (uintmax_t)number, failure->text);
    if (record && batch->records)
        printed = json_array_append(batch->records, record) == 0;
    else if (command)
        print_outcome(record);
    else if (record && !batch->command)
        printed = print_line(json_text(record, "name"), &unprintable) == 0 && fflush(stdout) == 0;
    progress_show(batch->progress);
    batch->given_up |= !record || !printed;
    batch->finished++;
    batch->failed += failure || !printed || json_int(command, "exitCode") != 0;
}

static int run_copy(struct fork_batch *batch, struct client *client, uint64_t number,
                    json_t **record, struct err *e)
{
    AUTO_JSON json_t *envelope = number == 1 ? json_incref(batch->first) : NULL;
    if (!envelope && make_copy(batch, client, number, &envelope, e) < 0)
        return err_code(e);
    *record = envelope_flatten(envelope);
    if (json_object_set_new(*record, "index", json_integer((json_int_t)number)) < 0)
        return err_no_memory(e);
    return batch->command ? run_in_copy(batch, client, number, envelope, *record, e) : 0;
}

/* Returns the next copy's number, or 0 to stop. Copy 1 exists already, so it is never skipped. */
static uint64_t take_number(struct fork_batch *batch)
{
    LOCKED(&batch->lock);
    bool stops = batch->taken > 0 && (batch->given_up || interrupt_status());
    return stops || batch->taken == batch->count ? 0 : ++batch->taken;
}

static void work(struct fork_batch *batch, struct client *client)
{
    for (uint64_t number; (number = take_number(batch));) {
        AUTO_JSON json_t *record = NULL;
        struct err e;
        bool failed = run_copy(batch, client, number, &record, &e) < 0;
        report(batch, number, record, failed ? &e : NULL);
    }
}

/* A worker that cannot connect only leaves more work to the others. */
static void *run_worker(void *context)
{
    struct fork_batch *batch = context;
    AUTO_CLIENT struct client *client = NULL;
    struct err ignored;
    if (client_clone(batch->client, &client, &ignored) == 0)
        work(batch, client);
    return NULL;
}

static void run_workers(struct fork_batch *batch, struct client *client)
{
    pthread_t threads[MAX_PARALLEL];
    size_t started = 0;
    while (started + 1 < MIN(batch->parallel, batch->count) &&
           pthread_create(&threads[started], NULL, run_worker, batch) == 0)
        started++;
    work(batch, client);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

static int conclude(struct fork_batch *batch, struct err *e)
{
    progress_end(TAKE(batch->progress));
    if (batch->records && print_json(batch->records, e) < 0)
        return err_code(e);
    if (batch->finished == batch->count && batch->failed == 0)
        return 0;
    print_notice("%ju of %ju succeeded", (uintmax_t)(batch->finished - batch->failed),
                 (uintmax_t)batch->count);
    return interrupt_status() ? interrupt_status() : EXIT_FINDING;
}

int fork_batch_run(const struct call *call, struct client *client, json_t *settings, struct err *e)
{
    AUTO(batch_free)
    struct fork_batch batch = {.call = call,
                               .client = client,
                               .settings = settings,
                               .count = 1,
                               .parallel = DEFAULT_PARALLEL,
                               .lock = PTHREAD_MUTEX_INITIALIZER};
    if (read_amount(call, "count", MAX_COUNT, &batch.count, e) < 0 ||
        read_amount(call, "parallel", MAX_PARALLEL, &batch.parallel, e) < 0 ||
        (call->program[0] && remote_command_read(call, &batch.command, e) < 0))
        return err_code(e);
    if (call_has(call, "json") && !(batch.records = json_array()))
        return err_no_memory(e);

    interrupt_catch();
    batch.progress =
        progress_start(batch.command ? "Running" : "Forking", PROGRESS_ITEMS, batch.count);
    if (make_copy(&batch, client, 1, &batch.first, e) < 0 || fix_fork_point(&batch, e) < 0)
        return interrupt_status() ? interrupt_status() : err_code(e);
    if (call_has(call, "processes"))
        warn_of_boot(batch.first);
    run_workers(&batch, client);
    return conclude(&batch, e);
}
