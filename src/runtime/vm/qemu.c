/*
 * qemu.c: the launcher's half of the QEMU driver. Each argument is constant or a checked number. A
 * change to the devices raises `devices_version` in qemu_driver.c.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "base/clock.h"
#include "base/units.h"
#include "net/address_plan.h"
#include "runtime/host.h"
#include "runtime/launcher/child.h"
#include "runtime/launcher/disk_file.h"
#include "runtime/vm/guest_kernel.h"
#include "runtime/vm/jail.h"

#define MAX_ARGUMENTS (72 + 6 * MACHINE_MAX_DISKS)
#define TRANSLATION_CACHE_MB 128
/* QEMU's own memory, the page tables for the guest's, and the network's helpers. */
#define OVERHEAD_BYTES(memory_bytes) ((256 + TRANSLATION_CACHE_MB) * MIB + (memory_bytes) / 128)
#define MAX_SERVICE_THREADS 160

/* QEMU's descriptors. */
enum {
    FD_MEMORY,
    FD_OUTPUT,
    FD_ERRORS,
    FD_CONSOLE,
    FD_CHANNEL,
    FD_MONITOR,
    FD_KERNEL,
    FD_INITRAMFS,
    FD_TAP,
    FD_DISKS,
    FD_COUNT = FD_DISKS + MACHINE_MAX_DISKS,
};

/* A reboot or a panic ends QEMU. The guest has no keyboard, PCI bus or serial port to look for. */
#define KERNEL_OPTIONS                                                                             \
    "console=hvc0 loglevel=5 panic=-1 reboot=t pci=off i8042.noaux i8042.nokbd 8250.nr_uarts=0 "   \
    "no_timer_check tsc=reliable swiotlb=noforce cryptomgr.notests"
/* An emulated processor does not speculate, and on a busy host it cannot time its own clock. */
#define EMULATED_KERNEL_OPTIONS " mitigations=off nowatchdog tsc_early_khz=%" PRIu32

/* The launcher sets these once, and each supervisor inherits them. */
static char program[PATH_MAX];
static int kernel_fd, initramfs_fd, kernel_head_fd;
static uint32_t tsc_khz;

/* Each word of the line ends at a newline. */
static void add_machine(struct buf *line, const struct supervisor *s, enum start_mode mode)
{
    buf_format(line, "%s\n-nodefaults\n-no-user-config\n-no-reboot\n-display\nnone\n", program);
    buf_add_text(line,
                 "-sandbox\non,obsolete=deny,elevateprivileges=deny,spawn=deny,"
                 "resourcecontrol=deny\n"
                 "-machine\nmicrovm,acpi=on,isa-serial=off,memory-backend=ram,suppress-vmdesc=on\n"
                 "-global\nvirtio-mmio.force-legacy=false\n"
                 /* A state without RAM is written with no such section, and read alike. */
                 "-global\nmigration.send-configuration=off\n");
    if (s->launcher->setup.kvm)
        buf_add_text(line, "-accel\nkvm\n-cpu\nhost,vmx=off,svm=off\n");
    else
        buf_format(line, "-accel\ntcg,tb-size=%d\n-cpu\nWestmere-v1,rdrand=on\n",
                   TRANSLATION_CACHE_MB);
    buf_format(line, "-smp\n%u\n-m\n%uM\n", s->shape.vcpus, s->shape.memory_mb);
    buf_format(line, "-object\nmemory-backend-%s,id=ram,size=%uM,merge=off,dump=off",
               mode == START_COLD ? "ram" : "file", s->shape.memory_mb);
    if (mode != START_COLD)
        buf_format(line, ",mem-path=/proc/self/fd/%d,share=%s", FD_MEMORY,
                   mode == START_TO_SAVE ? "on" : "off");
    buf_add_text(line, mode >= START_RESUMED ? "\n-incoming\ndefer\n-S\n" : "\n");
}

