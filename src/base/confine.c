#include "base/confine.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/text.h"

struct call_filter call_filter_new(uint32_t otherwise)
{
    scmp_filter_ctx context = seccomp_init(otherwise);
    return (struct call_filter){context, context ? 0 : -ENOMEM};
}

void call_filter_free(struct call_filter *filter)
{
    if (filter->context)
        seccomp_release(filter->context);
}

void call_filter_set(struct call_filter *filter, enum scmp_filter_attr attribute, uint32_t value)
{
    if (!filter->failure)
        filter->failure = seccomp_attr_set(filter->context, attribute, value);
}

void call_filter_add_rule(struct call_filter *filter, uint32_t action, int call,
                          const struct scmp_arg_cmp *conditions)
{
    unsigned count = 0;
    while (conditions && conditions[count].op)
        count++;
    if (!filter->failure)
        filter->failure = seccomp_rule_add_array(filter->context, action, call, count, conditions);
}

void call_filter_add(struct call_filter *filter, uint32_t action, const char *names)
{
    for (const char *at = names; *at; at += strspn(at, " ")) {
        char name[32];
        size_t length = strcspn(at, " ");
        TEXT_FORMAT(name, "%.*s", (int)length, at);
        at += length;
        int call = seccomp_syscall_resolve_name(name);
        if (call >= 0)
            call_filter_add_rule(filter, action, call, NULL);
    }
}

int call_filter_load(struct call_filter *filter, struct err *e)
{
    errno = -(filter->failure ? filter->failure : seccomp_load(filter->context));
    return errno ? err_sys(e, "installing the system call filter") : 0;
}

int call_filter_export(struct call_filter *filter, struct err *e)
{
    AUTO_FD int program = memfd_create("filter", MFD_CLOEXEC);
    if (program < 0)
        return err_sys(e, "making a file for the system call filter");
    errno = -(filter->failure ? filter->failure : seccomp_export_bpf(filter->context, program));
    return errno ? err_sys(e, "compiling the system call filter") : fd_take(&program);
}

int landlock_version(void)
{
    return (int)syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
}

static bool grant(int ruleset, int fd, uint64_t rights)
{
    struct landlock_path_beneath_attr rule = {.allowed_access = rights, .parent_fd = fd};
    return syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
}

static bool add_file_rule(int ruleset, const struct file_rule *rule, uint64_t rights)
{
    struct stat status;
    if (!rule->path)
        return fstat(rule->fd, &status) == 0 &&
               (!S_ISDIR(status.st_mode) || grant(ruleset, rule->fd, rights));
    AUTO_FD int fd = open(rule->path, O_PATH | O_CLOEXEC);
    if (fd >= 0)
        grant(ruleset, fd, rights);
    return true;
}

int confine_files(uint64_t handled, const struct file_rule *rules, size_t count, struct err *e)
{
    int version = landlock_version();
    handled &= FILES_FIRST_VERSION | (version >= 2 ? FILES_REFER : 0) |
               (version >= 3 ? FILES_TRUNCATE : 0);
    struct landlock_ruleset_attr attributes = {.handled_access_fs = handled};
    AUTO_FD int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return err_sys(e, "asking for Landlock");
    for (const struct file_rule *rule = rules; rule < rules + count; rule++) {
        if (rule->rights && !add_file_rule(ruleset, rule, rule->rights & handled))
            return err_sys(e, "adding a Landlock rule");
    }
    return syscall(SYS_landlock_restrict_self, ruleset, 0) < 0 ? err_sys(e, "applying Landlock")
                                                               : 0;
}
