#include "agent/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "agent/bare_disk.h"
#include "agent/files.h"
#include "agent/processes.h"
#include "agent/trust.h"
#include "agent/user.h"
#include "base/io.h"
#include "base/scope.h"
#include "base/text.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum { STATUS_FD = 3 };

static bool start_reported;

void child_ends_close(struct child_ends *ends)
{
    fd_drop(&ends->status);
    fd_drop(&ends->input);
    fd_drop(&ends->output[0]);
    fd_drop(&ends->output[1]);
}

static int make_pipe(int *reading, int *writing)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    *reading = ends[0];
    *writing = ends[1];
    /* The mode lets any user write to /dev/stdout, which opens the pipe anew. */
    return fchmod(ends[0], 0666);
}

static int connect_pipes(const struct task *task, struct child_ends *ours,
                         struct child_ends *theirs, struct err *e)
{
    if (make_pipe(&theirs->input, &ours->input) < 0 ||
        make_pipe(&ours->output[0], &theirs->output[0]) < 0 ||
        make_pipe(&ours->output[1], &theirs->output[1]) < 0)
        return err_sys(e, "cannot make a pipe");
    if (!(task->flags & OPEN_WITH_INPUT))
        fd_drop(&ours->input);
    else if (task->kind == OPEN_BUILTIN)
        fcntl(ours->input, F_SETPIPE_SZ, WIRE_WINDOW);
    return 0;
}

