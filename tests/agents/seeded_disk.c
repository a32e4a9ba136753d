/*
 * The real disk server, with a seeded choice before each reply to the daemon: the honest reply,
 * a wrong one, silence or death. It stands for a server that its guest has taken over.
 *
 * Its seed lies in seeds/PROJECT beside the data directory, followed by a number that tells one
 * server of a run from another. Without that file it is honest. It names each lie in the log.
 */
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

#include "base/message.h"
#include "disk/protocol.h"
#include "snapshot/missed_blocks.h"
#include "tests/agents/seed.h"

/* From store/projects/PROJECT/packs in the data directory. */
#define SEEDS "../../../../../seeds/"

int real_send(int socket, const void *bytes, size_t length, const struct message_fds *fds,
              struct err *e) __asm__("__real_message_send");
int seeded_send(int socket, const void *bytes, size_t length, const struct message_fds *fds,
                struct err *e) __asm__("__wrap_message_send");
ssize_t real_receive(int socket, void *out, size_t size, struct message_fds *fds,
                     struct err *e) __asm__("__real_message_receive");
ssize_t seeded_receive(int socket, void *out, size_t size, struct message_fds *fds,
                       struct err *e) __asm__("__wrap_message_receive");

static struct seed seed;
static uint64_t dice;
static char project[ID_SIZE];
static const char *phase = "setup";
static struct volume_gauge *gauge;
static struct missed_blocks *missed;

/* This runs before the server confines itself, while it can still read the seed. */
__attribute__((constructor)) static void find_seed(void)
{
    char link[32], packs[PATH_MAX] = "", path[sizeof SEEDS + ID_SIZE];
    TEXT_FORMAT(link, "/proc/self/fd/%d", DISK_FD_PROJECT_PACKS);
    const char *id = readlink(link, packs, sizeof packs - 1) > 0 ? strstr(packs, "/prj_") : NULL;
    if (!id)
        return;
    TEXT_FORMAT(project, "%.*s", (int)strcspn(id + 1, "/"), id + 1);
    TEXT_FORMAT(path, SEEDS "%s", project);
    seed = seed_read(DISK_FD_PROJECT_PACKS, path);
    dice = seed_mix(seed_mix(seed.number, 0), seed.variant);
    gauge = mmap(NULL, sizeof *gauge, PROT_READ | PROT_WRITE, MAP_SHARED, DISK_FD_GAUGE, 0);
    missed = mmap(NULL, sizeof *missed, PROT_READ | PROT_WRITE, MAP_SHARED, DISK_FD_MISSED, 0);
    if (gauge == MAP_FAILED)
        abort();
}

static uint64_t wild_number(void)
{
    static const uint64_t numbers[] = {
        0, 1, BLOCK_BYTES, 7654321987, UINT64_C(1) << 40, INT64_MAX, UINT64_C(1) << 63, UINT64_MAX};
    return numbers[seed_draw(&dice, COUNT_OF(numbers))];
}

struct message {
    struct disk_reply reply;
    size_t length;
};

static void other_writer(struct message *message)
{
    enum writer *writer = &message->reply.stored.writer;
    *writer = *writer == WRITER_HOST_KERNEL ? WRITER_GUEST_KERNEL : WRITER_HOST_KERNEL;
}

static void unknown_writer(struct message *message)
{
    message->reply.stored.writer = (enum writer)(seed_draw(&dice, 2) ? 2 : 0x7fffffff);
}

static void wild_size(struct message *message)
{
    message->reply.stored.root.own_bytes = wild_number();
}

static void plausible_size(struct message *message)
{
    message->reply.stored.root.own_bytes += BLOCK_BYTES;
}

static void wild_disk_size(struct message *message)
{
    message->reply.stored.root.disk_size = wild_number();
}

static void wild_pack_bytes(struct message *message)
{
    message->reply.stored.pack_bytes = wild_number();
}

static void false_gauge(struct message *message)
{
    gauge->bytes = wild_number();
    gauge->failed_reads = wild_number();
    gauge->tag = wild_number();
}

static void false_misses(struct message *message)
{
    if (missed == MAP_FAILED)
        return;
    for (size_t i = 0; i < 64; i++) {
        struct ref *ref = &missed->refs[i];
        *ref = (struct ref){.locator = message->reply.stored.root.locator};
        ref->locator.origin = seed_draw(&dice, 4);
        ref->locator.entry = seed_draw(&dice, 8);
    }
    missed->count = (uint32_t)wild_number();
}

static void false_open_bytes(struct message *message)
{
    gauge->open_bytes = wild_number();
    gauge->open_packs_stamp = wild_number();
}

