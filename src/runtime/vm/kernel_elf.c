#include "runtime/vm/kernel_elf.h"

#include <archive.h>
#include <elf.h>
#include <string.h>

#include "base/reader.h"
#include "base/scope.h"
#include "base/units.h"

#define MAX_KERNEL_SIZE (512 * MIB)

/* These are from the x86 boot protocol, in the kernel's Documentation/arch/x86/boot.rst. */
enum { SECTOR = 512, AT_SETUP_SECTORS = 0x1f1, AT_PAYLOAD_OFFSET = 0x248 };

DEFINE_DROP(struct archive *, archive_read_free)

static struct reader from(const struct buf *image, size_t offset)
{
    struct reader r = rd_over(image->bytes, image->length);
    rd_bytes(&r, offset);
    return r;
}

int kernel_elf_unpack(const struct buf *image, struct buf *out, struct err *e)
{
    struct reader setup = from(image, AT_SETUP_SECTORS), header = from(image, AT_PAYLOAD_OFFSET);
    size_t code_at = (rd_u8(&setup) + (size_t)1) * SECTOR;
    struct reader rest = from(image, code_at + rd_u32(&header));
    /* The payload's last four bytes are the size of what it holds. */
    uint32_t length = rd_u32(&header);
    const void *payload = rd_bytes(&rest, length - sizeof(uint32_t));
    uint32_t size = rd_u32(&rest);
    if (header.failed || rest.failed || size < SELFMAG || size > MAX_KERNEL_SIZE)
        return err_set(e, -ENOEXEC, "the guests' kernel is no bzImage");

    struct archive_entry *entry;
    AUTO(archive_read_free_drop) struct archive *in = archive_read_new();
    char *room = buf_extend(out, size);
    if (!in || !room)
        return err_no_memory(e);
    archive_read_support_filter_all(in);
    archive_read_support_format_raw(in);
    if (archive_read_open_memory(in, payload, length) != ARCHIVE_OK ||
        archive_read_next_header(in, &entry) != ARCHIVE_OK ||
        archive_read_data(in, room, size) != size || memcmp(room, ELFMAG, SELFMAG) != 0)
        return err_set(e, -ENOEXEC, "the guests' kernel cannot be unpacked: %s",
                       archive_error_string(in) ? archive_error_string(in) : "it is no ELF file");
    return 0;
}
