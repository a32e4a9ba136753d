#include "sandbox/machine_disks.h"

#include "base/log.h"
#include "project/quota.h"

int refuse_guest_written(const char *what, struct err *e)
{
    return err_refuse(e, -EINVAL, REFUSED_WRITER_MISMATCH,
                      "%s was written by a guest kernel, and the container runtime would mount it "
                      "in the host's; start it on a host with the vm runtime",
                      what);
}

/* The signed record decides, so that no edit of a row can bring such a disk to the host. */
int machine_check_source(struct service *service, const struct project_row *project,
                         const struct source *source, struct err *e)
{
    if (source->record.writer == WRITER_GUEST_KERNEL &&
        !runtime_traits(service->runtime)->guest_writes_disks)
        return refuse_guest_written(source->shown_as, e);
    return quota_check(project, QUOTA_DISK_SIZE, (int64_t)source->record.root.disk_size, e);
}

int machine_assemble(struct service *service, struct machine_spec *spec,
                     const struct working_disk_spec *wanted, size_t count, struct machine **machine,
                     struct working_disk *disks, struct err *e)
{
    for (size_t i = 0; i < count; i++)
        spec->disk_sizes[i] = wanted[i].parent->record.root.disk_size;
    if (machine_reserve(service->runtime, spec, machine, e) < 0)
        return err_code(e);
    for (size_t i = 0; i < count; i++) {
        /* Only the server may keep the connection, or its death would hang the guest's I/O. */
        AUTO_FD int fuse_fd = -1;
        if (machine_take_disk(*machine, i, &fuse_fd, e) < 0 ||
            working_disk_open(service, &wanted[i], fuse_fd, &disks[i], e) < 0 ||
            machine_adopt_disk_server(*machine, disk_server_pid(disks[i].server), e) < 0)
            return err_code(e);
    }
    return 0;
}

/* A tenant can leave a disk that does not mount. That is no fault of the server's, and recurs. */
int machine_boot(struct machine *machine, const struct source *source, int *channel_fd,
                 struct err *e)
{
    if (machine_start(machine, channel_fd, e) >= 0)
        return 0;
    int code = e->code;
    if (e->reason ||
        (code != -EIO && code != -EINVAL && code != -EUCLEAN && code != -EBADMSG && code != -EROFS))
        return err_code(e);
    log_warning("starting from %s: %s", source->content.name, e->text);
    return err_refuse(
        e, -EINVAL, REFUSED_SNAPSHOT_DAMAGED,
        "the disk of %s does not mount; `firsthand snapshot verify` tells whether its "
        "stored blocks are whole",
        source->content.name);
}

void machine_take_apart(struct machine **machine, struct working_disk *disks, size_t count)
{
    /* The machine goes first, because unmounting needs the disk servers to reply. */
    if (*machine)
        machine_destroy(TAKE(*machine));
    for (size_t i = 0; i < count; i++)
        working_disk_close(&disks[i]);
}