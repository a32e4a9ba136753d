#include "audit/probe/runner.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/id.h"
#include "base/io.h"
#include "base/process.h"
#include "base/text.h"
#include "command/interrupt.h"
#include "command/output.h"

enum { CHECK_MS = 100, GRACE_MS = 5000, SHOWN_OUTPUT = 2048 };

#define PLAN_START "{\"version\":2,\"alter\":"

/* Unlike the lock that `mark` takes, this one is held throughout, and only probes ask for it. */
static bool claim_marks(int fd)
{
    const struct flock all = {.l_type = F_WRLCK};
    return fcntl(fd, F_OFD_SETLK, &all) == 0 || (errno != EAGAIN && errno != EACCES);
}

int runner_open(struct runner *runner, struct err *e)
{
    AUTO_FD int fd = open(runner->marks_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0)
        return err_sys(e, "opening %s", runner->marks_path);
    if (!claim_marks(fd))
        return err_set(e, -EBUSY, "another probe is using %s", runner->marks_path);
    AUTO_BUF struct buf bytes = {0};
    AUTO(marks_free) struct marks earlier = {0};
    if (file_read_fd(fd, MARKS_MAX_BYTES, &bytes, e) < 0 ||
        marks_parse(&earlier, buf_text(&bytes), bytes.length, e) < 0)
        return err_wrap(e, "%s", runner->marks_path);
    /* A probe that was killed has left its plan behind. */
    const char *plan = earlier.plan ? strstr(buf_text(&bytes), PLAN_START) : NULL;
    runner->own_start = plan ? plan - bytes.bytes : (off_t)bytes.length;
    runner->marks_fd = fd_take(&fd);
    return 0;
}

/* Replaces the probe's lines with `text`. */
static int put_lines(struct runner *runner, const struct buf *text, struct err *e)
{
    int fd = runner->marks_fd, status = 0;
    struct stat now;
    if (flock(fd, LOCK_EX) < 0 || fstat(fd, &now) < 0 ||
        ftruncate(fd, MIN(now.st_size, runner->own_start)) < 0 ||
        io_write(fd, buf_text(text), text->length) < 0)
        status = err_sys(e, "writing %s", runner->marks_path);
    flock(fd, LOCK_UN);
    return status;
}

void runner_close(struct runner *runner)
{
    if (runner->marks_fd >= 0)
        put_lines(runner, &(struct buf){0}, &(struct err){0});
    fd_drop(&runner->marks_fd);
    fd_drop(&runner->output_fd);
}

static int read_answers(struct runner *runner, const struct buf *plan, struct marks *out,
                        struct err *e)
{
    AUTO_BUF struct buf bytes = {0};
    AUTO_FD int fd = open(runner->marks_path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && (flock(fd, LOCK_SH) < 0 || lseek(fd, runner->own_start, SEEK_SET) < 0))
        return err_sys(e, "reading %s", runner->marks_path);
    if (fd >= 0 && file_read_fd(fd, 2 * MARKS_MAX_BYTES, &bytes, e) < 0)
        return err_wrap(e, "%s", runner->marks_path);
    if (!text_after(buf_text(&bytes), plan->bytes))
        return err_set(e, -ESTALE,
                       "the command removed or emptied %s, which tells `audit mark` what to alter; "
                       "keep it outside what the command resets",
                       runner->marks_path);
    return marks_parse(out, bytes.bytes, bytes.length, e) < 0
               ? err_wrap(e, "%s", runner->marks_path)
               : 0;
}

/* The command leads a process group, and may be waiting for others in it. */
static void end_group(struct process *child)
{
    kill(-child->pid, SIGTERM);
    io_wait(child->pidfd, POLLIN, clock_steady_ms() + GRACE_MS);
    kill(-child->pid, SIGKILL);
    process_end(child);
}

static int run_command(struct runner *runner, struct err *e)
{
    /* A pipe would stall a server that the command leaves running, so the output goes to a file. */
    FILE *output = tmpfile();
    fd_drop(&runner->output_fd);
    runner->output_fd = output ? fcntl(fileno(output), F_DUPFD_CLOEXEC, 0) : -1;
    if (!output || fclose(output) != 0 || runner->output_fd < 0)
        return err_sys(e, "making a file for the command's output");
    const int fds[] = {-1, runner->output_fd, runner->output_fd};
    const struct process_spec spec = {(const char *const *)runner->argv, .fds = fds,
                                      .fd_count = COUNT_OF(fds)};
    struct process child = {0};
    if (process_start(&spec, &child, e) < 0)
        return err_code(e);
    int64_t started = clock_steady_ms();
    int status = -ETIMEDOUT;
    while (status == -ETIMEDOUT && !interrupt_count() &&
           clock_steady_ms() - started < runner->timeout_ms)
        status = process_wait(&child, clock_steady_ms() + CHECK_MS, e);
    if (status < 0)
        end_group(&child);
    if (interrupt_count())
        return err_set(e, -EINTR, "interrupted");
    return status == -ETIMEDOUT ? RUN_TIMED_OUT : status;
}

int runner_run(struct runner *runner, json_t *replacements, struct marks *answers, struct err *e)
{
    char id[ID_SIZE];
    id_mint(id, "run");
    AUTO_BUF struct buf plan = {0};
    buf_add_text(&plan, PLAN_START);
    if (replacements)
        json_append(&plan, replacements);
    buf_format(&plan, "%s,\"run\":\"%s\"}\n", replacements ? "" : "{}", id);
    if (buf_check(&plan, e) < 0 || put_lines(runner, &plan, e) < 0)
        return err_code(e);
    int status = run_command(runner, e);
    return status < 0 || read_answers(runner, &plan, answers, e) < 0 ? err_code(e) : status;
}

void runner_show_output(const struct runner *runner)
{
    char end[SHOWN_OUTPUT + 1] = "";
    off_t size = lseek(runner->output_fd, 0, SEEK_END);
    if (pread(runner->output_fd, end, SHOWN_OUTPUT, MAX(size - SHOWN_OUTPUT, 0)) <= 0)
        return;
    for (char *rest, *line = strtok_r(end, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        print_notice("| %s", line);
}
