/*
 * Reads a log of `strace -f`. Only quoted strings are searched, so that no pid, size or address is
 * taken for a mark, and only those of calls that act on them: reading a mark is not using it.
 */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "audit/scan/scan.h"
#include "base/text.h"

/* Each name stands between spaces. */
static const char path_calls[] =
    " open openat openat2 creat stat lstat stat64 lstat64 newfstatat fstatat64 statx statfs access "
    "faccessat faccessat2 readlink readlinkat unlink unlinkat rename renameat renameat2 mkdir "
    "mkdirat rmdir link linkat symlink symlinkat chdir chroot chmod fchmodat chown lchown fchownat "
    "truncate mknod mknodat utimensat mount umount2 open_tree move_mount inotify_add_watch ";
static const char run_calls[] = " execve execveat ";
static const char address_calls[] = " connect bind ";
static const char send_calls[] = " send sendto sendmsg sendmmsg ";
static const char write_calls[] = " write writev ";
static const char socket_makers[] = " socket accept accept4 ";
static const char file_makers[] = " open openat openat2 creat memfd_create ";

struct system_call {
    char name[40]; /* between spaces */
    const char *arguments;
};

static bool is_one_of(const struct system_call *call, const char *names)
{
    return strstr(names, call->name);
}

/* The call's name is the word before the first bracket, whatever prefixes strace added. */
static bool find_call(const char *line, struct system_call *out)
{
    const char *end = line + strcspn(line, "(\""), *resumed = strstr(line, " resumed>");
    if (resumed && resumed < end)
        end = resumed;
    else if (*end != '(')
        return false;
    const char *start = end;
    while (start > line && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
        start--;
    out->arguments = end + 1;
    return start < end && TEXT_FORMAT(out->name, " %.*s ", (int)(end - start), start);
}

/* `at` follows a backslash. Returns where the escape ends. */
static const char *decode_escape(const char *at, struct buf *out)
{
    static const char letters[] = "ntrvf", meanings[] = "\n\t\r\v\f";
    bool is_hex = *at == 'x';
    const char *letter = strchr(letters, *at);
    if (!is_hex && (*at < '0' || *at > '7')) {
        buf_add(out, letter ? meanings + (letter - letters) : at, 1);
        return at + 1;
    }
    char digits[4] = {0}, *end;
    text_copy(digits, is_hex ? 3 : 4, at + is_hex);
    buf_add_u8(out, (uint8_t)strtoul(digits, &end, is_hex ? 16 : 8));
    return at + is_hex + (end - digits);
}

/* `at` follows the opening quotation mark. Returns what follows the closing one. */
static const char *decode_string(const char *at, struct buf *out)
{
    buf_truncate(out, 0);
    for (;;) {
        size_t plain = strcspn(at, "\"\\");
        buf_add(out, at, plain);
        at += plain;
        if (*at != '\\' || !at[1])
            return at + (*at != '\0');
        at = decode_escape(at + 1, out);
    }
}

/* Returns the length of a request line such as "GET /path HTTP/1.1", or 0 for anything else. */
static size_t request_line_length(const char *data)
{
    size_t method = strspn(data, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    bool is_request = method >= 3 && text_after(data + method, " /");
    return is_request ? strcspn(data, "\r\n") : 0;
}

static void scan_strings(struct scan *scan, const char *arguments, enum action action)
{
    AUTO_BUF struct buf string = {0};
    for (const char *at = arguments; (at = strchr(at, '"'));) {
        at = decode_string(at + 1, &string);
        scan->truncated_strings += text_after(at, "...") != NULL;
        size_t request = action == ACTION_SENT ? request_line_length(buf_text(&string)) : 0;
        scan_action(scan, ACTION_REQUESTED, buf_text(&string), request);
        scan_action(scan, action, buf_text(&string) + request, string.length - request);
    }
    scan->failed |= string.failed;
}

/* All callers share one table, since without -y the log does not say which of them are threads. */
static void note_descriptor(struct trace *trace, const char *number, bool is_socket)
{
    unsigned long fd = strtoul(number, NULL, 10);
    if (!isdigit((unsigned char)*number) || fd / 8 >= sizeof trace->is_socket)
        return;
    trace->is_socket[fd / 8] &= (uint8_t) ~(1U << fd % 8);
    trace->is_socket[fd / 8] |= (uint8_t)(is_socket << fd % 8);
}

static bool names_socket(const struct trace *trace, const char *argument)
{
    char *rest;
    unsigned long fd = strtoul(argument, &rest, 10);
    if (*rest == '<')
        return text_after(rest, "<socket:") || text_after(rest, "<TCP") ||
               text_after(rest, "<UDP") || text_after(rest, "<UNIX");
    return fd / 8 < sizeof trace->is_socket && trace->is_socket[fd / 8] >> fd % 8 & 1;
}

void scan_trace_line(struct scan *scan, struct trace *trace, const char *line)
{
    struct system_call call;
    if (!find_call(line, &call))
        return;
    trace->calls++;
    if (is_one_of(&call, path_calls))
        scan_strings(scan, call.arguments, ACTION_OPENED);
    else if (is_one_of(&call, run_calls))
        scan_strings(scan, call.arguments, ACTION_RUN);
    else if (is_one_of(&call, address_calls))
        scan_strings(scan, call.arguments, ACTION_CONNECTED);
    else if (is_one_of(&call, send_calls) ||
             (is_one_of(&call, write_calls) && names_socket(trace, call.arguments)))
        scan_strings(scan, call.arguments, ACTION_SENT);

    const char *result = strrchr(call.arguments, '=');
    bool makes_socket = is_one_of(&call, socket_makers);
    if (result && result[1] == ' ' && (makes_socket || is_one_of(&call, file_makers)))
        note_descriptor(trace, result + 2, makes_socket);
    else if (is_one_of(&call, " close "))
        note_descriptor(trace, call.arguments, false);
}

int scan_trace_file(struct scan *scan, const char *path, struct err *e)
{
    AUTO_FILE FILE *file = fopen(path, "re");
    if (!file)
        return err_sys(e, "opening %s", path);
    struct trace trace = {0};
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; getline(&line, &size, file) >= 0;)
        scan_trace_line(scan, &trace, line);
    if (!feof(file))
        return err_sys(e, "reading %s", path);
    if (trace.calls == 0)
        return err_set(e, -EINVAL,
                       "%s shows no system call; make it with strace -f -y -s 4096 -o %s", path,
                       path);
    return 0;
}
