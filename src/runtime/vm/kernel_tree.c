/* kernel_tree.c: a kernel and its drivers, from an installed system or from unpacked packages. */
#include <archive.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <fts.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <zstd.h>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "runtime/boot_config.h"
#include "runtime/vm/cpio.h"
#include "runtime/vm/kernel_source.h"

#define MAX_FILE_SIZE (256 * MIB)
#define MAX_MODULES 512
#define MODULE_NAME_SIZE 64

static const char *const drivers[] = {"virtio_mmio", "virtio_console", "virtio_blk",
                                      "virtio_net",  "virtio_rng",     "ext4"};

/* What container engines, FUSE, VPNs, `ss` and Firecracker's channel ask for. A kernel need not
 * have them all. */
static const char optional_modules[] =
    "overlay fuse loop squashfs tun veth dummy macvlan ipvlan vxlan bridge br_netfilter xfrm_user "
    "binfmt_misc inet_diag tcp_diag udp_diag unix_diag nf_tables nf_nat nf_conntrack "
    "nf_conntrack_netlink nft_chain_nat nft_compat nft_counter nft_ct nft_fib* nft_limit nft_log "
    "nft_masq nft_nat nft_redir nft_reject* ip_tables ip6_tables iptable_* ip6table_* ipt_REJECT "
    "ip6t_REJECT xt_CHECKSUM xt_CT xt_MASQUERADE xt_REDIRECT xt_TCPMSS xt_addrtype xt_comment "
    "xt_connmark xt_conntrack xt_mark xt_multiport xt_nat xt_owner xt_physdev xt_set xt_state "
    "xt_statistic xt_tcpudp ip_set_hash_net " BOOT_VSOCK_MODULE;

DEFINE_DROP(FTS *, fts_close)
DEFINE_DROP(struct archive *, archive_read_free)

struct module_search {
    char directory[PATH_MAX];
    struct buf built_in; /* modules.builtin */
    char seen[MAX_MODULES][MODULE_NAME_SIZE];
    unsigned seen_count, added_count;
    struct buf *archive;
    struct buf *index; /* NULL while it gathers the drivers, which every VM loads */
};

/* Whether the file is NAME.ko, perhaps compressed. In module names '-' and '_' are the same. */
static bool file_is_module(const char *file, const char *name)
{
    for (; *name; file++, name++) {
        if (*file != *name && !(*file && strchr("-_", *file) && strchr("-_", *name)))
            return false;
    }
    return text_after(file, ".ko");
}

static bool is_built_in(const struct module_search *c, const char *name)
{
    for (const char *at = buf_text(&c->built_in); (at = strchr(at, '/'));) {
        if (file_is_module(++at, name))
            return true;
    }
    return false;
}

static int read_decompressed(const char *path, struct buf *out, struct err *e)
{
    struct archive_entry *entry;
    AUTO(archive_read_free_drop) struct archive *in = archive_read_new();
    if (!in)
        return err_no_memory(e);
    archive_read_support_filter_all(in);
    archive_read_support_format_raw(in);
    la_ssize_t count = -1;
    if (archive_read_open_filename(in, path, 64 * KIB) == ARCHIVE_OK &&
        archive_read_next_header(in, &entry) == ARCHIVE_OK) {
        char chunk[16384];
        while ((count = archive_read_data(in, chunk, sizeof chunk)) > 0)
            buf_add(out, chunk, (size_t)count);
    }
    return count < 0 ? err_set(e, -EIO, "reading %s: %s", path, archive_error_string(in))
                     : buf_check(out, e);
}

