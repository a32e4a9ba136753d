/* The host's end of the channel, against an agent that the test plays by hand. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/io.h"
#include "guest/boundary.h"
#include "guest/commands.h"
#include "guest/frame.h"
#include "guest/session.h"
#include "guest/share.h"
#include "tests/unit/scratch.h"

#define IN_GOOD_TIME (clock_steady_ms() + 2 * MINUTE_MS)
#define BRIEFLY (clock_steady_ms() + 20)

struct rig {
    int agent;
    struct guest *guest;
    struct log_budget budget;
    uint32_t opened; /* the latest stream */
    struct stream *sink;
};

static void say(const struct rig *rig, uint32_t stream, uint8_t type, const void *payload,
                size_t length)
{
    AUTO_BUF struct buf frame = {0};
    buf_add_u32(&frame, stream);
    buf_add_u8(&frame, type);
    buf_add_u32(&frame, (uint32_t)length);
    buf_add(&frame, payload, length);
    io_write(rig->agent, frame.bytes, frame.length);
}

/* Returns the next request's type, or 0 once the host has hung up. */
static uint8_t hear(const struct rig *rig, uint32_t *stream)
{
    uint8_t header[WIRE_HEADER_SIZE];
    AUTO_BUF struct buf payload = {0};
    if (io_wait(rig->agent, POLLIN, IN_GOOD_TIME) < 0)
        abort();
    if (io_read(rig->agent, header, sizeof header) < 0)
        return 0;
    struct reader r = rd_over(header, sizeof header);
    *stream = rd_u32(&r);
    uint8_t type = rd_u8(&r);
    uint32_t length = rd_u32(&r) + 1; /* with the zero that ends a frame */
    if (io_read(rig->agent, buf_extend(&payload, length), length) < 0)
        return 0;
    return type == WIRE_REQUEST_TIME_LIMIT ? hear(rig, stream) : type;
}

static uint8_t next_request(const struct rig *rig)
{
    return hear(rig, &(uint32_t){0});
}

static void *accept_stream(void *argument)
{
    struct rig *rig = argument;
    for (uint8_t type; (type = hear(rig, &rig->opened)) && type != WIRE_REQUEST_OPEN;)
        continue;
    say(rig, rig->opened, WIRE_REPLY_STARTED, NULL, 0);
    if (!rig->guest)
        say(rig, rig->opened, WIRE_REPLY_DONE, NULL, 0);
    return NULL;
}

/* Makes a call of the host's while the agent accepts the stream that it opens. */
#define assert_accepted(rig, call)                                                                 \
    do {                                                                                           \
        pthread_t agent_;                                                                          \
        assert_int_equal(pthread_create(&agent_, NULL, accept_stream, rig), 0);                    \
        assert_succeeds(call);                                                                     \
        pthread_join(agent_, NULL);                                                                \
    } while (0)

