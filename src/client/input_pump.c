#include "client/input_pump.h"

#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/stat.h>

#include "base/base64.h"
#include "base/text.h"
#include "client/reconnect.h"

#define CHUNK_SIZE (512 << 10) /* the most that the API takes at once */

struct input_pump {
    struct client *client;
    char path[API_PATH_SIZE];
    int stop_fd;
    pthread_t thread;
    atomic_bool stopping, failed;
    struct err failure;
    char chunk[CHUNK_SIZE];
};

bool input_is_piped(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode) && !S_ISDIR(input.st_mode);
}

static int check_wanted(void *state, struct err *e)
{
    const struct input_pump *pump = state;
    return pump->stopping ? err_set(e, -ECANCELED, "the command has ended") : 0;
}

/* Returns 0 at the end of the input. */
static ssize_t read_chunk(struct input_pump *pump, struct err *e)
{
    for (;;) {
        struct pollfd waits[] = {{STDIN_FILENO, POLLIN, 0}, {pump->stop_fd, POLLIN, 0}};
        int ready = poll(waits, COUNT_OF(waits), -1);
        if (check_wanted(pump, e) < 0)
            return err_code(e);
        ssize_t length = ready < 0 ? -1 : read(STDIN_FILENO, pump->chunk, sizeof pump->chunk);
        if (length >= 0)
            return length;
        if (errno != EINTR && errno != EAGAIN)
            return err_sys(e, "reading the input");
    }
}

/* A length of 0 closes the command's input. */
static int send_chunk(struct input_pump *pump, size_t length, json_int_t offset, struct err *e)
{
    AUTO_BUF struct buf data = {0};
    base64_encode(&data, BASE64_STANDARD, pump->chunk, length);
    AUTO_JSON json_t *body = length
                                 ? json_pack("{s:I,s:s}", "offset", offset, "data", buf_text(&data))
                                 : json_pack("{s:I,s:b}", "offset", offset, "close", true);
    if (!body || data.failed)
        return err_no_memory(e);
    struct client_request request = {
        .method = "POST", .path = pump->path, .body = body, .state = pump, .tick = check_wanted};
    /* The offset makes it safe to send the same bytes again, also after a slow command's 504. */
    int result;
    while ((result = client_perform_reconnecting(pump->client, &request, NULL, e)) == -ETIMEDOUT)
        continue;
    return result;
}

static int send_all(struct input_pump *pump, struct err *e)
{
    for (json_int_t offset = 0;;) {
        ssize_t length = read_chunk(pump, e);
        if (length < 0 || send_chunk(pump, (size_t)length, offset, e) < 0)
            return err_code(e);
        if (length == 0)
            return 0;
        offset += length;
    }
}

static void *pump_input(void *state)
{
    struct input_pump *pump = state;
    sigset_t all; /* signals must wake the main thread, which passes them on */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);

    int result = send_all(pump, &pump->failure);
    bool unwanted =
        result == -ECANCELED || result == -ENOENT || result == -ESTALE || result == -EBUSY ||
        text_equal(json_text(client_error(pump->client), "code"), "command_stdin_unavailable");
    pump->failed = result < 0 && !unwanted;
    return NULL;
}

static void pump_free(struct input_pump *pump)
{
    client_close_drop(&pump->client);
    fd_drop(&pump->stop_fd);
    free(pump);
}
DEFINE_DROP(struct input_pump *, pump_free)

int input_pump_start(const struct client *client, const char *command_path, struct input_pump **out,
                     struct err *e)
{
    AUTO(pump_free_drop) struct input_pump *pump = calloc(1, sizeof *pump);
    if (!pump)
        return err_no_memory(e);
    TEXT_FORMAT(pump->path, "%s/stdin", command_path);
    if ((pump->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return err_sys(e, "passing on the input");
    if (client_clone(client, &pump->client, e) < 0)
        return err_code(e);
    if ((errno = pthread_create(&pump->thread, NULL, pump_input, pump)) != 0)
        return err_sys(e, "passing on the input");
    *out = TAKE(pump);
    return 0;
}

int input_pump_check(const struct input_pump *pump, struct err *e)
{
    if (!pump || !pump->failed)
        return 0;
    return err_set(e, -EIO, "passing on the input: %s", pump->failure.text);
}

void input_pump_stop(struct input_pump *pump)
{
    if (!pump)
        return;
    pump->stopping = true;
    eventfd_write(pump->stop_fd, 1);
    pthread_join(pump->thread, NULL);
    pump_free(pump);
}
