/* doctor.c: firsthand doctor, which says what this machine can run and what it lacks. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/doctor_trial.h"
#include "command/output.h"
#include "net/network.h"
#include "runtime/host.h"
#include "runtime/runtime.h"
#include "runtime/vm/firecracker_program.h"
#include "runtime/vm/guest_kernel.h"

static int check_programs(struct err *e)
{
    static const char *const names[] = {"firsthand-launcher", "firsthand-disk", "firsthand-fetch",
                                        "firsthand-proxy", "firsthand-agent"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FD int program = process_open_sibling(names[i], e);
        if (program < 0)
            return program;
    }
    return 0;
}

static int check_guest_kernel(struct err *e)
{
    struct guest_kernel kernel;
    return guest_kernel_find(&kernel, e);
}

static int check_guest_modules(struct err *e)
{
    struct guest_kernel kernel;
    return guest_kernel_find(&kernel, e) < 0 ? err_code(e) : guest_kernel_check_modules(&kernel, e);
}

static int check_qemu_confinement(struct err *e)
{
    if (geteuid() == 0)
        return 0;
    return err_set(
        e, -EPERM,
        "without root QEMU runs as you, with no uid, namespaces or cgroup of its own, so "
        "its own use of the host's CPU and memory has no limit");
}

/* Returns false too if the file cannot be read. */
static bool file_has(const char *path, const char *text)
{
    struct err unreadable;
    AUTO_BUF struct buf content = {0};
    file_read(AT_FDCWD, path, 64 * KIB, &content, &unreadable);
    return strstr(buf_text(&content), text);
}

/* Firecracker's guide to production hosts asks for these two. */
static int check_smt(struct err *e)
{
    if (!file_has("/sys/devices/system/cpu/smt/active", "1"))
        return 0;
    return err_set(e, -EPERM,
                   "two guests can share a core, and spy on each other there; boot with nosmt");
}

static int check_swap(struct err *e)
{
    if (!file_has("/proc/swaps", "\n/"))
        return 0;
    return err_set(e, -EPERM,
                   "guests' data can be left behind in swap; turn it off, or encrypt it");
}

static int check_mke2fs(struct err *e)
{
    return host_check_program("mke2fs", "e2fsprogs", e);
}

static int check_skopeo(struct err *e)
{
    return host_check_program("skopeo", "skopeo", e);
}

static const struct doctor_check {
    const char *name;
    int (*run)(struct err *e);
    const char *concerns; /* a runtime or a VMM, or NULL for all */
    bool needed;
    const char *when_well;
} checks[] = {
    {"programs", check_programs, NULL, true, "the launcher, disk server and agent are here"},
    {"linux", host_check_kernel_version, NULL, true, "the kernel is recent enough"},
    {"fuse", host_check_fuse, NULL, true, "disks can be served"},
    {"containers", host_check_container, "container", true,
     "root, loop devices and cgroups are available"},
    {"qemu", host_check_qemu, "qemu", true, "it is installed"},
    {"firecracker", firecracker_check_program, "firecracker", true,
     "it is installed, and recent enough"},
    {"firecracker jail", firecracker_check_root, "firecracker", true,
     "it gets a uid, namespaces and a cgroup of its own"},
    {"guest kernel", check_guest_kernel, "vm", true, "it is prepared"},
    {"guest modules", check_guest_modules, "vm", false, "Docker and FUSE can work in microVMs"},
    {"kvm", host_check_kvm, "qemu", false, "microVMs run on the hardware"},
    {"kvm", host_check_kvm, "firecracker", true, "microVMs run on the hardware"},
    {"smt", check_smt, "firecracker", false, "no two guests share a core"},
    {"swap", check_swap, "firecracker", false, "no guest's memory is written to swap"},
    {"qemu confinement", check_qemu_confinement, "qemu", false,
     "QEMU gets a uid, namespaces and a cgroup of its own"},
    {"landlock", host_check_landlock, NULL, false,
     "disk servers and VMMs see only their own files"},
    {"network", network_probe, NULL, false, "sandboxes can have a network, with policies"},
    {"ping", host_check_ping, NULL, false, "sandboxes with a network can ping"},
    {"image import", check_mke2fs, NULL, false, "images' disks can be formatted"},
    {"image pull", check_skopeo, NULL, false, "images can be pulled from registries"},
};

static void add_row(json_t *rows, const char *name, const char *status, const char *detail)
{
    json_array_append_new(rows, json_pack("{ss ss so}", "name", name, "status", status, "detail",
                                          json_string_lossy(detail, strlen(detail))));
}

