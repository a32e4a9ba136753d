/* The end of a connection that has left HTTP, with the real libmicrohttpd. */
#include "scratch.h"

#include <dlfcn.h>
#include <microhttpd.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/listen.h"
#include "http/request.h"
#include "http/server.h"

static int client = -1;
static _Thread_local bool is_handler_thread;
static bool ended_while_in_use;

static bool hangs_up_within(int ms)
{
    return poll(&(struct pollfd){.fd = client, .events = POLLRDHUP}, 1, ms) > 0;
}

/*
 * libmicrohttpd 0.9.75 calls this as the last step of closing an upgraded connection, when its own
 * thread is already free to dispose of it. We wake that thread, as any other connection might, and
 * stay inside the call to see whether it does.
 */
void MHD_resume_connection(struct MHD_Connection *connection)
{
    void (*resume)(struct MHD_Connection *);
    *(void **)&resume = dlsym(RTLD_NEXT, "MHD_resume_connection");
    resume(connection);
    if (is_handler_thread)
        ended_while_in_use = hangs_up_within(300);
}

static void end_at_once(void *state, int socket, const void *early, size_t early_length)
{
    is_handler_thread = true;
}

static int admit(struct request *request, struct request_terms *terms, struct err *e)
{
    return 0;
}

static int handle(struct request *request, struct err *e)
{
    return reply_upgrade(request, (const char *const[]){"Upgrade", "test", NULL},
                         (struct upgrade_handler){.run = end_at_once}, e);
}

static void note_outcome(const struct request *request, const struct request_outcome *outcome)
{
}

static void finish(struct request *request)
{
}

static void an_upgraded_connection_is_not_freed_while_it_is_being_closed(void **state)
{
    const struct http_application application = {
        .admit = admit, .handle = handle, .note_outcome = note_outcome, .finish = finish};
    struct listener listener = {0};
    assert_succeeds(listener_resolve("127.0.0.1:0", &listener, &e));
    assert_succeeds(listener_open(&listener, &e));
    const struct server_options options = {.listen_fd = listener.fd, .application = &application};
    struct server *server;
    assert_succeeds(server_start(&options, &server, &e));

    const char request[] =
        "GET / HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: test\r\n\r\n";
    char reply[sizeof "HTTP/1.1 101"] = "";
    client = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(client, &listener.address.any, sizeof listener.address.v4), 0);
    assert_int_equal(write(client, request, strlen(request)), strlen(request));
    assert_true(hangs_up_within(30 * 1000));
    assert_int_equal(read(client, reply, sizeof reply - 1), sizeof reply - 1);
    server_stop(server);
    close(client);

    assert_string_equal(reply, "HTTP/1.1 101");
    assert_false(ended_while_in_use);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_upgraded_connection_is_not_freed_while_it_is_being_closed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