static int connect_terminal(const struct task *task, struct child_ends *ours,
                            struct child_ends *theirs, struct err *e)
{
    struct winsize size = {.ws_col = task->columns, .ws_row = task->rows};
    int master = ours->output[0] = open("/dev/ptmx", O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (master < 0 || unlockpt(master) < 0 || ioctl(master, TIOCSWINSZ, &size) < 0 ||
        (ours->input = dup(master)) < 0 ||
        (theirs->input = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0 ||
        (theirs->output[0] = dup(theirs->input)) < 0 ||
        (theirs->output[1] = dup(theirs->input)) < 0)
        return err_sys(e, "cannot make a terminal");
    return 0;
}

static void report(const struct child_status *status)
{
    send(STATUS_FD, status, sizeof *status, MSG_NOSIGNAL);
}

void spawn_report_start(void)
{
    report(&(struct child_status){.event = CHILD_STARTED});
    start_reported = true;
}

void spawn_begin_output(void)
{
    spawn_report_start();
    fcntl(STDOUT_FILENO, F_SETPIPE_SZ, WIRE_WINDOW);
}

/* The agent keeps descriptors 0 to 3 open, so no end can be in the way of another. */
static void adopt_ends(const struct child_ends *ends, int kept)
{
    if (dup2(ends->input, STDIN_FILENO) < 0 || dup2(ends->output[0], STDOUT_FILENO) < 0 ||
        dup2(ends->output[1], STDERR_FILENO) < 0 || dup3(ends->status, STATUS_FD, O_CLOEXEC) < 0)
        _exit(126);
    if (kept > STATUS_FD + 1)
        close_range(STATUS_FD + 1, (unsigned)kept - 1, 0);
    closefrom(kept > STATUS_FD ? kept + 1 : STATUS_FD + 1);
}

/* When memory runs out, the kernel should end a command and not the agent. */
static void volunteer_for_oom_killer(void)
{
    AUTO_FD int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0)
        io_write(fd, "500", 3);
}

static void set_account_variables(const struct account *user, const char *spare_home)
{
    setenv("HOME", *user->home ? user->home : spare_home, true);
    if (*user->name) {
        setenv("USER", user->name, true);
        setenv("LOGNAME", user->name, true);
    }
}

static void set_variables(const char **assignments)
{
    for (; *assignments; assignments++)
        putenv((char *)*assignments);
}

static int take_on_identity(const struct task *task, struct account user, struct err *e)
{
    /* A failure shows when the directory is used, and must not keep the sandbox from starting. */
    if (task->flags & OPEN_MAKE_DIRECTORY)
        make_directories(task->cwd, give_to_user, &user, e);
    clearenv();
    setenv("PATH", DEFAULT_PATH, true);
    set_account_variables(&user, task->cwd);
    trust_set_variables();
    set_variables(task->session_env);
    if (task->flags & OPEN_AS_ROOT) {
        if (*user.name)
            setenv("SUDO_USER", user.name, true);
        user_find("0", &user);
        set_account_variables(&user, "/root");
    }
    set_variables(task->own_env);

    if ((task->flags & OPEN_ON_TERMINAL) &&
        (ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0 || fchown(STDIN_FILENO, user.uid, (gid_t)-1) < 0))
        return err_sys(e, "cannot take over the terminal");
    if ((task->flags & OPEN_NO_NEW_PRIVILEGES) && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return err_sys(e, "cannot give up new privileges");
    return user_become(&user, e);
}

static enum wire_fault fault_of(int result)
{
    switch (result) {
    case -ENOENT:
    case -ENOTDIR:
        return FAULT_NO_FILE;
    case -EEXIST:
        return FAULT_FILE_EXISTS;
    case -ENOSPC:
        return FAULT_DISK_FULL;
    default:
        return FAULT_OTHER;
    }
}

static int run_task(const struct task *task, builtin_runner *run_builtin, enum wire_fault *fault,
                    struct err *e)
{
    struct account user;
    char cwd[PATH_MAX];
    if (user_require(task->user, &user, e) < 0 && (task->flags & OPEN_FOR_USER)) {
        *fault = FAULT_NO_USER;
        return err_code(e);
    }
    if (take_on_identity(task, user, e) < 0)
        return err_code(e);
    if (task->kind == OPEN_BUILTIN) {
        int result = run_builtin(task, e);
        *fault = fault_of(result);
        return result;
    }
    if (*task->cwd == '~' && user_resolve_path(&user, task->cwd, cwd, e) < 0)
        return err_code(e);
    if (chdir(*task->cwd == '~' ? cwd : task->cwd) < 0)
        return err_sys(e, "cannot enter the directory %.300s", task->cwd);
    signal(SIGPIPE, SIG_DFL);
    execvp(task->arguments[0], (char *const *)task->arguments);
    *fault = errno == ENOENT || errno == ENOTDIR ? FAULT_NO_PROGRAM : FAULT_OTHER;
    return err_sys(e, "cannot run %.300s", task->arguments[0]);
}

static _Noreturn void be_child(const struct task *task, builtin_runner *run_builtin,
                               const struct child_ends *ends)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setsid();
    processes_mark(task->stream);
    umask(022);
    bool is_roots_builtin = task->kind == OPEN_BUILTIN && (task->flags & OPEN_AS_ROOT);
    adopt_ends(ends, is_roots_builtin ? bare_disk_fd() : -1);
    volunteer_for_oom_killer();

    struct err e;
    struct child_status failure = {.event = CHILD_FAILED};
    if (run_task(task, run_builtin, &failure.fault, &e) == 0)
        _exit(0);
    TEXT_COPY(failure.why, e.text);
    if (start_reported && !(task->flags & OPEN_PASS_OR_FAIL))
        dprintf(STDERR_FILENO, "%s\n", e.text);
    else
        report(&failure);
    _exit(1);
}

int spawn(const struct task *task, builtin_runner *run_builtin, pid_t *pid, struct child_ends *ends,
          struct err *e)
{
    AUTO(child_ends_close) struct child_ends theirs = NO_CHILD_ENDS;
    int status[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, status) < 0)
        return err_sys(e, "cannot make a socket");
    ends->status = status[0];
    theirs.status = status[1];
    if ((task->flags & OPEN_ON_TERMINAL ? connect_terminal(task, ends, &theirs, e)
                                        : connect_pipes(task, ends, &theirs, e)) < 0)
        return err_code(e);

    pid_t child = fork();
    if (child < 0)
        return err_sys(e, "cannot start a process");
    if (child == 0)
        be_child(task, run_builtin, &theirs);
    *pid = child;
    const int ours[] = {ends->status, ends->input, ends->output[0], ends->output[1]};
    for (size_t i = 0; i < COUNT_OF(ours); i++) {
        if (ours[i] >= 0)
            fcntl(ours[i], F_SETFL, O_NONBLOCK);
    }
    return 0;
}