static void add_kernel(struct buf *line, const struct supervisor *s, enum start_mode mode)
{
    if (mode < START_RESUMED)
        buf_format(line, "-initrd\n/proc/self/fd/%d\n", FD_INITRAMFS);
    buf_format(line, "-kernel\n/proc/self/fd/%d\n-append\n%s", FD_KERNEL, KERNEL_OPTIONS);
    if (!s->launcher->setup.kvm)
        buf_format(line, EMULATED_KERNEL_OPTIONS, tsc_khz);
    buf_add_text(line, "\n");
}

static void add_devices(struct buf *line, const struct supervisor *s)
{
    buf_format(line,
               "-chardev\nsocket,id=monitor,fd=%d\n-mon\nchardev=monitor,mode=control\n"
               "-device\nvirtio-serial-device,max_ports=2\n"
               "-chardev\nsocket,id=console,fd=%d\n-device\nvirtconsole,chardev=console\n"
               "-chardev\nsocket,id=channel,fd=%d\n-device\nvirtserialport,chardev=channel,nr=1\n"
               "-device\nvirtio-rng-device\n"
               "-device\nvirtio-balloon-device,free-page-reporting=on\n",
               FD_MONITOR, FD_CONSOLE, FD_CHANNEL);
    if (s->shape.network)
        buf_format(line,
                   "-netdev\ntap,id=net,fd=%d\n"
                   "-device\nvirtio-net-device,netdev=net,mac=" ADDRESS_PLAN_GUEST_MAC "\n",
                   FD_TAP);
}

/* The format is always named, so QEMU never looks at a disk's content to guess it. */
static void add_disk(struct buf *line, const struct supervisor *s, unsigned i)
{
    if (s->shape.blank)
        buf_format(line, "-blockdev\ndriver=null-co,read-zeroes=on,size=%" PRIu64,
                   s->shape.disk_sizes[i]);
    else
        buf_format(line,
                   "-add-fd\nfd=%u,set=%u\n-blockdev\ndriver=raw,cache.direct=on,file.driver=file,"
                   "file.filename=/dev/fdset/%u,file.locking=off",
                   FD_DISKS + i, i, i);
    buf_format(line,
               ",discard=unmap,node-name=disk%u\n-device\nvirtio-blk-device,drive=disk%u,"
               "logical_block_size=4096,physical_block_size=4096,werror=report,rerror=report\n",
               i, i);
}

static int run(struct supervisor *s, enum start_mode mode, const int fds[static FD_COUNT],
               struct err *e)
{
    AUTO_BUF struct buf line = {0};
    add_machine(&line, s, mode);
    add_kernel(&line, s, mode);
    add_devices(&line, s);
    for (unsigned i = 0; i < shape_disk_count(&s->shape); i++)
        add_disk(&line, s, i);
    if (buf_check(&line, e) < 0)
        return err_code(e);
    const char *argv[MAX_ARGUMENTS + 1] = {0};
    char *rest = line.bytes;
    for (size_t i = 0; i < MAX_ARGUMENTS && *rest; i++)
        argv[i] = strsep(&rest, "\n");
    struct jail jail = {.supervisor = s, .supervisor_pid = getpid(), .mode = mode};
    struct child_spec spec = {.argv = argv,
                              .fds = fds,
                              .fd_count = FD_COUNT,
                              .cgroup = &s->slot.cgroup,
                              .confine = qemu_jail_enter,
                              .context = &jail};
    return child_start_vmm(s, &spec, e);
}

/* One end goes to the daemon and the other to QEMU. */
static int connect_ends(struct message_fds *daemon, struct message_fds *qemu, struct err *e)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return err_sys(e, "making a socket for QEMU");
    daemon->fd[daemon->count++] = ends[0];
    qemu->fd[qemu->count++] = ends[1];
    return 0;
}

