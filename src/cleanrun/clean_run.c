#include "cleanrun/clean_run.h"

#include "base/text.h"
#include "catalog/snapshots.h"
#include "cleanrun/carry.h"
#include "cleanrun/outputs.h"
#include "cleanrun/receipt.h"
#include "sandbox/access.h"
#include "sandbox/exclusive.h"
#include "sandbox/snapshot_reader.h"

struct clean_run {
    struct service *service;
    char project[ID_SIZE];
    struct run_plan plan;
    struct run_facts facts;
    struct exclusive_sandbox sandbox;
    struct command_view *command;
    uint64_t events_seen;
    bool has_ended; /* the command has, and all of its output is sent */
    struct output_reading outputs;
};

/* This runs before anything starts, so that a wrong id costs no sandbox. */
static int check_snapshots(struct clean_run *run, struct err *e)
{
    for (size_t i = 0; i < run->plan.copy_count; i++) {
        AUTO(snapshot_row_clear) struct snapshot_row row = {0};
        if (snapshot_find_usable(run->service, run->project, run->plan.copies[i].snapshot, &row,
                                 e) < 0)
            return err_code(e);
    }
    return 0;
}

static int note_base(struct clean_run *run, struct err *e)
{
    AUTO(source_close) struct source base = {0};
    const struct session_row *session = &run->sandbox.view.session;
    if (source_open(run->service, run->project, session->source_snapshot, session->image_id,
                    SOURCE_OF_DISK, &base, e) < 0)
        return err_code(e);
    run->facts.base = base.record;
    return 0;
}

/*
 * Makes all the copies that come from the same snapshot as copy `first`. Each snapshot gets a
 * reader of its own, so that one cannot change what is read from another.
 */
static int copy_from_snapshot(struct clean_run *run, size_t first, struct copy_budget *left,
                              struct err *e)
{
    AUTO(source_close) struct source source = {0};
    AUTO(snapshot_reader_close_drop) struct snapshot_reader *reader = NULL;
    const char *id = run->plan.copies[first].snapshot;
    if (source_open(run->service, run->project, id, "", SOURCE_PUBLISHED, &source, e) < 0 ||
        snapshot_reader_open(run->service, &source, NULL, &reader, e) < 0)
        return err_code(e);
    for (size_t i = first; i < run->plan.copy_count; i++) {
        const struct copy *copy = &run->plan.copies[i];
        if (!text_equal(copy->snapshot, id))
            continue;
        if (carry(snapshot_reader_guest(reader), copy, session_guest(run->sandbox.session), left,
                  e) < 0)
            return err_wrap(e, "copying %.100s from %s", copy->path, id);
        run->facts.copied[i] = source.record;
    }
    return 0;
}

static int copy_all(struct clean_run *run, struct err *e)
{
    struct copy_budget left = {PLAN_COPY_BYTES, clock_steady_ms() + PLAN_COPY_TIME_MS};
    for (size_t i = 0; i < run->plan.copy_count; i++) {
        if (!*run->facts.copied[i].id && copy_from_snapshot(run, i, &left, e) < 0)
            return err_code(e);
    }
    return 0;
}

int clean_run_start(struct service *service, const char *project, struct run_plan *plan,
                    struct clean_run **out, struct err *e)
{
    AUTO(clean_run_close_drop) struct clean_run *run = calloc(1, sizeof *run);
    if (!run)
        return err_no_memory(e);
    run->service = service;
    run->facts.requested_at = clock_wall_ms();
    TEXT_COPY(run->project, project);
    run->plan = *plan;
    *plan = (struct run_plan){0};
    if (check_snapshots(run, e) < 0 || receipt_note_input(&run->facts, &run->plan.input, e) < 0 ||
        exclusive_open(service, project, &run->plan.sandbox, &run->sandbox, e) < 0 ||
        note_base(run, e) < 0 || copy_all(run, e) < 0 ||
        command_start(session_guest(run->sandbox.session), &run->plan.command, &run->command, e) <
            0)
        return err_code(e);
    *out = TAKE(run);
    return 0;
}

static void remove_sandbox(struct clean_run *run)
{
    outputs_close(&run->outputs);
    if (run->command)
        command_view_close(TAKE(run->command));
    exclusive_close(&run->sandbox);
}

void clean_run_close(struct clean_run *run)
{
    remove_sandbox(run);
    plan_free(&run->plan);
    free(run);
}

static int read_command(struct clean_run *run, struct output_format format, struct hearsay *lines,
                        int64_t deadline, struct err *e)
{
    struct stream *stream = command_stream(run->command);
    if (run->plan.command.attach_stdin) {
        stream_feed(stream, &run->plan.input);
        if (run->plan.input.length == 0)
            stream_end_input(stream);
    }
    if (run->plan.input.length == 0)
        return command_read_lines(run->command, format, lines, deadline, e);
    /* Any event may be credit for more input, so it ends the wait. */
    int more = command_read_lines(run->command, format, lines, 0, e);
    if (more == -EAGAIN)
        stream_await_event(stream, &run->events_seen, deadline);
    return more;
}

int clean_run_read_output(struct clean_run *run, struct output_format format, struct hearsay *lines,
                          int64_t deadline, struct err *e)
{
    if (!run->has_ended) {
        int more = read_command(run, format, lines, deadline, e);
        if (more != 0)
            return more;
        run->has_ended = true;
    }
    int more = outputs_read(&run->outputs, session_guest(run->sandbox.session), &run->plan, lines,
                            deadline, e);
    return more == -EAGAIN && hearsay_length(lines) ? 1 : more;
}

const char *clean_run_image_warning(const struct clean_run *run)
{
    return run->sandbox.view.image_warning;
}

static int describe_received(struct clean_run *run, const struct command_status *status,
                             json_t **out, struct err *e)
{
    struct received streams[2] = {0};
    int result = command_digest_output(run->command, streams, e);
    *out = json_pack("{so so sb sO}", "stdout", received_describe(&streams[0]), "stderr",
                     received_describe(&streams[1]), "truncated",
                     status->truncation != NOT_TRUNCATED, "outputs", run->outputs.received);
    received_free(&streams[0]);
    received_free(&streams[1]);
    return result < 0 || *out ? result : err_no_memory(e);
}

struct command_view *clean_run_command(const struct clean_run *run)
{
    return run->command;
}

int clean_run_conclude(struct clean_run *run, json_t **receipt, struct err *e)
{
    AUTO(command_facts_free) struct command_facts command = {0};
    struct command_status status;
    if (command_get_status(run->command, &status, e) < 0 ||
        command_refuse_if_lost(&status, e) < 0 || command_get_facts(run->command, &command, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *received = NULL;
    if (run->plan.wants_digests && describe_received(run, &status, &received, e) < 0)
        return err_code(e);
    const struct receipt_subject subject = {&run->plan, &run->facts, &run->sandbox.view,
                                            &command,   &status,     received};
    if (receipt_sign(run->service, &subject, receipt, e) < 0)
        return err_code(e);
    /* The sandbox goes before the client hears of the end, so that the next run finds room. */
    remove_sandbox(run);
    return 0;
}