static int read_module(struct module_search *c, const char *name, struct buf *out, struct err *e)
{
    AUTO(fts_close_drop)
    FTS *walk = fts_open((char *[]){c->directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (entry->fts_info == FTS_F && file_is_module(entry->fts_name, name))
            return read_decompressed(entry->fts_path, out, e);
    }
    return err_set(e, -ENOENT, "%s has no module %s", c->directory, name);
}

/* Returns the value of the next "key=value" text in the module's description, or NULL. */
static const char *next_field(const struct buf *module, const char *after, const char *key)
{
    const char *end = buf_text(module) + module->length;
    for (const char *at = after ? after : buf_text(module);
         (at = memmem(at, (size_t)(end - at), key, strlen(key))); at++) {
        if (at > module->bytes && at[-1] == '\0')
            return at + strlen(key);
    }
    return NULL;
}

static int add_optional(struct module_search *c, const char *name, const char *needs,
                        const struct buf *module, struct err *e)
{
    enum { LEVEL = 15 };
    char path[sizeof BOOT_OPTIONAL_MODULES + MODULE_NAME_SIZE];
    AUTO_BUF struct buf packed = {0};
    size_t line_at = c->index->length;
    buf_format(c->index, "%s %s", name, needs);
    for (const char *alias = NULL; (alias = next_field(module, alias, "alias="));) {
        if (!strpbrk(alias, " \n"))
            buf_format(c->index, " %s", alias);
    }
    buf_add_u8(c->index, '\n');
    if (c->index->failed || !buf_extend(&packed, ZSTD_compressBound(module->length)))
        return err_no_memory(e);
    module_name_normalise(c->index->bytes + line_at);
    size_t size = ZSTD_compress(packed.bytes, packed.length, module->bytes, module->length, LEVEL);
    if (ZSTD_isError(size))
        return err_set(e, -EIO, "compressing %s: %s", name, ZSTD_getErrorName(size));
    buf_truncate(&packed, size);
    TEXT_FORMAT(path, BOOT_OPTIONAL_MODULES "/%s", name);
    module_name_normalise(strchr(path, '/'));
    cpio_add(c->archive, path, S_IFREG | 0444, &packed);
    return 0;
}

/* A package has no modules.dep until it is installed, so dependencies come from each module. */
static int add_module(struct module_search *c, const char *name, struct err *e)
{
    char file[MODULE_NAME_SIZE];
    TEXT_FORMAT(file, "%s.ko", name);
    for (unsigned i = 0; i < c->seen_count; i++) {
        if (file_is_module(file, c->seen[i]))
            return 0;
    }
    if (is_built_in(c, name))
        return 0;
    if (c->seen_count == MAX_MODULES)
        return err_set(e, -E2BIG, "the drivers need more than %d modules", MAX_MODULES);
    text_copy(c->seen[c->seen_count++], MODULE_NAME_SIZE, name);

    AUTO_BUF struct buf module = {0};
    if (read_module(c, name, &module, e) < 0)
        return err_code(e);
    char needs[512], path[32];
    const char *field = next_field(&module, NULL, "depends=");
    field = field ? field : "";
    TEXT_COPY(needs, field);
    for (char *rest = needs, *need; (need = strsep(&rest, ",")) && *need;) {
        if (add_module(c, need, e) < 0)
            return err_code(e);
    }
    if (c->index)
        return add_optional(c, name, field, &module, e);
    TEXT_FORMAT(path, BOOT_MODULES "/%u", c->added_count++);
    cpio_add(c->archive, path, S_IFREG | 0400, &module);
    return 0;
}

static bool is_optional(const char *name)
{
    char patterns[sizeof optional_modules];
    TEXT_COPY(patterns, optional_modules);
    for (char *rest = patterns, *pattern; (pattern = strsep(&rest, " "));) {
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

static int collect_optional_modules(struct module_search *c, struct buf *archive, struct err *e)
{
    AUTO_BUF struct buf index = {0};
    AUTO(fts_close_drop)
    FTS *walk = fts_open((char *[]){c->directory, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    c->archive = archive;
    c->index = &index;
    cpio_add(archive, BOOT_OPTIONAL_MODULES, S_IFDIR | 0755, NULL);
    int result = 0;
    for (const FTSENT *entry; result == 0 && walk && (entry = fts_read(walk));) {
        char name[MODULE_NAME_SIZE];
        const char *suffix = strstr(entry->fts_name, ".ko");
        if (entry->fts_info == FTS_F && suffix &&
            TEXT_FORMAT(name, "%.*s", (int)(suffix - entry->fts_name), entry->fts_name) &&
            is_optional(name))
            result = add_module(c, name, e);
    }
    c->index = NULL;
    cpio_add(archive, BOOT_OPTIONAL_MODULES "/" BOOT_MODULE_INDEX, S_IFREG | 0444, &index);
    cpio_end(archive);
    return result < 0 ? result : buf_check(archive, e);
}

static int collect_modules(const char *root, struct kernel_files *out, struct err *e)
{
    struct module_search c = {.archive = &out->modules};
    char list[PATH_MAX];
    TEXT_FORMAT(c.directory, "%s/usr/lib/modules/%s", root, out->release);
    if (access(c.directory, F_OK) < 0)
        TEXT_FORMAT(c.directory, "%s/lib/modules/%s", root, out->release);
    TEXT_FORMAT(list, "%s/modules.builtin", c.directory);
    cpio_add(c.archive, BOOT_MODULES, S_IFDIR | 0700, NULL);
    int result = file_read(AT_FDCWD, list, MAX_FILE_SIZE, &c.built_in, e);
    for (size_t i = 0; i < COUNT_OF(drivers) && result == 0; i++)
        result = add_module(&c, drivers[i], e);
    /* A kernel without this one works, but keeps all the memory that it has ever used. */
    if (result == 0 && (result = add_module(&c, "virtio_balloon", e)) == -ENOENT)
        result = 0;
    /* Some kernels' ext4 loads this module at a mount, without listing it as a dependency. */
    if (result == 0 && (result = add_module(&c, "crc32c_generic", e)) == -ENOENT)
        result = 0;
    cpio_end(&out->modules);
    if (result == 0)
        result = collect_optional_modules(&c, &out->optional_modules, e);
    buf_free(&c.built_in);
    return result < 0 ? result : buf_check(&out->modules, e);
}

static int best_first(const void *left, const void *right)
{
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    int by_kind = !!strstr(b, "-cloud-") - !!strstr(a, "-cloud-");
    return by_kind ? by_kind : strverscmp(b, a);
}

int kernel_from_tree(const char *root, struct kernel_files *out, struct err *e)
{
    char pattern[PATH_MAX];
    AUTO(globfree) glob_t found = {0};
    TEXT_FORMAT(pattern, "%s/boot/vmlinuz-*", root);
    if (glob(pattern, 0, NULL, &found) != 0)
        return err_set(e, -ENOENT, "there is no kernel in %s/boot", root);
    qsort(found.gl_pathv, found.gl_pathc, sizeof *found.gl_pathv, best_first);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        kernel_files_free(out);
        TEXT_COPY(out->release, found.gl_pathv[i] + strlen(pattern) - 1);
        if (file_read(AT_FDCWD, found.gl_pathv[i], MAX_FILE_SIZE, &out->image, e) == 0 &&
            collect_modules(root, out, e) == 0)
            return 0;
    }
    return err_code(e);
}

void kernel_files_free(struct kernel_files *files)
{
    buf_free(&files->image);
    buf_free(&files->modules);
    buf_free(&files->optional_modules);
}
