#include "agent/vm_channel.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "agent/modprobe.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"

#define DEVICE_TIMEOUT_MS MINUTE_MS

static int port = -1, listener = -1;

/* Ports appear a moment after their driver, and are numbered after the device they are on. */
static int open_port(struct err *e)
{
    enum { MAX_VIRTIO_DEVICES = 8 };
    for (int64_t end = clock_steady_ms() + DEVICE_TIMEOUT_MS; clock_steady_ms() < end;) {
        for (unsigned device = 0; device < MAX_VIRTIO_DEVICES; device++) {
            char path[32];
            TEXT_FORMAT(path, "/dev/vport%up1", device);
            if ((port = open(path, O_RDWR | O_CLOEXEC)) >= 0)
                return 0;
        }
        clock_sleep_ms(2);
    }
    return err_set(e, -ENODEV, "there is no channel to the host");
}

static int listen_on_vsock(struct err *e)
{
    const struct sockaddr_vm address = {
        .svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_ANY, .svm_port = BOOT_VSOCK_PORT};
    /* A kernel that has the driver built in comes with no such module. */
    if (modprobe_at_boot(BOOT_VSOCK_MODULE, e) < 0 && e->code != -ENOENT)
        return err_code(e);
    listener = socket(AF_VSOCK, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (const void *)&address, sizeof address) < 0 ||
        listen(listener, 1) < 0)
        return err_sys(e, "listening for the host");
    return 0;
}

int vm_channel_set_up(struct err *e)
{
    return getenv(BOOT_VSOCK_VARIABLE) ? listen_on_vsock(e) : open_port(e);
}

int vm_channel_take(struct err *e)
{
    struct sockaddr_vm peer = {0};
    if (listener < 0)
        return port >= 0 ? fd_take(&port) : err_set(e, -EPIPE, "the channel to the host has ended");
    AUTO_FD int channel = accept4(listener, (void *)&peer, &(socklen_t){sizeof peer}, SOCK_CLOEXEC);
    if (channel < 0)
        return err_sys(e, "accepting the host's connection");
    return peer.svm_cid == VMADDR_CID_HOST ? fd_take(&channel)
                                           : err_set(e, -EPERM, "only the host may connect");
}

int vm_channel_listener(void)
{
    return listener;
}
