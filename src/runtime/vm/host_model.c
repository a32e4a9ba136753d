#include "runtime/vm/host_model.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/file.h"
#include "base/hex.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/host.h"

static int describe_vmm(const struct vmm *vmm, const char *program, struct host_model *out,
                        struct err *e)
{
    char version[HOST_VERSION_SIZE], linux_series[32] = "";
    struct utsname system;
    if (host_ask_version(program, vmm->version_follows, version, e) < 0 ||
        (vmm->check_version && vmm->check_version(program, version, e) < 0))
        return err_code(e);
    if (vmm->needs_same_linux && uname(&system) == 0) {
        char *rest;
        unsigned long major = strtoul(system.release, &rest, 10);
        TEXT_FORMAT(linux_series, " on Linux %lu.%lu", major, strtoul(rest + !!*rest, NULL, 10));
    }
    TEXT_FORMAT(out->vmm, "%s %s%s, devices %u", vmm->name, version, linux_series,
                vmm->devices_version);
    return 0;
}

/* An emulated guest has a fixed processor, but counts time by the cycles of the host's. */
static int describe_cpu(bool under_kvm, struct host_model *out, struct err *e)
{
    static const char *const labels[] = {"\nvendor_id\t", "\ncpu family\t", "\nmodel\t",
                                         "\nmodel name\t", "\nflags\t"};
    AUTO_BUF struct buf processors = {0}, chosen = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char digits[HEX_SIZE(16)];
    if (file_read(AT_FDCWD, "/proc/cpuinfo", 16 * MIB, &processors, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < COUNT_OF(labels) - !under_kvm; i++) {
        const char *line = strstr(buf_text(&processors), labels[i]);
        if (line)
            buf_add(&chosen, line, 1 + strcspn(line + 1, "\n"));
    }
    if (chosen.failed || !SHA256((const uint8_t *)buf_text(&chosen), chosen.length, digest))
        return err_no_memory(e);
    TEXT_FORMAT(out->cpu, "%s %s", under_kvm ? "kvm" : "emulated", hex_encode(digits, digest, 16));
    return 0;
}

/* The answer is kept until the VMM's file is replaced, since asking takes as long as a resume. */
int host_model_describe(const struct vmm *vmm, bool under_kvm, struct host_model *out,
                        struct err *e)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct host_model known;
    static struct stat known_file;
    char program[PATH_MAX];
    struct stat file;
    if (vmm->find(program, e) < 0)
        return err_code(e);
    if (stat(program, &file) < 0)
        return err_sys(e, "looking at %s", program);
    LOCKED(&lock);
    if (!file_is_same_version(&file, &known_file) &&
        (describe_vmm(vmm, program, &known, e) < 0 || describe_cpu(under_kvm, &known, e) < 0))
        return err_code(e);
    known_file = file;
    *out = known;
    return 0;
}