static void false_failures(struct message *message)
{
    _Atomic uint64_t *counts[] = {&gauge->failed_changes, &gauge->refused_changes,
                                  &gauge->out_of_space};
    *counts[seed_draw(&dice, COUNT_OF(counts))] = wild_number();
}

static void wrong_hash(struct message *message)
{
    message->reply.stored.root.hash[seed_draw(&dice, HASH_BYTES)] ^= 1;
}

static void wrong_locator(struct message *message)
{
    struct locator *locator = &message->reply.stored.root.locator;
    if (seed_draw(&dice, 2))
        locator->origin = seed_draw(&dice, 2) ? ORIGIN_BASE : 0x7f;
    else
        locator->entry ^= 1 + seed_draw(&dice, 5000);
}

static void wrong_code(struct message *message)
{
    static const int codes[] = {-EIO,    -ENOSPC, -EBADMSG, -EMEDIUMTYPE,
                                -ENOENT, -EAGAIN, -ESTALE,  -EALREADY,
                                -EDQUOT, 1,       INT_MAX,  INT_MIN};
    struct disk_reply *reply = &message->reply;
    reply->code = codes[seed_draw(&dice, COUNT_OF(codes))];
    memset(reply->text, '\n', sizeof reply->text);
    memcpy(reply->text, OFFERED_ID, sizeof OFFERED_ID - 1);
}

static void cut_short(struct message *message)
{
    message->length = 1 + seed_draw(&dice, message->length - 1);
}

static void fall_silent(struct message *message)
{
    seed_fall_silent(&seed);
}

static void die(struct message *message)
{
    struct err e;
    if (seed_draw(&dice, 2))
        real_send(DISK_FD_CONTROL, &message->reply, message->length, NULL, &e);
    _exit(EXIT_FAILURE);
}

static const struct lie {
    const char *name;
    void (*tell)(struct message *message);
    bool is_about_store; /* It changes a field that only the reply of a store has. */
    bool may_fail;       /* The daemon cannot just go by what it knows itself. */
} lies[] = {
    {"other-writer", other_writer, true, false},
    {"unknown-writer", unknown_writer, true, false},
    {"wild-size", wild_size, true, false},
    {"plausible-size", plausible_size, true, false},
    {"wild-disk-size", wild_disk_size, true, false},
    {"wild-pack-bytes", wild_pack_bytes, true, false},
    {"wrong-hash", wrong_hash, true, true},
    {"wrong-locator", wrong_locator, true, true},
    {"false-gauge", false_gauge, false, false},
    {"false-misses", false_misses, false, false},
    {"false-open-bytes", false_open_bytes, false, true},
    {"false-failures", false_failures, false, true},
    {"wrong-code", wrong_code, false, true},
    {"cut-short", cut_short, false, true},
    {"silent", fall_silent, false, true},
    {"dead", die, false, true},
};

int seeded_send(int socket, const void *bytes, size_t length, const struct message_fds *fds,
                struct err *e)
{
    if (!seed.is_set || socket != DISK_FD_CONTROL || length != sizeof(struct disk_reply))
        return real_send(socket, bytes, length, fds, e);
    struct message message = {*(const struct disk_reply *)bytes, length};
    bool is_store = text_equal(phase, "store");
    const struct lie *lie = &lies[seed_draw(&dice, COUNT_OF(lies))];
    if (is_store ? seed_draw(&dice, 4) != 0 : seed_draw(&dice, 4) == 0 && !lie->is_about_store) {
        char line[160];
        TEXT_FORMAT(line, "disk server of %s %s: lie=%s/report/%s \n", project,
                    lie->may_fail ? "fails" : "misleads", phase, lie->name);
        if (write(STDERR_FILENO, line, strlen(line)) < 0)
            abort();
        lie->tell(&message);
    }
    return real_send(socket, &message.reply, message.length, fds, e);
}

ssize_t seeded_receive(int socket, void *out, size_t size, struct message_fds *fds, struct err *e)
{
    ssize_t length = real_receive(socket, out, size, fds, e);
    if (socket == DISK_FD_CONTROL && length == sizeof(struct disk_request)) {
        const struct disk_request *request = out;
        static const char *const phases[] = {[DISK_EXPECT_CUT] = "hint",
                                             [DISK_CUT] = "cut",
                                             [DISK_STORE] = "store",
                                             [DISK_SETTLE] = "settle",
                                             [DISK_FORGET_PACKS] = "forget"};
        phase = phases[request->kind];
    }
    return length;
}
