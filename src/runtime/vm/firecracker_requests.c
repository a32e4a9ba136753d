#include "runtime/vm/firecracker_requests.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/io.h"
#include "base/pause_point.h"
#include "base/text.h"
#include "net/address_plan.h"
#include "runtime/vm/firecracker.h"
#include "runtime/vm/firecracker_sockets.h"

/*
 * A reboot or a panic ends Firecracker, through the keyboard's controller. Its guide to production
 * hosts asks that the serial port be off, so the guest has no console.
 */
#define KERNEL_OPTIONS                                                                             \
    "panic=-1 reboot=k pci=off i8042.noaux i8042.nokbd 8250.nr_uarts=0 no_timer_check "            \
    "tsc=reliable swiotlb=noforce cryptomgr.notests " BOOT_VSOCK_VARIABLE "=1"
#define GUEST_CID 3

/* Requests in a row, of which the first failure sticks. */
struct requests {
    int dir_fd;
    int64_t deadline;
    struct err *e;
    int result;
};

static void ask(struct requests *r, const char *request, json_t *body)
{
    if (r->result == 0)
        r->result = firecracker_call(r->dir_fd, request, body, r->deadline, r->e);
    else
        json_decref(body);
}

static json_t *path_of(int fd)
{
    return json_sprintf(FIRECRACKER_FD_PATH, fd);
}

static json_t *clear_in_ecx(const char *leaf, const char *bitmap)
{
    return json_pack("{ss ss si s[{ss ss}]}", "leaf", leaf, "subleaf", "0x0", "flags", 0,
                     "modifiers", "register", "ecx", "bitmap", bitmap);
}

static void describe_machine(struct requests *r, const struct machine_shape *shape)
{
    ask(r, "PUT /machine-config",
        json_pack("{si si sb}", "vcpu_count", (int)shape->vcpus, "mem_size_mib",
                  (int)shape->memory_mb, "track_dirty_pages", true));
    /* Without vmx and svm, a guest cannot reach KVM's code for nested guests. */
    ask(r, "PUT /cpu-config",
        json_pack("{s[oo]}", "cpuid_modifiers", clear_in_ecx("0x1", "0b0xxxxx"),
                  clear_in_ecx("0x80000001", "0b0xx")));
    ask(r, "PUT /boot-source",
        json_pack("{so so ss}", "kernel_image_path", path_of(FIRECRACKER_FD_KERNEL), "initrd_path",
                  path_of(FIRECRACKER_FD_INITRAMFS), "boot_args", KERNEL_OPTIONS));
}

/* Only with "Writeback" does a guest's fsync reach the disk server. */
static void add_disk(struct requests *r, int index)
{
    char request[32], id[16];
    TEXT_FORMAT(id, "disk%d", index);
    TEXT_FORMAT(request, "PUT /drives/%s", id);
    ask(r, request,
        json_pack("{ss so sb sb ss}", "drive_id", id, "path_on_host",
                  path_of(FIRECRACKER_FD_DISKS + index), "is_root_device", false, "is_read_only",
                  false, "cache_type", "Writeback"));
}

int firecracker_boot(int dir_fd, const struct machine_shape *shape, int64_t deadline, struct err *e)
{
    struct requests r = {dir_fd, deadline, e, 0};
    describe_machine(&r, shape);
    for (uint32_t i = 0; i < shape_disk_count(shape); i++)
        add_disk(&r, (int)i);
    if (shape->network)
        ask(&r, "PUT /network-interfaces/net",
            json_pack("{ss ss ss}", "iface_id", "net", "host_dev_name", ADDRESS_PLAN_GATEWAY_LINK,
                      "guest_mac", ADDRESS_PLAN_GUEST_MAC));
    ask(&r, "PUT /vsock",
        json_pack("{si ss}", "guest_cid", GUEST_CID, "uds_path",
                  FIRECRACKER_DIR "/" FIRECRACKER_VSOCK));
    ask(&r, "PUT /entropy", json_object());
    /* The balloon is never inflated, and has no queue for statistics. */
    ask(&r, "PUT /balloon",
        json_pack("{si sb sb}", "amount_mib", 0, "deflate_on_oom", false, "free_page_reporting",
                  true));
    ask(&r, "PUT /actions", json_pack("{ss}", "action_type", "InstanceStart"));
    return r.result;
}

int firecracker_open_file(int dir_fd, const char *name, struct err *e)
{
    struct stat status;
    AUTO_FD int fd = openat(dir_fd, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return err_sys(e, "opening Firecracker's %s", name);
    return S_ISREG(status.st_mode) ? fd_take(&fd)
                                   : err_set(e, -EPROTO, "Firecracker's %s is no file", name);
}

int firecracker_load(int dir_fd, const struct buf *state, int64_t deadline, struct err *e)
{
    AUTO_FD int file = firecracker_open_file(dir_fd, FIRECRACKER_STATE, e);
    if (file < 0)
        return file;
    if (io_write(file, state->bytes, state->length) < 0)
        return err_sys(e, "giving Firecracker a VM's state");
    json_t *body =
        json_pack("{ss s{ss so} sb}", "snapshot_path", FIRECRACKER_DIR "/" FIRECRACKER_STATE,
                  "mem_backend", "backend_type", "File", "backend_path",
                  path_of(FIRECRACKER_FD_MEMORY), "track_dirty_pages", true);
    return firecracker_call(dir_fd, "PUT /snapshot/load", body, deadline, e);
}

int firecracker_snapshot(int dir_fd, struct buf *state, int64_t deadline, struct err *e)
{
    struct requests r = {dir_fd, deadline, e, 0};
    ask(&r, "PATCH /vm", json_pack("{ss}", "state", "Paused"));
    pause_point("firecracker-paused");
    ask(&r, "PUT /snapshot/create",
        json_pack("{ss ss ss}", "snapshot_type", "Diff", "snapshot_path",
                  FIRECRACKER_DIR "/" FIRECRACKER_STATE, "mem_file_path",
                  FIRECRACKER_DIR "/" FIRECRACKER_DUMP));
    AUTO_FD int file =
        r.result < 0 ? r.result : firecracker_open_file(dir_fd, FIRECRACKER_STATE, e);
    if (file < 0)
        return file;
    return file_read_fd(file, MACHINE_MAX_DEVICE_STATE, state, e) < 0
               ? err_wrap(e, "reading a VM's state")
               : 0;
}

int firecracker_resume(int dir_fd, int64_t deadline, struct err *e)
{
    return firecracker_call(dir_fd, "PATCH /vm", json_pack("{ss}", "state", "Resumed"), deadline,
                            e);
}
