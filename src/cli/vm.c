/* vm.c: firsthand vm prepare. */
#include <stdio.h>

#include "command/output.h"
#include "runtime/vm/guest_kernel.h"

static int prepare(const struct call *call, struct err *e)
{
    static const struct column columns[] = {
        {.heading = "kernel", .key = "release"}, {.heading = "kept in", .key = "directory"}, {0}};
    struct guest_kernel kernel;
    bool packaged = call_has(call, "download"), replace = packaged || call_has(call, "update");
    bool is_there = guest_kernel_find(&kernel, e) == 0;
    replace |= is_there && !kernel.has_optional_modules;
    if (replace || !is_there)
        fputs("Fetching a kernel for microVMs...\n", stderr);
    if (guest_kernel_prepare(packaged ? KERNEL_PACKAGED : KERNEL_ANY, replace, &kernel, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *result =
        json_pack("{ss ss}", "release", kernel.release, "directory", kernel.directory);
    return result ? print_result(call, columns, result, e) : err_no_memory(e);
}

static const struct flag prepare_flags[] = {
    {"update", .help = "replace the kernel that was prepared before"},
    {"download", .help = "the same, and ignore the kernels in /boot"},
    FLAG_JSON,
    {0},
};

static const struct command commands[] = {
    {
        .name = "vm prepare",
        .summary = "Fetch the kernel that microVMs boot",
        .details =
            "Takes a kernel from /boot, or else has apt download the distribution's kernel\n"
            "for virtual machines. Nothing is installed, and root is not needed. The kernel\n"
            "and its drivers are kept in /var/cache/firsthand for root, in\n"
            "~/.cache/firsthand for others, or in $FIRSTHAND_KERNEL_DIR. A daemon makes the\n"
            "initramfs from them when it starts.",
        .flags = {prepare_flags},
        .run = prepare,
    },
    {0},
};

REGISTER_COMMANDS(commands);
