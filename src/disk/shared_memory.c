#include "disk/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/scope.h"

int shared_memory_make(const char *name, size_t size, struct err *e)
{
    AUTO_FD int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || ftruncate(fd, (off_t)size) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
        return err_sys(e, "making a %s", name);
    return fd_take(&fd);
}

void *shared_memory_map(int fd, size_t size, struct err *e)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory != MAP_FAILED)
        return memory;
    (void)err_sys(e, "mapping shared memory");
    return NULL;
}
