#include "runtime/vm/host_model.h"

#include <fcntl.h>
#include <openssl/sha.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hex.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/host.h"

/* Raise it with any change to the devices that qemu.c gives a VM. */
#define DEVICES_VERSION 1
#define VERSION_TIMEOUT_MS MINUTE_MS

static int describe_vmm(const char *program, struct host_model *out, struct err *e)
{
    AUTO_BUF struct buf text = {0};
    AUTO_FD int output = memfd_create("version", MFD_CLOEXEC);
    if (output < 0)
        return err_sys(e, "asking for QEMU's version");
    const struct process_spec spec = {.argv = (const char *const[]){program, "--version", NULL},
                                      .env = (const char *const[]){NULL},
                                      .fds = (const int[]){-1, output},
                                      .fd_count = 2};
    if (process_run(&spec, clock_steady_ms() + VERSION_TIMEOUT_MS, e) < 0 ||
        lseek(output, 0, SEEK_SET) < 0 || file_read_fd(output, 64 * KIB, &text, e) < 0)
        return err_wrap(e, "asking for QEMU's version");
    const char *version = text_after(buf_text(&text), "QEMU emulator version ");
    if (!version)
        return err_set(e, -EIO, "%s does not say its version", program);
    TEXT_FORMAT(out->vmm, "qemu %.*s, devices %d", (int)strspn(version, "0123456789."), version,
                DEVICES_VERSION);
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

/* The answer is kept until QEMU's file is replaced, since asking takes as long as a resume. */
int host_model_describe(bool under_kvm, struct host_model *out, struct err *e)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct host_model known;
    static struct stat known_file;
    char program[PATH_MAX];
    struct stat file;
    if (host_find_qemu(program, e) < 0)
        return err_code(e);
    if (stat(program, &file) < 0)
        return err_sys(e, "looking at %s", program);
    LOCKED(&lock);
    if (!file_is_same_version(&file, &known_file) &&
        (describe_vmm(program, &known, e) < 0 || describe_cpu(under_kvm, &known, e) < 0))
        return err_code(e);
    known_file = file;
    *out = known;
    return 0;
}
