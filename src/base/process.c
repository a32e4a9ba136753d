#include "base/process.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/scope.h"
#include "base/text.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Copies of the descriptors to pass, numbered above every target so that no dup2 clobbers one. */
struct lifted {
    int fd[PROCESS_MAX_FDS];
    size_t count;
};

static void lifted_close(struct lifted *lifted)
{
    while (lifted->count > 0)
        fd_drop(&lifted->fd[--lifted->count]);
}

/* Returns 0 or a positive errno, as the posix_spawn functions do. */
static int pass_fd(posix_spawn_file_actions_t *actions, struct lifted *lifted, int fd, int target)
{
    if (fd < 0)
        return posix_spawn_file_actions_addopen(actions, target, "/dev/null", O_RDWR, 0);
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, PROCESS_MAX_FDS);
    if (copy < 0)
        return errno;
    lifted->fd[lifted->count++] = copy;
    return posix_spawn_file_actions_adddup2(actions, copy, target);
}

static int spawn(const struct process_spec *spec, posix_spawn_file_actions_t *actions,
                 const posix_spawnattr_t *attributes, pid_t *pid)
{
    AUTO(lifted_close) struct lifted lifted = {0};
    char *const *argv = (char *const *)spec->argv;
    char *const *env = spec->env ? (char *const *)spec->env : environ;
    char by_descriptor[32];
    int next = 0, failure = 0;
    for (; !failure && (next < (int)spec->fd_count || next <= STDERR_FILENO); next++)
        failure =
            pass_fd(actions, &lifted, next < (int)spec->fd_count ? spec->fds[next] : -1, next);
    if (!failure && spec->program_fd > 0) {
        TEXT_FORMAT(by_descriptor, "/proc/self/fd/%d", next);
        failure = pass_fd(actions, &lifted, spec->program_fd, next++);
    }
    if (!failure)
        failure = posix_spawn_file_actions_addclosefrom_np(actions, next);
    const char *program = spec->program_fd > 0 ? by_descriptor : argv[0];
    return failure ? failure : posix_spawnp(pid, program, actions, attributes, argv, env);
}

int process_hold(pid_t pid, const char *name, struct process *out, struct err *e)
{
    *out = (struct process){.pid = pid, .pidfd = (int)syscall(SYS_pidfd_open, pid, 0)};
    int result = out->pidfd < 0 ? err_sys(e, "watching %s", name) : 0;
    if (result < 0)
        process_end(out);
    return result;
}

int process_start(const struct process_spec *spec, struct process *out, struct err *e)
{
    if (spec->fd_count >= PROCESS_MAX_FDS)
        return err_set(e, -E2BIG, "too many descriptors for %s", spec->argv[0]);
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
    pid_t pid = 0;
    int failure = spawn(spec, &actions, &attributes, &pid);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure) {
        errno = failure;
        return err_sys(e, "starting %s", spec->argv[0]);
    }
    return process_hold(pid, spec->argv[0], out, e);
}

static int reap(struct process *process)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(process->pid, &status, 0));
    fd_drop(&process->pidfd);
    process->pid = 0;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int process_wait(struct process *process, int64_t deadline, struct err *e)
{
    if (io_wait(process->pidfd, POLLIN, deadline) < 0)
        return err_sys(e, "waiting for process %d", process->pid);
    return reap(process);
}

void process_end(struct process *process)
{
    if (process->pid <= 0)
        return;
    /* Until it is reaped, the pid cannot pass to another process. */
    kill(process->pid, SIGKILL);
    reap(process);
}

int process_run(const struct process_spec *spec, int64_t deadline, struct err *e)
{
    AUTO(process_end) struct process child = {0};
    return process_start(spec, &child, e) < 0 ? err_code(e) : process_wait(&child, deadline, e);
}

static bool find_among(const char *directories, const char *name, char path[static PATH_MAX])
{
    for (const char *at = directories; at && *at;) {
        size_t length = strcspn(at, ":");
        if (*at == '/' && text_format(path, PATH_MAX, "%.*s/%s", (int)length, at, name) &&
            access(path, X_OK) == 0)
            return true;
        at += length + (at[length] == ':');
    }
    return false;
}

int process_find(const char *name, const char *package, const char *first,
                 char path[static PATH_MAX], struct err *e)
{
    if (find_among(first, name, path) || find_among(SYSTEM_PATH, name, path))
        return 0;
    return err_set(e, -ENOENT, "%s is missing; install the package %s", name, package);
}

int process_own_path(char out[static PATH_MAX], struct err *e)
{
    ssize_t length = readlink("/proc/self/exe", out, PATH_MAX - 1);
    if (length < 0)
        return err_sys(e, "finding the running program");
    out[length] = '\0';
    return 0;
}

int process_open_sibling(const char *name, struct err *e)
{
    static const char *const places[] = {"", "/../libexec/firsthand"};
    char directory[PATH_MAX], path[PATH_MAX];
    if (process_own_path(directory, e) < 0)
        return err_code(e);
    char *last_slash = strrchr(directory, '/');
    if (last_slash)
        *last_slash = '\0';
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        TEXT_FORMAT(path, "%s%s/%s", directory, places[i], name);
        int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0)
            return fd;
    }
    return err_set(e, -ENOENT, "%s is missing from %s; build or install Firsthand again", name,
                   directory);
}
