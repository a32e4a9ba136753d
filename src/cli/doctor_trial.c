#include "cli/doctor_trial.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "command/data_dir.h"

/* A step gets longer than the daemon's timeouts for a start, whose errors say more than ours. */
#define STEP_TIMEOUT_MS (5 * MINUTE_MS)
#define STOP_TIMEOUT_MS MINUTE_MS
#define POLL_INTERVAL_MS 10

#define WORDS(...) ((const char *const[]){"firsthand", __VA_ARGS__, NULL})

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

/* A run of `firsthand`, with the file that collects its standard error. */
struct trial_command {
    struct process process;
    int errors_fd;
};

struct trial {
    char name[NAME_MAX + 1]; /* of the temporary directory, once it exists */
    char data_dir[PATH_MAX], image[PATH_MAX], url_file[PATH_MAX];
    int parent_fd, program_fd;
    struct trial_command daemon;
};

static void child_end(struct trial_command *child)
{
    process_end(&child->process);
    fd_drop(&child->errors_fd);
}

static int child_start(const struct trial *trial, const char *const *argv,
                       struct trial_command *out, struct err *e)
{
    out->errors_fd = memfd_create("errors", MFD_CLOEXEC);
    /* The daemon's helpers share the file, so each write has to go to its end. */
    if (out->errors_fd < 0 || fcntl(out->errors_fd, F_SETFL, O_APPEND) < 0)
        return err_sys(e, "making a file for errors");
    const int fds[] = {-1, -1, out->errors_fd};
    struct process_spec spec = {
        .argv = argv, .program_fd = trial->program_fd, .fds = fds, .fd_count = COUNT_OF(fds)};
    return process_start(&spec, &out->process, e);
}

static void read_errors(const struct trial_command *child, struct buf *out)
{
    struct err ignored;
    if (lseek(child->errors_fd, 0, SEEK_SET) == 0)
        file_read_fd(child->errors_fd, MIB, out, &ignored);
}

/* A command that fails gives the cause on a line that starts with the program's name. */
static int report_failure(const struct trial_command *child, int status, struct err *e)
{
    AUTO_BUF struct buf errors = {0};
    read_errors(child, &errors);
    for (char *rest = errors.bytes, *line; (line = strsep(&rest, "\n"));) {
        if (text_after(line, "firsthand: "))
            return err_set(e, -EIO, "%s", text_after(line, "firsthand: "));
    }
    return err_set(e, -EIO, "firsthand exited with %d", status);
}

static bool is_interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++) {
        if (sigismember(&pending, stop_signals[i]))
            return true;
    }
    return false;
}

/* Waits until the child makes `ready_file`, or with NULL until it exits with 0. */
static int await_child(struct trial_command *child, const char *ready_file, struct err *e)
{
    int64_t deadline = clock_steady_ms() + STEP_TIMEOUT_MS;
    while (!ready_file || access(ready_file, F_OK) < 0) {
        int status = process_wait(&child->process, clock_steady_ms() + POLL_INTERVAL_MS, e);
        if (status >= 0)
            return status == 0 && !ready_file ? 0 : report_failure(child, status, e);
        if (status != -ETIMEDOUT)
            return status;
        if (is_interrupted())
            return err_set(e, -EINTR, "interrupted");
        if (clock_steady_ms() > deadline)
            return err_set(e, -ETIMEDOUT, "it took more than %d minutes",
                           (int)(STEP_TIMEOUT_MS / MINUTE_MS));
    }
    return 0;
}

static int run(const struct trial *trial, const char *const *argv, struct err *e)
{
    AUTO(child_end) struct trial_command child = {.errors_fd = -1};
    return child_start(trial, argv, &child, e) < 0 ? err_code(e) : await_child(&child, NULL, e);
}

/* The default is not /var/tmp, where Ubuntu's AppArmor profile forbids fusermount3 to mount. */
static int make_directory(struct trial *trial, struct err *e)
{
    const char *parent = getenv("TMPDIR");
    char pattern[PATH_MAX];
    parent = parent && *parent == '/' ? parent : "/tmp";
    TEXT_FORMAT(pattern, "%s/firsthand-doctor-XXXXXX", parent);
    trial->parent_fd = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (trial->parent_fd < 0 || !mkdtemp(pattern))
        return err_sys(e, "making a directory in %s", parent);
    TEXT_COPY(trial->name, strrchr(pattern, '/') + 1);
    TEXT_FORMAT(trial->data_dir, "%s/data", pattern);
    TEXT_FORMAT(trial->url_file, "%s/data/" URL_FILE, pattern);
    TEXT_FORMAT(trial->image, "%s/image", pattern);
    /* The agent comes with the machine, so the image needs no program. It only may not be empty. */
    AUTO_FD int top = open(pattern, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (top < 0 || mkdirat(top, "image", 0755) < 0 || mkdirat(top, "image/etc", 0755) < 0)
        return err_sys(e, "making an image in %s", pattern);
    return 0;
}

static int start_sandbox(struct trial *trial, struct runtime_choice runtime, struct err *e)
{
    /* Each of these would lead the trial to a real daemon, its records or its service manager. */
    static const char *const hidden[] = {"FIRSTHAND_URL", "FIRSTHAND_TOKEN", "FIRSTHAND_DATABASE",
                                         "NOTIFY_SOCKET"};
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        unsetenv(hidden[i]);
    trial->program_fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (trial->program_fd < 0)
        return err_sys(e, "opening the running program");
    if (make_directory(trial, e) < 0)
        return err_code(e);

    const char *data_dir = trial->data_dir;
    if (child_start(trial,
                    WORDS("serve", "--data-dir", data_dir, "--runtime", runtime.name, "--vmm",
                          runtime.vmm ? runtime.vmm : "qemu", "--listen", "127.0.0.1:0", "--spares",
                          "0", "--cold-boots"),
                    &trial->daemon, e) < 0 ||
        await_child(&trial->daemon, trial->url_file, e) < 0)
        return err_wrap(e, "starting a daemon");
    if (run(trial,
            WORDS("image", "import", "--data-dir", data_dir, "--disk-size", "16M", "default",
                  trial->image),
            e) < 0)
        return err_wrap(e, "importing an image");
    return run(
        trial,
        WORDS("create", "--data-dir", data_dir, "--ephemeral", "--vcpus", "1", "--memory", "256M"),
        e);
}

/* Even if the daemon has to be killed, its launcher takes the sandbox apart. */
static int clean_up(struct trial *trial, struct buf *log, struct err *e)
{
    if (trial->daemon.process.pid > 0 && kill(trial->daemon.process.pid, SIGTERM) == 0)
        process_wait(&trial->daemon.process, clock_steady_ms() + STOP_TIMEOUT_MS, e);
    read_errors(&trial->daemon, log);
    child_end(&trial->daemon);
    fd_drop(&trial->program_fd);
    AUTO_FD int parent_fd = fd_take(&trial->parent_fd);
    return *trial->name ? file_remove_tree(parent_fd, trial->name, e) : 0;
}

int doctor_try_sandbox(struct runtime_choice runtime, struct buf *log, struct err *e)
{
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
        sigaddset(&held, stop_signals[i]);
    sigprocmask(SIG_BLOCK, &held, &before);

    struct err later;
    struct trial trial = {.parent_fd = -1, .program_fd = -1, .daemon.errors_fd = -1};
    int result = start_sandbox(&trial, runtime, e);
    int removed = clean_up(&trial, log, result < 0 ? &later : e);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return result < 0 ? result : removed;
}