/*
 * Adds a row for each check of the runtime, and with `show_all` for those of the others that serve
 * could pick. False if the runtime cannot work.
 */
static bool run_checks(const struct runtime_traits *traits, bool show_all, json_t *rows)
{
    bool ready = true;
    for (const struct doctor_check *check = checks; check < checks + COUNT_OF(checks); check++) {
        bool applies = !check->concerns || text_equal(check->concerns, traits->name) ||
                       text_equal(check->concerns, traits->vmm);
        if (!applies && (!show_all || text_equal(check->concerns, "firecracker")))
            continue;
        struct err lack;
        bool well = check->run(&lack) == 0, needed = check->needed && applies;
        ready &= well || !needed;
        const char *status = well ? "ok" : needed ? "missing" : "warning";
        add_row(rows, check->name, status, well ? check->when_well : lack.text);
    }
    return ready;
}

/* Every part may be present and still refuse to work, which only a real start shows. */
static bool check_sandbox(const struct runtime_traits *traits, json_t *rows)
{
    struct err failure;
    AUTO_BUF struct buf log = {0};
    char program[PATH_MAX], detail[PATH_MAX + 64];
    const struct runtime_choice chosen = {traits->name, traits->vmm};
    if (runtime_name_program(chosen, program, &failure) < 0 ||
        doctor_try_sandbox(chosen, &log, &failure) < 0) {
        add_row(rows, "sandbox", "missing", failure.text);
        if (log.length > 0)
            fprintf(stderr, "The log of the daemon that tried a sandbox:\n%s\n", buf_text(&log));
        return false;
    }
    TEXT_FORMAT(detail, "one was started%s%s, and removed", *program ? " with " : "", program);
    add_row(rows, "sandbox", "ok", detail);
    return true;
}

static int print_report(const json_t *report, struct err *e)
{
    static const struct column columns[] = {{.heading = "check", .key = "name"},
                                            {.heading = "status", .key = "status"},
                                            {.heading = "detail", .key = "detail"},
                                            {0}};
    if (print_table(columns, json_object_get(report, "checks"), e) < 0)
        return err_code(e);
    if (json_flag(report, "ready"))
        printf("\nReady for the %s runtime: %s.\n", json_text(report, "runtime"),
               json_text(report, "explanation"));
    else
        printf("\nNot ready: the %s runtime cannot start a sandbox. See the rows marked missing.\n",
               json_text(report, "runtime"));
    return 0;
}

static int doctor(const struct call *call, struct err *e)
{
    const struct runtime_choice wanted = {call_value(call, "runtime"), call_value(call, "vmm")};
    struct runtime_traits traits = {0};
    if (runtime_choose(wanted, &traits, e) < 0 && !traits.name)
        return err_wrong_call(
            e, "--runtime is vm or container, and a vm's --vmm is qemu or firecracker");
    AUTO_JSON json_t *rows = json_array();
    bool ready =
        run_checks(&traits, !wanted.name && !wanted.vmm, rows) && check_sandbox(&traits, rows);
    AUTO_JSON json_t *report =
        json_pack("{sb ss sb ss sO}", "ready", ready, "runtime", traits.name, "hardwareIsolation",
                  traits.hardware_isolation, "explanation", traits.explanation, "checks", rows);
    if (!report)
        return err_no_memory(e);
    if ((call_has(call, "json") ? print_json(report, e) : print_report(report, e)) < 0)
        return err_code(e);
    return ready ? 0 : EXIT_FINDING;
}

static const struct flag doctor_flags[] = {
    {.name = "runtime",
     .value = "NAME",
     .help = "check for vm or container, not for the one that serve would pick"},
    {.name = "vmm",
     .value = "NAME",
     .help = "check for microVMs under qemu (the default) or firecracker"},
    FLAG_JSON,
    {0},
};

static const struct command commands[] = {
    {
        .name = "doctor",
        .summary = "Say what this machine can run, and what it lacks",
        .details = "Run it as the user that will run `firsthand serve`. If nothing is missing, it\n"
                   "starts one sandbox on a temporary daemon of its own, in $TMPDIR or /tmp, and\n"
                   "removes both. The exit status is 0 only if that sandbox started. A warning\n"
                   "names something that would make sandboxes safer or more useful.",
        .flags = {doctor_flags},
        .run = doctor,
    },
    {0},
};

REGISTER_COMMANDS(commands);
