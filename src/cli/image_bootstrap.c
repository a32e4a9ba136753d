/* firsthand image bootstrap, which runs the recipes in images/ wherever they were installed. */
#include <signal.h>
#include <string.h>

#include "api/vercel/stock_images.h"
#include "base/buf.h"
#include "base/process.h"
#include "base/text.h"
#include "command/command.h"

static int find_script(const char *program, char out[static PATH_MAX], struct err *e)
{
    /* The recipes are either installed, or in the checkout that holds the build directory. */
    static const char *const places[] = {"../share/firsthand/images", "../images"};
    int directory = (int)(strrchr(program, '/') - program);
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (text_format(out, PATH_MAX, "%.*s/%s/install-default", directory, program, places[i]) &&
            access(out, X_OK) == 0)
            return 0;
    }
    return err_set(e, -ENOENT, "the recipes are missing from %.*s/%s; install Firsthand again",
                   directory, program, places[0]);
}

static void add_word(struct buf *words, const char *word)
{
    buf_add(words, &word, sizeof word);
}

static int bootstrap(const struct call *call, struct err *e)
{
    static const char *const valued[] = {"--disk-size", "--data-dir", "--node", "--python"};
    static const char *const switches[] = {"--busybox", "--code-interpreter", "--json"};
    char program[PATH_MAX], script[PATH_MAX];
    AUTO_BUF struct buf words = {0};
    if (process_own_path(program, e) < 0 || find_script(program, script, e) < 0)
        return err_code(e);
    add_word(&words, script);
    /* A stock name says which version it needs. A flag comes later, and so overrides that. */
    const struct image_alias alias = stock_image_alias(call->operands[0]);
    if (*alias.version) {
        add_word(&words, text_equal(alias.tool, "node") ? "--node" : "--python");
        add_word(&words, alias.version);
    }
    const char *package;
    for (size_t i = 0; (package = call_value_at(call, "package", i)); i++) {
        add_word(&words, "--package");
        add_word(&words, package);
    }
    if (call->operand_count > 0) {
        add_word(&words, "--name");
        add_word(&words, call->operands[0]);
    }
    for (size_t i = 0; i < COUNT_OF(valued); i++) {
        if (call_has(call, valued[i] + 2)) {
            add_word(&words, valued[i]);
            add_word(&words, call_value(call, valued[i] + 2));
        }
    }
    for (size_t i = 0; i < COUNT_OF(switches); i++) {
        if (call_has(call, switches[i] + 2))
            add_word(&words, switches[i]);
    }
    add_word(&words, NULL);
    if (buf_check(&words, e) < 0)
        return err_code(e);
    signal(SIGPIPE, SIG_DFL);
    if (setenv("FIRSTHAND", program, 1) == 0)
        execv(script, (char *const *)words.bytes);
    return err_sys(e, "running %s", script);
}

static const struct flag bootstrap_flags[] = {
    {"busybox", .help = "only BusyBox, which needs no network"},
    {"code-interpreter", .help = "add a server that runs cells; named code-interpreter-v1"},
    {"node", "VERSION", .help = "Node's major version (default 24)"},
    {"python", "VERSION", .help = "Python's version (default 3.13)"},
    {"package", "NAME", .help = "add a Debian package, such as docker.io (repeatable)",
     .repeatable = true},
    {"disk-size", "SIZE", .help = "the size of each sandbox's disk (default 32G)"},
    FLAG_DATA_DIR,
    FLAG_JSON,
    {0},
};

static const struct command bootstrap_commands[] = {
    {.name = "image bootstrap",
     .operands = "[NAME]",
     .summary = "Build and add the default image: Debian with Node, Python and gcc",
     .details = "It is named \"default\" unless NAME is given. mmdebstrap builds it from a Debian\n"
                "mirror, which takes a minute or two. A stock name such as node22 or\n"
                "vercel/sandbox/python:3.14 gets that version.",
     .flags = {bootstrap_flags},
     .max_operands = 1,
     .run = bootstrap},
    {0},
};
REGISTER_COMMANDS(bootstrap_commands);