static struct guest_spec connect_rig(struct rig *rig, void **state)
{
    int ends[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    *rig = (struct rig){.agent = ends[1], .budget.limit = GIB};
    return (struct guest_spec){.channel_fd = ends[0],
                               .log_dir_fd = ((struct scratch *)*state)->fd,
                               .budget = &rig->budget,
                               .session_id = "sbx_test",
                               .cwd = "/work"};
}

static void rig_open(struct rig *rig, void **state)
{
    struct guest *guest = NULL;
    struct guest_spec spec = connect_rig(rig, state);
    assert_accepted(rig, guest_open(&spec, 2 * MINUTE_MS, &guest, &e));
    rig->guest = guest;
}

static void rig_close(struct rig *rig)
{
    if (rig->guest)
        guest_free(rig->guest);
    fd_drop(&rig->agent);
}
#define AUTO_RIG AUTO(rig_close)

static struct command_view *start_command(struct rig *rig, int64_t timeout_ms)
{
    struct command_view *view = NULL;
    struct command_spec spec = {.program = "job", .timeout_ms = timeout_ms};
    assert_accepted(rig, command_start(rig->guest, &spec, &view, &e));
    return view;
}

static struct stream *start_transfer(struct rig *rig)
{
    struct stream *stream = NULL;
    struct task_spec task = {.kind = OPEN_BUILTIN,
                             .flags = OPEN_WITH_INPUT | OPEN_WITH_OUTPUT | OPEN_PASS_OR_FAIL};
    assert_accepted(rig, stream_open(rig->guest, &task, &stream, &e));
    return stream;
}

static struct command_status await_status(struct command_view *view)
{
    struct command_status status = {0};
    assert_succeeds(command_await_end(view, IN_GOOD_TIME, &e));
    assert_succeeds(command_get_status(view, &status, &e));
    return status;
}

static void fill_window(const struct rig *rig, uint32_t stream)
{
    static const char chunk[WIRE_MAX_DATA];
    for (size_t sent = 0; sent < WIRE_WINDOW; sent += sizeof chunk)
        say(rig, stream, WIRE_REPLY_STDOUT, chunk, sizeof chunk);
}

static void test_each_violation_drops_the_channel(void **state)
{
    enum { ON_COMMAND, ON_FULL_TRANSFER, ON_ENDED_STREAM, ON_UNKNOWN_STREAM };
    static const char zeros[WIRE_MAX_DATA + 1];
    static const struct {
        int where;
        uint8_t type;
        const char *payload;
        size_t length;
    } violations[] = {
        {ON_UNKNOWN_STREAM, WIRE_REPLY_STDOUT, "x", 1},
        {ON_ENDED_STREAM, WIRE_REPLY_DONE, "", 0},
        {ON_COMMAND, WIRE_REPLY_STARTED, "", 0},
        {ON_COMMAND, 0x42, "", 0},
        {ON_COMMAND, WIRE_REQUEST_OPEN, "", 0},
        {ON_COMMAND, WIRE_REPLY_DONE, "", 0},
        {ON_COMMAND, WIRE_REPLY_FAILED, "\0\0\0\0", 4},
        {ON_COMMAND, WIRE_REPLY_EXITED, "", 0},
        {ON_COMMAND, WIRE_REPLY_EXITED, "\0snap_1", 7},
        {ON_COMMAND, WIRE_REPLY_STDOUT, "", 0},
        {ON_COMMAND, WIRE_REPLY_STDOUT, zeros, sizeof zeros},
        {ON_COMMAND, WIRE_REPLY_INPUT_CLOSED, "", 0},
        {ON_FULL_TRANSFER, WIRE_REPLY_STDOUT, "x", 1},
        {ON_FULL_TRANSFER, WIRE_REPLY_CREDIT, "\1\0\0\0", 4},
        {ON_FULL_TRANSFER, WIRE_REPLY_EXITED, "\0", 1},
        {ON_FULL_TRANSFER, WIRE_REPLY_DONE, "size=9", 6},
        {ON_FULL_TRANSFER, WIRE_REPLY_FAILED, "\x9a\1\0\0", 4},
        {ON_FULL_TRANSFER, WIRE_REPLY_FAILED, zeros, 4 + WIRE_MAX_ERROR_TEXT + 1},
    };
    for (size_t i = 0; i < COUNT_OF(violations); i++) {
        AUTO_RIG struct rig rig;
        uint32_t streams[] = {[ON_UNKNOWN_STREAM] = 99};
        rig_open(&rig, state);
        streams[ON_ENDED_STREAM] = rig.opened;
        AUTO_COMMAND_VIEW struct command_view *view = start_command(&rig, 0);
        streams[ON_COMMAND] = rig.opened;
        AUTO_STREAM struct stream *transfer = start_transfer(&rig);
        fill_window(&rig, streams[ON_FULL_TRANSFER] = rig.opened);

        say(&rig, streams[violations[i].where], violations[i].type, violations[i].payload,
            violations[i].length);
        assert_int_equal(next_request(&rig), 0);
        assert_fails_with(command_await_end(view, IN_GOOD_TIME, &e), -EPIPE, "is unknown");
        assert_fails_with(stream_await_end(transfer, NULL, 0, &e), -EPIPE, "broke the protocol");
    }
}

static void test_only_listed_frames_decode(void **state)
{
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    for (unsigned type = 0; type <= UINT8_MAX; type++) {
        bool listed = false, decoded = false;
        for (size_t i = 0; boundary_row(i); i++)
            listed |= boundary_row(i)->path == PATH_FRAME && boundary_row(i)->wire.frame == type;
        for (uint8_t length = 0; length <= 4; length++) {
            struct err e;
            const uint8_t bytes[] = {1, 0, 0, 0, (uint8_t)type, length, 0, 0, 0, 1, 0, 0, 0};
            struct frame frame = {.said = said};
            assert_int_equal(frame_decode(bytes, WIRE_HEADER_SIZE + length - 1, &frame, &e), 0);
            decoded |= frame_decode(bytes, WIRE_HEADER_SIZE + length, &frame, &e) > 0;
        }
        assert_int_equal(decoded, listed);
    }
}

static void test_every_wait_on_a_silent_agent_ends(void **state)
{
    AUTO_RIG struct rig mute, rig;
    struct guest_spec spec = connect_rig(&mute, state);
    assert_fails_with(guest_open(&spec, 20, &mute.guest, &e), -EPIPE, "did not come up");

    rig_open(&rig, state);
    AUTO_STREAM struct stream *transfer = start_transfer(&rig), *never = NULL;
    AUTO_COMMAND_VIEW struct command_view *view = start_command(&rig, 0);
    struct fetch_spec source = {.is_git = true, .url = "u"};
    guest_flush(rig.guest, 20);
    guest_wind_down(rig.guest, 20);
    assert_fails_with(guest_fetch(rig.guest, &source, 20, &e), -EPIPE, "did not answer");
    assert_fails_with(stream_open(rig.guest, &(struct task_spec){.start_by = BRIEFLY}, &never, &e),
                      -EPIPE, "did not answer");
    assert_fails_with(stream_await_end(transfer, NULL, BRIEFLY, &e), -EAGAIN, "");

    guest_close(rig.guest);
    assert_fails_with(stream_await_end(transfer, NULL, IN_GOOD_TIME, &e), -ESTALE, "stopped");
    struct command_status status = await_status(view);
    assert_int_equal(status.cause, CAUSE_STOP);
}

static void test_the_host_ends_a_command_whatever_the_guest_says(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    for (int claims_success = 0; claims_success < 2; claims_success++) {
        AUTO_COMMAND_VIEW struct command_view *view = start_command(&rig, 1);
        assert_int_equal(next_request(&rig), WIRE_REQUEST_SIGNAL);
        if (claims_success)
            say(&rig, rig.opened, WIRE_REPLY_EXITED, "\0", 1);
        struct command_status status = await_status(view);
        assert_int_equal(status.state, COMMAND_TERMINATED);
        assert_int_equal(status.cause, CAUSE_TIMEOUT);
    }
}

static void test_a_timeout_runs_although_the_guest_withholds_its_start(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    AUTO_COMMAND_VIEW struct command_view *view = NULL;
    struct command_spec spec = {.program = "job", .timeout_ms = 1};
    assert_succeeds(command_start(rig.guest, &spec, &view, &e));
    assert_int_equal(next_request(&rig), WIRE_REQUEST_OPEN);
    assert_int_equal(next_request(&rig), WIRE_REQUEST_SIGNAL);
    struct command_status status = await_status(view);
    assert_int_equal(status.cause, CAUSE_TIMEOUT);
}

static void *shorten_waits_once_asked(void *argument)
{
    struct rig *rig = argument;
    accept_stream(rig);
    guest_end_by(rig->guest, BRIEFLY);
    guest_end_by(rig->guest, INT64_MAX);
    return NULL;
}

static void test_an_earlier_deadline_ends_only_the_lifecycles_waits(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    struct fetch_spec source = {.is_git = true, .url = "u"};
    pthread_t agent;
    assert_int_equal(pthread_create(&agent, NULL, shorten_waits_once_asked, &rig), 0);
    assert_fails_with(guest_fetch(rig.guest, &source, DAY_MS, &e), -EINVAL, "took over");
    pthread_join(agent, NULL);
    command_view_close(start_command(&rig, 0));
    guest_flush(rig.guest, DAY_MS);
    guest_wind_down(rig.guest, DAY_MS);
    assert_false(guest_is_gone(rig.guest));
}

static void *stop_once_asked(void *argument)
{
    struct rig *rig = argument;
    if (hear(rig, &rig->opened) == WIRE_REQUEST_OPEN)
        guest_end_commands(rig->guest);
    say(rig, rig->opened, WIRE_REPLY_STARTED, NULL, 0);
    return NULL;
}

static void test_a_command_that_races_a_stop_is_refused_as_stopped(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    struct command_view *refused;
    const struct command_spec spec = {.program = "job"};
    pthread_t stopper;
    assert_int_equal(pthread_create(&stopper, NULL, stop_once_asked, &rig), 0);
    assert_fails_with(command_start(rig.guest, &spec, &refused, &e), -ESTALE, "stopped");
    pthread_join(stopper, NULL);
    assert_fails_with(command_start(rig.guest, &spec, &refused, &e), -ESTALE, "stopped");
    guest_close(rig.guest);
    assert_fails_with(command_start(rig.guest, &spec, &refused, &e), -ESTALE, "stopped");
    assert_int_equal(rig.budget.used, 0);
}

static void test_a_guest_cannot_make_a_call_look_stopped(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    AUTO_STREAM struct stream *transfer = start_transfer(&rig), *refused = NULL;
    fd_drop(&rig.agent);
    assert_fails_with(stream_await_end(transfer, NULL, IN_GOOD_TIME, &e), -EPIPE, "has gone");
    assert_fails_with(stream_open(rig.guest, &(struct task_spec){0}, &refused, &e), -EPIPE, "gone");
    guest_close(rig.guest);
    assert_fails_with(stream_await_end(transfer, NULL, 0, &e), -EPIPE, "has gone");
}

static void test_input_is_not_sent_a_byte_at_a_time(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    AUTO_STREAM struct stream *transfer = start_transfer(&rig);
    AUTO_BUF struct buf input = {0};
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    buf_format(&input, "%*s", 2 * WIRE_WINDOW, "");
    stream_feed(transfer, &input);
    for (uint32_t credit = 1, sent = WIRE_WINDOW; credit <= 4095; credit += 4094, sent += 4096) {
        say(&rig, rig.opened, WIRE_REPLY_CREDIT, &(uint32_t){htole32(credit)}, sizeof credit);
        say(&rig, rig.opened, WIRE_REPLY_STDOUT, "x", 1);
        assert_succeeds(stream_read(transfer, said, 1, IN_GOOD_TIME, &e));
        stream_feed(transfer, &input);
        assert_int_equal(stream_bytes_written(transfer), sent);
    }
}

static void test_a_stream_that_nobody_reads_holds_up_no_other(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    AUTO_STREAM struct stream *transfer = start_transfer(&rig);
    fill_window(&rig, rig.opened);
    AUTO_COMMAND_VIEW struct command_view *view = start_command(&rig, 0);
    say(&rig, rig.opened, WIRE_REPLY_EXITED, "\7", 1);
    struct command_status status = await_status(view);
    assert_int_equal(status.reported_exit_code, 7);

    struct err e;
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    assert_int_equal(next_request(&rig), WIRE_REQUEST_CANCEL);
    assert_int_equal(io_wait(rig.agent, POLLIN, 0), -ETIMEDOUT);
    assert_int_equal(stream_read(transfer, said, SIZE_MAX, 0, &e), WIRE_WINDOW);
    assert_int_equal(next_request(&rig), WIRE_REQUEST_CREDIT);
}

static void test_output_past_the_budget_is_cut_and_earns_no_credit(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    rig.budget.limit = 107 * KIB; /* 10 KiB for the directory, 1 KiB for the inode, 24 blocks */
    AUTO_COMMAND_VIEW struct command_view *view = start_command(&rig, 0);
    fill_window(&rig, rig.opened);
    assert_int_equal(next_request(&rig), WIRE_REQUEST_CREDIT);
    assert_int_equal(next_request(&rig), WIRE_REQUEST_MUTE);
    say(&rig, rig.opened, WIRE_REPLY_EXITED, "\0", 1);
    struct command_status status = await_status(view);
    assert_int_equal(next_request(&rig), WIRE_REQUEST_CANCEL);
    assert_int_equal(io_wait(rig.agent, POLLIN, 0), -ETIMEDOUT);
    assert_int_equal(status.truncation, TRUNCATED_BY_PROJECT_LIMIT);
    assert_int_equal(rig.budget.used, 107 * KIB);
    assert_int_equal(guest_log_bytes(rig.guest), 107 * KIB);
    assert_int_equal(guest_measure_logs(((struct scratch *)*state)->fd), 107 * KIB);
    assert_int_equal(scratch_shell(*state, "test $(cat cmd_* | wc -c) = 98304"), 0);

    AUTO_HEARSAY struct hearsay *lines = hearsay_new();
    struct err e;
    while (command_read_lines(view, (struct output_format){"", "", "\n", .as_base64 = false}, lines,
                              0, &e) > 0)
        continue;
    assert_non_null(strstr(hearsay_bytes(lines), "output truncated: this project's command logs"));
}

static void test_a_session_has_a_bounded_reserve_past_the_budget(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    rig.budget.limit = 0;
    /* Each takes 17 blocks and an inode: 69 KiB. */
    for (int i = 0; i < 238; i++) {
        static const char output[WIRE_MAX_DATA];
        AUTO_COMMAND_VIEW struct command_view *view = start_command(&rig, 0);
        say(&rig, rig.opened, WIRE_REPLY_STDOUT, output, sizeof output);
        say(&rig, rig.opened, WIRE_REPLY_EXITED, "\0", 1);
        struct command_status status = await_status(view);
        assert_int_equal(status.truncation != NOT_TRUNCATED, i == 237);
    }
    struct command_view *refused;
    assert_fails_with(
        command_start(rig.guest, &(struct command_spec){.program = "job"}, &refused, &e), -EDQUOT,
        "allowance");
    assert_in_range(rig.budget.used, 16 * MIB - LOG_BLOCK_SIZE, 16 * MIB);
}

static void test_one_guests_output_can_become_anothers_input(void **state)
{
    struct err e;
    AUTO_RIG struct rig from, to;
    rig_open(&from, state);
    rig_open(&to, state);
    AUTO_STREAM struct stream *source = start_transfer(&from), *sink = start_transfer(&to);
    AUTO_HEARSAY struct hearsay *said = hearsay_new();
    say(&from, from.opened, WIRE_REPLY_STDOUT, "hello", 5);
    assert_int_equal(stream_read(source, said, SIZE_MAX, IN_GOOD_TIME, &e), 5);
    assert_int_equal(stream_pass_on(sink, said, IN_GOOD_TIME, &e), 0);
    char frame[WIRE_HEADER_SIZE + 5];
    assert_int_equal(io_read(to.agent, frame, sizeof frame), 0);
    assert_memory_equal(frame + WIRE_HEADER_SIZE, "hello", 5);
}

static void test_open_streams_are_limited_even_if_the_guest_never_ends_them(void **state)
{
    AUTO_RIG struct rig rig;
    rig_open(&rig, state);
    for (int i = 0; i < WIRE_MAX_STREAMS; i++)
        stream_close(start_transfer(&rig));
    struct stream *refused;
    assert_fails_with(stream_open(rig.guest, &(struct task_spec){0}, &refused, &e), -EMFILE, "512");
}

static void *end_input_between_hold_and_answer(void *argument)
{
    struct rig *rig = argument;
    if (hear(rig, &rig->opened) == WIRE_REQUEST_OPEN)
        stream_end_input(rig->sink);
    say(rig, rig->opened, WIRE_REPLY_STARTED, NULL, 0);
    say(rig, rig->opened, WIRE_REPLY_DONE, NULL, 0);
    return NULL;
}

static void test_nothing_is_sent_between_a_hold_and_its_release(void **state)
{
    AUTO_RIG struct rig rig;
    AUTO_BUF struct buf commands = {0};
    pthread_t agent;
    rig_open(&rig, state);
    AUTO_STREAM struct stream *sink = start_transfer(&rig);
    rig.sink = sink;
    assert_int_equal(pthread_create(&agent, NULL, end_input_between_hold_and_answer, &rig), 0);
    assert_succeeds(guest_suspend(rig.guest, false, &commands, &e));
    pthread_join(agent, NULL);
    assert_int_equal(io_wait(rig.agent, POLLIN, 0), -ETIMEDOUT);
    guest_release(rig.guest, -1);
    assert_int_equal(next_request(&rig), WIRE_REQUEST_INPUT_END);
    assert_int_equal(next_request(&rig), WIRE_REQUEST_RELEASE);
}

static void test_a_project_leaves_half_of_a_pool_to_the_others(void **state)
{
    struct share_pool pool = SHARE_POOL(16);
    struct share *taken[16];
    size_t count = 0;
    static const struct {
        const char *project;
        size_t total;
    } rounds[] = {{"a", 8}, {"b", 12}, {"a", 12}, {"c", 14}};
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        while (count < 15 && (taken[count] = share_take(&pool, rounds[i].project)))
            count++;
        assert_int_equal(count, rounds[i].total);
    }
    while (count > 0)
        share_give_back(taken[--count]);
    assert_int_equal(pool.free, 16);
    assert_null(pool.shares);
}

