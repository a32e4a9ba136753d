#include "command/screen.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <termios.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

/* These switch to the alternate screen and hide the cursor, and undo both. */
#define ENTER "\033[?1049h\033[?25l"
#define LEAVE "\033[?25h\033[?1049l"
#define HOME "\033[H"
#define WIPE_LINE "\033[K"

/* The signals that end or suspend a program, and that a person or a crash is likely to send. */
static const int leaving_signals[] = {SIGINT,  SIGTERM, SIGHUP,  SIGQUIT, SIGTSTP, SIGALRM,
                                      SIGUSR1, SIGUSR2, SIGABRT, SIGSEGV, SIGBUS};

/* Signal handlers read these. The first three are set before any handler is. */
static struct termios found;
static bool has_keyboard;
static struct sigaction earlier[COUNT_OF(leaving_signals)];
static volatile sig_atomic_t needs_drawing;

static void take_terminal(void)
{
    struct termios by_key = found;
    by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    by_key.c_cc[VMIN] = 1;
    by_key.c_cc[VTIME] = 0;
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &by_key);
    io_write(STDOUT_FILENO, ENTER, strlen(ENTER));
    needs_drawing = true;
}

/* A job in the background has given it back already, and would be stopped for touching it. */
static void give_terminal_back(void)
{
    pid_t foreground = tcgetpgrp(STDOUT_FILENO);
    if (foreground > 0 && foreground != getpgrp())
        return;
    if (has_keyboard)
        tcsetattr(STDIN_FILENO, TCSANOW, &found);
    io_write(STDOUT_FILENO, LEAVE, strlen(LEAVE));
}

/* This acts at once, so that a request that hangs cannot keep the terminal. */
static void on_leaving(int number)
{
    int saved = errno;
    struct sigaction ours;
    give_terminal_back();
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(number);
    /* Only a program that was suspended gets here. */
    sigaction(number, &ours, NULL);
    take_terminal();
    errno = saved;
}

static void on_resize(int number)
{
    needs_drawing = true;
}

bool screen_is_available(void)
{
    return isatty(STDOUT_FILENO) && !text_equal(getenv("TERM"), "dumb");
}

void screen_open(void)
{
    const struct sigaction leaving = {.sa_handler = on_leaving,
                                      .sa_flags = SA_NODEFER | SA_RESTART};
    has_keyboard = tcgetattr(STDIN_FILENO, &found) == 0;
    for (size_t i = 0; i < COUNT_OF(leaving_signals); i++) {
        if (sigaction(leaving_signals[i], NULL, &earlier[i]) == 0 &&
            earlier[i].sa_handler != SIG_IGN)
            sigaction(leaving_signals[i], &leaving, NULL);
    }
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = on_resize, .sa_flags = SA_RESTART}, NULL);
    take_terminal();
}

void screen_close(void)
{
    give_terminal_back();
    for (size_t i = 0; i < COUNT_OF(leaving_signals); i++)
        sigaction(leaving_signals[i], &earlier[i], NULL);
}

struct screen_size screen_size(void)
{
    struct winsize window = {0};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
    return (struct screen_size){window.ws_col ? window.ws_col : 80,
                                window.ws_row ? window.ws_row : 24};
}

int screen_draw(const char *lines, struct err *e)
{
    AUTO_BUF struct buf frame = {0};
    struct screen_size size = screen_size();
    buf_add_text(&frame, HOME);
    for (size_t row = 0; row < size.rows; row++) {
        size_t length = strcspn(lines, "\n");
        /* The wipe comes first, since after a full line it would take the last character too. */
        buf_add_text(&frame, row ? "\r\n" WIPE_LINE : WIPE_LINE);
        buf_add(&frame, lines, MIN(length, size.columns));
        lines += length + (lines[length] != '\0');
    }
    if (buf_check(&frame, e) < 0)
        return err_code(e);
    return io_write(STDOUT_FILENO, frame.bytes, frame.length) < 0
               ? err_sys(e, "writing to the terminal")
               : 0;
}

/* Signals are let in only during the wait itself, so that none comes just before it unnoticed. */
static bool await_input(int64_t duration)
{
    sigset_t all, usual;
    struct pollfd keyboard = {.fd = has_keyboard ? STDIN_FILENO : -1, .events = POLLIN};
    struct timespec timeout = {duration / SECOND_MS, duration % SECOND_MS * 1000 * 1000};
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    bool has_input = !needs_drawing && ppoll(&keyboard, 1, &timeout, &usual) > 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
    return has_input;
}

int screen_await_key(int64_t deadline)
{
    for (int64_t now; (now = clock_steady_ms()) < deadline;) {
        unsigned char key;
        if (await_input(deadline - now)) {
            if (read(STDIN_FILENO, &key, 1) == 1)
                return key;
            clock_sleep_ms(deadline - now); /* the terminal has gone, as the next draw will find */
        } else if (needs_drawing) {
            needs_drawing = false;
            return SCREEN_NEEDS_DRAWING;
        }
    }
    return SCREEN_TIMED_OUT;
}