static int start(struct supervisor *s, const struct supervisor_request *request,
                 const struct message_fds *given, struct message_fds *out, struct err *e)
{
    enum start_mode mode = request->start_mode;
    if (child_check_start_mode(s, request, given, e) < 0)
        return err_code(e);
    AUTO(message_fds_close) struct message_fds sockets = {0}, disks = {0};
    while (sockets.count < 2) {
        if (connect_ends(out, &sockets, e) < 0)
            return err_code(e);
    }
    for (size_t i = 0; !s->shape.blank && i < shape_disk_count(&s->shape); i++) {
        if ((disks.fd[disks.count++] = disk_file_open(s->disk_mounts[i], e)) < 0)
            return err_code(e);
    }
    int fds[FD_COUNT] = {[FD_MEMORY] = given->count ? given->fd[0] : STDIN_FILENO,
                         [FD_OUTPUT] = s->console,
                         [FD_ERRORS] = s->console,
                         [FD_CONSOLE] = s->console,
                         [FD_CHANNEL] = sockets.fd[1],
                         [FD_MONITOR] = sockets.fd[0],
                         [FD_KERNEL] = mode < START_RESUMED ? kernel_fd : kernel_head_fd,
                         [FD_INITRAMFS] = initramfs_fd,
                         [FD_TAP] = s->shape.network ? s->tap : -1};
    for (size_t i = 0; i < MACHINE_MAX_DISKS; i++)
        fds[FD_DISKS + i] = i < disks.count ? disks.fd[i] : -1;
    return run(s, mode, fds, e);
}

static int prepare(struct supervisor *s, struct err *e)
{
    return s->network ? network_attach_tap(s->network, &s->tap, e) : 0;
}

/*
 * The first write to a page of a saved VM fills that page in the file as well as copying it. On a
 * disk the file's page can be dropped again; on tmpfs it stays, and is charged to this QEMU.
 */
static struct cgroup_limits limits(const struct supervisor *s)
{
    const struct machine_shape *shape = &s->shape;
    uint64_t memory = shape->memory_mb * MIB;
    uint64_t saved_copy = s->launcher->data_in_memory ? memory : 0;
    return (struct cgroup_limits){.memory_bytes = memory + saved_copy + OVERHEAD_BYTES(memory),
                                  .cpus = shape->vcpus,
                                  .processes =
                                      shape->vcpus + MAX_SERVICE_THREADS + PROXY_MAX_CONNECTIONS};
}

#ifdef __x86_64__
#define read_cycles() __builtin_ia32_rdtsc()
#else
#define read_cycles() UINT64_C(0)
#endif

struct clock_pair {
    uint64_t cycles, nanoseconds;
};

/* Reads both clocks several times, and returns the pair that was read closest together. */
static struct clock_pair read_both_clocks(void)
{
    struct clock_pair best = {0};
    uint64_t least_gap = UINT64_MAX;
    for (int attempt = 0; attempt < 16; attempt++) {
        struct timespec now;
        uint64_t before = read_cycles();
        clock_gettime(CLOCK_MONOTONIC, &now);
        uint64_t gap = read_cycles() - before;
        if (gap < least_gap) {
            least_gap = gap;
            best.cycles = before + gap / 2;
            best.nanoseconds = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
        }
    }
    return best;
}

/* An emulated guest's cycle counter is the host's. */
static uint32_t measure_tsc_khz(void)
{
    struct clock_pair first = read_both_clocks();
    clock_sleep_ms(20);
    struct clock_pair last = read_both_clocks();
    return (uint32_t)((double)(last.cycles - first.cycles) * 1e6 /
                      (double)(last.nanoseconds - first.nanoseconds));
}

static int set_up(const struct launcher *launcher, int *programs, struct err *e)
{
    char found[PATH_MAX];
    if (host_find_qemu(found, e) < 0 || !realpath(found, program))
        return err_set(e, -ENOENT, QEMU_PROGRAM " is missing");
    kernel_fd = fd_take(&programs[0]);
    initramfs_fd = fd_take(&programs[1]);
    kernel_head_fd = fd_take(&programs[2]);
    tsc_khz = launcher->setup.kvm ? 0 : measure_tsc_khz();
    return 0;
}

const struct launcher_driver qemu_launcher_driver = {
    .vmm = "QEMU",
    .saves_machines = true,
    .shows_memory = true,
    .program_count = GUEST_KERNEL_FILES,
    .set_up = set_up,
    .prepare = prepare,
    .limits = limits,
    .start = start,
};
