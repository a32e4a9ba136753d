#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/io.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length);

struct err fuzz_error;
static struct fuzz_target *targets, *chosen;

void fuzz_register(struct fuzz_target *target)
{
    target->next = targets;
    targets = target;
}

void fuzz_fail(const char *file, int line, const char *expected)
{
    fprintf(stderr, "%s:%d: expected %s (last error: %s)\n", file, line, expected, fuzz_error.text);
    abort();
}

void fuzz_seed(const void *bytes, size_t length)
{
    static int count;
    bool seed_is_accepted = chosen->parse(bytes, length);
    EXPECT(seed_is_accepted);
    const char *directory = getenv("FUZZ_WRITE_SEEDS");
    if (!directory)
        return;
    char path[4096];
    TEXT_FORMAT(path, "%s/seed-%d", directory, count++);
    AUTO_FD int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    EXPECT(fd >= 0 && io_write(fd, bytes, length) == 0);
}

void fuzz_seed_from(struct buf *bytes)
{
    fuzz_seed(buf_text(bytes), bytes->length);
    buf_truncate(bytes, 0);
}

char *fuzz_text(const uint8_t *bytes, size_t length)
{
    char *text = strndup((const char *)bytes, length);
    EXPECT(text);
    return text;
}

int fuzz_file(const void *bytes, size_t length)
{
    int fd = memfd_create("fuzz", MFD_CLOEXEC);
    EXPECT(fd >= 0 && io_write_at(fd, bytes, length, 0) == 0);
    return fd;
}

struct keyring *fuzz_keyring(void)
{
    static struct keyring *keyring;
    if (keyring)
        return keyring;
    char path[] = "/tmp/firsthand-fuzz-XXXXXX";
    EXPECT(mkdtemp(path));
    int dir_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    EXPECT(keyring_open(dir_fd, true, &keyring, &fuzz_error) == 0);
    EXPECT(unlinkat(dir_fd, KEYRING_FILE, 0) == 0 && rmdir(path) == 0);
    return keyring;
}

bool same_bytes(const struct buf *a, const void *bytes, size_t length)
{
    return a->length == length && (length == 0 || memcmp(a->bytes, bytes, length) == 0);
}

/* Without a target, it lists them. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    const char *name = getenv("FUZZ_TARGET");
    for (chosen = targets; chosen && !text_equal(chosen->name, name); chosen = chosen->next)
        continue;
    if (!chosen) {
        for (const struct fuzz_target *target = targets; target; target = target->next)
            puts(target->name);
        exit(name && *name ? EXIT_FAILURE : EXIT_SUCCESS);
    }
    chosen->make_seeds();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t length)
{
    chosen->parse(bytes, length);
    return 0;
}
