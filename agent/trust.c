#include "agent/trust.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/files.h"
#include "base/file.h"
#include "base/io.h"
#include "base/text.h"
#include "runtime/boot_config.h"

#define OWN_AUTHORITY BOOT_OWN_DIR "/authority.pem"
#define OWN_BUNDLE BOOT_OWN_DIR "/ca-bundle.pem"
#define BUNDLE_MAX_SIZE (16 << 20)
#define CERTIFICATE_END "-----END CERTIFICATE-----"

static const char *const system_bundles[] = {"/etc/ssl/certs/ca-certificates.crt",
                                             "/etc/pki/tls/certs/ca-bundle.crt",
                                             "/etc/ssl/ca-bundle.pem"};
/* Debian's and Red Hat's tools rebuild their lists from these. Programs know Vercel's names. */
static const char *const anchors[] = {"/usr/local/share/ca-certificates/vercel-proxy-ca.crt",
                                      "/etc/pki/ca-trust/source/anchors/vercel-proxy-ca.pem"};

/* Whatever is no file reads as empty. */
static bool load(const char *path, struct buf *out)
{
    struct stat about;
    struct err unreadable;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) &&
           file_read(AT_FDCWD, path, BUNDLE_MAX_SIZE, out, &unreadable) == 0;
}

/* A write that fails is undone. */
static int write_to(const char *path, int how, const char *text, struct err *e)
{
    char directory[PATH_MAX];
    TEXT_COPY(directory, path);
    if (make_directories(dirname(directory), NULL, NULL, e) < 0)
        return err_code(e);
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_NONBLOCK | O_CLOEXEC | how, 0644);
    off_t size = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    if (size >= 0 && io_write(fd, text, strlen(text)) == 0)
        return 0;
    int result = err_sys(e, "writing %s", path);
    return size >= 0 && ftruncate(fd, size) < 0 ? err_sys(e, "putting %s back", path) : result;
}

static void place_anchors(const char *authority)
{
    for (size_t i = 0; i < COUNT_OF(anchors); i++) {
        AUTO_BUF struct buf present = {0};
        struct err ignored;
        if (!load(anchors[i], &present) || !text_equal(buf_text(&present), authority))
            write_to(anchors[i], O_TRUNC, authority, &ignored);
    }
}

/* Returns the path of the system's list, which need not exist. */
static const char *load_system_bundle(struct buf *out)
{
    for (size_t i = 0; i < COUNT_OF(system_bundles); i++) {
        if (load(system_bundles[i], out))
            return system_bundles[i];
    }
    return system_bundles[0];
}

static bool lists_others(const struct buf *bundle, bool lists_ours)
{
    const char *first = strstr(buf_text(bundle), CERTIFICATE_END);
    return first && (!lists_ours || strstr(first + 1, CERTIFICATE_END));
}

/*
 * Our list is a link where it can be, so that it follows what the tenant adds to the system's. It
 * takes the place of programs' own lists, so there is none if the image has no authorities.
 */
int trust_install(const char *authority, bool on_disk, struct err *e)
{
    AUTO_BUF struct buf bundle = {0};
    const char *system = load_system_bundle(&bundle), *draft = OWN_BUNDLE ".new";
    size_t old_length = bundle.length;
    bool is_listed = strstr(buf_text(&bundle), authority);
    bool has_others = lists_others(&bundle, is_listed);
    buf_format(&bundle, "\n%s", authority);
    if (buf_check(&bundle, e) < 0 ||
        (access(OWN_AUTHORITY, F_OK) < 0 && write_to(OWN_AUTHORITY, O_TRUNC, authority, e) < 0))
        return err_code(e);
    if (on_disk) {
        place_anchors(authority);
        is_listed = is_listed || write_to(system, O_APPEND, bundle.bytes + old_length, e) == 0;
    }
    if (!has_others)
        return 0;
    unlink(draft);
    if (!is_listed && write_to(draft, O_TRUNC, bundle.bytes, e) < 0)
        return err_code(e);
    if ((is_listed && symlink(system, draft) < 0) || rename(draft, OWN_BUNDLE) < 0)
        return err_sys(e, "making " OWN_BUNDLE);
    return 0;
}

void trust_set_variables(void)
{
    static const char *const names[] = {"SSL_CERT_FILE",      "CURL_CA_BUNDLE",
                                        "GIT_SSL_CAINFO",     "PIP_CERT",
                                        "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE",
                                        "CARGO_HTTP_CAINFO",  "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"};
    if (access(OWN_AUTHORITY, F_OK) < 0)
        return;
    /* Node, and npm with it, adds this to a list of its own. */
    setenv("NODE_EXTRA_CA_CERTS", OWN_AUTHORITY, true);
    if (access(OWN_BUNDLE, F_OK) < 0)
        return;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        setenv(names[i], OWN_BUNDLE, true);
}