int main(void)
{
    signal(SIGPIPE, SIG_IGN);
    const struct CMUnitTest tests[] = {
        scratch_test(test_each_violation_drops_the_channel),
        cmocka_unit_test(test_only_listed_frames_decode),
        scratch_test(test_every_wait_on_a_silent_agent_ends),
        scratch_test(test_the_host_ends_a_command_whatever_the_guest_says),
        scratch_test(test_a_timeout_runs_although_the_guest_withholds_its_start),
        scratch_test(test_an_earlier_deadline_ends_only_the_lifecycles_waits),
        scratch_test(test_a_command_that_races_a_stop_is_refused_as_stopped),
        scratch_test(test_a_guest_cannot_make_a_call_look_stopped),
        scratch_test(test_input_is_not_sent_a_byte_at_a_time),
        scratch_test(test_a_stream_that_nobody_reads_holds_up_no_other),
        scratch_test(test_output_past_the_budget_is_cut_and_earns_no_credit),
        scratch_test(test_a_session_has_a_bounded_reserve_past_the_budget),
        scratch_test(test_one_guests_output_can_become_anothers_input),
        scratch_test(test_open_streams_are_limited_even_if_the_guest_never_ends_them),
        scratch_test(test_nothing_is_sent_between_a_hold_and_its_release),
        cmocka_unit_test(test_a_project_leaves_half_of_a_pool_to_the_others),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
