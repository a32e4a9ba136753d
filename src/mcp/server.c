#include "mcp/server.h"

#include <poll.h>

#include "base/io.h"
#include "command/interrupt.h"
#include "mcp/protocol.h"
#include "mcp/result.h"

enum { MAX_CALLS = 32, SIGNAL_POLL_MS = 250, CANCEL_TIMEOUT_MS = 5 * SECOND_MS };

struct running_call {
    struct mcp_request request; /* its id is NULL while the slot is free */
    const struct tool *tool;
    struct tool_call call;
};

/* There is one standard output, and a call that does not end in time outlives mcp_serve. */
static struct {
    pthread_mutex_t output_lock;
    atomic_bool output_failed;
    pthread_mutex_t lock; /* guards the slots' ids, and `count` */
    pthread_cond_t call_ended;
    struct running_call slots[MAX_CALLS];
    size_t count;
} server = {.output_lock = PTHREAD_MUTEX_INITIALIZER,
            .lock = PTHREAD_MUTEX_INITIALIZER,
            .call_ended = PTHREAD_COND_INITIALIZER};

/* Takes over the message. */
static void send_message(json_t *message)
{
    AUTO_BUF struct buf line = {0};
    json_append(&line, message);
    buf_add_text(&line, "\n");
    json_decref(message);
    LOCKED(&server.output_lock);
    if (line.failed || io_write(STDOUT_FILENO, line.bytes, line.length) < 0)
        server.output_failed = true;
}

static void free_slot(struct running_call *slot)
{
    LOCKED(&server.lock);
    client_close_drop(&slot->call.client);
    json_decref(slot->call.arguments);
    json_decref(slot->request.id);
    *slot = (struct running_call){0};
}

static void *perform_call(void *state)
{
    struct running_call *slot = state;
    json_t *reply = mcp_reply(&slot->request, tool_perform(slot->tool, &slot->call));
    bool cancelled = slot->call.cancelled;
    /* The slot goes first, since a client may send its next call as soon as it has the reply. */
    free_slot(slot);
    if (cancelled)
        json_decref(reply);
    else
        send_message(reply);
    LOCKED(&server.lock);
    server.count--;
    pthread_cond_broadcast(&server.call_ended);
    return NULL;
}

/* With NULL it finds a free slot. The caller holds the lock. */
static struct running_call *find_slot(const json_t *id)
{
    for (struct running_call *slot = server.slots; slot < server.slots + MAX_CALLS; slot++) {
        if (id ? json_equal(id, slot->request.id) : !slot->request.id)
            return slot;
    }
    return NULL;
}

/* Returns the reply if the call cannot start, and otherwise NULL. */
static json_t *start_call(const struct client *client, struct mcp_action *action)
{
    struct err e;
    pthread_t thread;
    AUTO_CLIENT struct client *own = NULL;
    json_t *id = action->request.id;
    LOCKED(&server.lock);
    struct running_call *slot = find_slot(NULL);
    if (find_slot(id))
        return mcp_error(id, RPC_INVALID_REQUEST, "a call with this id is still in progress");
    if (!slot)
        return mcp_reply(&action->request,
                         tool_refusal("too many calls are in progress; wait for one to end"));
    if (client_clone(client, &own, &e) < 0)
        return mcp_error(id, RPC_INTERNAL_ERROR, "%s", e.text);
    *slot =
        (struct running_call){action->request,
                              action->tool,
                              {own, action->arguments, clock_steady_ms() + TOOL_TIMEOUT, false}};
    if (pthread_create(&thread, NULL, perform_call, slot) != 0) {
        *slot = (struct running_call){0};
        return mcp_error(id, RPC_INTERNAL_ERROR, "no thread could be started");
    }
    pthread_detach(thread);
    server.count++;
    own = NULL;
    action->request.id = action->arguments = NULL;
    return NULL;
}

static void cancel_call(const json_t *id)
{
    LOCKED(&server.lock);
    struct running_call *slot = find_slot(id);
    if (slot)
        slot->call.cancelled = true;
}

static void cancel_all_calls(void)
{
    int64_t deadline = clock_steady_ms() + CANCEL_TIMEOUT_MS;
    LOCKED(&server.lock);
    for (size_t i = 0; i < MAX_CALLS; i++)
        server.slots[i].call.cancelled = true;
    while (server.count > 0 && clock_wait_until(&server.call_ended, &server.lock, deadline))
        continue;
}

static void handle_line(const struct client *client, struct mcp_connection *connection,
                        const struct line_reader *line)
{
    AUTO(mcp_action_clear) struct mcp_action action = {0};
    mcp_interpret(connection, line, &action);
    if (action.cancelled_id)
        cancel_call(action.cancelled_id);
    json_t *reply = action.tool ? start_call(client, &action) : TAKE(action.reply);
    if (reply)
        send_message(reply);
}

static int read_input(const struct client *client, struct err *e)
{
    AUTO(line_reader_free) struct line_reader line = {.limit = MCP_MAX_MESSAGE};
    struct mcp_connection connection = {0};
    char bytes[64 << 10];
    while (!interrupt_status() && !server.output_failed) {
        /* A signal may go to another thread, and then does not end the wait. */
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, SIGNAL_POLL_MS) <= 0)
            continue;
        ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
        if (count == 0)
            return 0;
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            return err_sys(e, "reading standard input");
        for (ssize_t done = 0; done < count;) {
            done += (ssize_t)line_reader_add(&line, bytes + done, (size_t)(count - done));
            if (line.is_whole)
                handle_line(client, &connection, &line);
        }
    }
    return server.output_failed ? err_set(e, -EPIPE, "a reply could not be written")
                                : interrupt_status();
}

int mcp_serve(const struct client *client, struct err *e)
{
    interrupt_catch();
    int result = read_input(client, e);
    cancel_all_calls();
    return result;
}
