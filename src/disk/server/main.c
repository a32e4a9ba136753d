/*
 * firsthand-disk: serves one sandbox's disk and makes its snapshots. The daemon starts it.
 *
 * The first thread only waits for its socket to be hung up, so the server ends even in the middle
 * of a request. It never mounts, freezes or syncs the filesystem on the disk, so it is safe to
 * kill.
 */
#include <malloc.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/io.h"
#include "base/log.h"
#include "base/message.h"
#include "base/text.h"
#include "base/units.h"
#include "disk/confine.h"
#include "disk/protocol.h"
#include "disk/server/fuse_file.h"
#include "disk/server/page_copier.h"
#include "disk/shared_memory.h"
#include "snapshot/layout.h"

#define PREDECESSOR_TIMEOUT_MS MINUTE_MS

struct served_disk {
    struct store *project_store, *image_store;
    struct volume *volume;
    struct flusher *flusher;
    struct retry_policy retry;
    struct page_copier copier;
    struct pack_tag tag;
    struct first_blocks *first_blocks;
};

static void send_reply(uint32_t number, int result, const struct err *e,
                       const struct disk_stored *stored)
{
    struct disk_reply message = {.number = number, .code = result, .stored = *stored};
    struct err ignored; /* if the daemon has gone, the first thread has seen that */
    if (result < 0)
        TEXT_COPY(message.text, e->text);
    message_send(DISK_FD_CONTROL, &message, sizeof message, NULL, &ignored);
}

static int store(struct served_disk *server, struct disk_stored *stored, struct err *e)
{
    struct err also;
    int result = volume_store(server->volume, stored, e);
    /* The overlays are now the only copy of what was cut. */
    if (result < 0 && volume_flush(server->volume, &also) < 0)
        log_error("keeping a disk after its snapshot failed: %s", also.text);
    return result;
}

/* A daemon that takes over may ask for what the last one had asked for just before it died. */
static int settle(struct served_disk *server, const struct disk_request *request, struct err *e)
{
    if (memcmp(&server->tag, &request->next_tag, sizeof server->tag) != 0 &&
        volume_settle(server->volume, request->snapshot, request->next_tag, e) < 0)
        return err_code(e);
    server->tag = request->next_tag;
    return 0;
}

static int handle_request(struct served_disk *server, const struct disk_request *request,
                          const struct message_fds *fds, struct disk_stored *stored, struct err *e)
{
    switch (request->kind) {
    case DISK_EXPECT_CUT:
        return 0;
    case DISK_CUT:
        return volume_cut(server->volume, e);
    case DISK_STORE:
        return store(server, stored, e);
    case DISK_SETTLE:
        return settle(server, request, e);
    case DISK_FORGET_PACKS:
        return volume_forget_packs(server->volume, e);
    case DISK_COPY_WRITTEN:
    case DISK_COPY_DUMPED:
        return page_copier_copy_written(&server->copier, server->volume, request, fds, e);
    case DISK_COPY_REST:
        return page_copier_copy_rest(&server->copier, server->volume, request, fds, e);
    }
    return err_set(e, -EINVAL, "the disk server does not know request %d", request->kind);
}

static void *serve_requests(void *context)
{
    struct served_disk *server = context;
    struct disk_request request;
    struct message_fds fds = {0};
    struct err e;
    while (message_receive(DISK_FD_CONTROL, &request, sizeof request, &fds, &e) == sizeof request) {
        struct disk_stored stored = {0};
        flusher_expect_cut(server->flusher, request.kind == DISK_EXPECT_CUT);
        int result = handle_request(server, &request, &fds, &stored, &e);
        message_fds_close(&fds);
        if (request.kind != DISK_EXPECT_CUT)
            send_reply(request.number, result, &e, &stored);
        if (request.kind == DISK_SETTLE && volume_tidy(server->volume, &e) < 0)
            log_error("tidying a disk: %s", e.text);
        flusher_note_use(server->flusher);
    }
    return NULL;
}

/* The server of a killed daemon may still be exiting. The lock is held until this process ends. */
static int lock_overlays(struct err *e)
{
    int64_t deadline = clock_steady_ms() + PREDECESSOR_TIMEOUT_MS;
    AUTO_FD int fd = dir_open(DISK_FD_OVERLAYS, ".", e);
    if (fd < 0)
        return fd;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_steady_ms() > deadline)
            return err_set(e, -EBUSY, "another disk server still holds these overlays");
        clock_sleep_ms(10);
    }
    return fd_take(&fd);
}

static int open_caches(struct volume *volume, struct err *e)
{
    static struct block_sharing sharing;
    if (shared_blocks_open(DISK_FD_IMAGE_CACHE, &sharing.image, e) < 0 ||
        shared_blocks_open(DISK_FD_PROJECT_CACHE, &sharing.project, e) < 0 ||
        !(sharing.missed = shared_memory_map(DISK_FD_MISSED, sizeof *sharing.missed, e)))
        return err_code(e);
    block_cache_share(volume_cache(volume), &sharing);
    return 0;
}

static int open_volume(struct served_disk *server, const struct disk_setup *setup, struct err *e)
{
    char project[STORE_KEY_SIZE], image[STORE_KEY_SIZE];
    layout_packs_prefix(project, setup->parent.project.id);
    layout_packs_prefix(image, setup->parent.image.id);
    struct volume_gauge *gauge = shared_memory_map(DISK_FD_GAUGE, sizeof *gauge, e);
    struct disk_budget *budget = shared_memory_map(DISK_FD_BUDGET, sizeof *budget, e);
    if (!gauge || !budget)
        return err_code(e);
    server->retry = (struct retry_policy){gauge, budget, .full_wait_ms = setup->full_wait_ms};
    if (lock_overlays(e) < 0 ||
        store_adopt(DISK_FD_PROJECT_PACKS, project, &server->project_store, e) < 0 ||
        store_adopt(DISK_FD_IMAGE_PACKS, image, &server->image_store, e) < 0)
        return err_code(e);
    struct volume_spec spec = {
        server->project_store, server->image_store, &setup->parent, setup->tag,
        setup->writer,         DISK_FD_OVERLAYS,    gauge,          budget,
        setup->overdraft,      setup->is_memory};
    server->tag = setup->tag;
    if (volume_open(&spec, &server->volume, e) < 0)
        return err_code(e);
    return setup->has_caches ? open_caches(server->volume, e) : 0;
}

static void *prefetch(void *context)
{
    struct served_disk *server = context;
    block_cache_prefetch(volume_cache(server->volume), &server->first_blocks->expected);
    flusher_note_use(server->flusher);
    return NULL;
}

static int start_prefetching(struct served_disk *server, struct err *e)
{
    pthread_t thread;
    server->first_blocks = shared_memory_map(DISK_FD_FIRST_BLOCKS, sizeof *server->first_blocks, e);
    if (!server->first_blocks)
        return err_code(e);
    block_cache_list_uses(volume_cache(server->volume), &server->first_blocks->used);
    if (pthread_create(&thread, NULL, prefetch, server) == 0)
        pthread_detach(thread);
    return 0;
}

static void setup_wipe(struct disk_setup *setup)
{
    content_source_wipe(&setup->parent);
}

static int start(struct served_disk *server, struct err *e)
{
    AUTO(setup_wipe) struct disk_setup setup = {0};
    int confined = disk_confine(e);
    struct err receiving;
    if (message_receive(DISK_FD_CONTROL, &setup, sizeof setup, NULL, &receiving) != sizeof setup ||
        setup.version != DISK_VERSION)
        return err_set(e, -EPROTO, "firsthand and firsthand-disk are of different builds");
    if (confined < 0 || open_volume(server, &setup, e) < 0)
        return err_code(e);
    if (flusher_start(server->volume, setup.store_ahead, &server->flusher, e) < 0 ||
        (setup.prefetches && start_prefetching(server, e) < 0) ||
        (setup.serve && fuse_file_serve(DISK_FD_FUSE, server->volume, setup.is_memory,
                                        server->flusher, &server->retry, e) < 0))
        return err_code(e);
    pthread_t thread;
    if ((errno = pthread_create(&thread, NULL, serve_requests, server)) != 0)
        return err_sys(e, "starting a thread");
    pthread_detach(thread);
    return 0;
}

static void prepare_process(void)
{
    prctl(PR_SET_NAME, "firsthand-disk"); /* it was run by the number of a descriptor */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A single heap keeps its pages while the disk is busy, and can all be trimmed later. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    mallopt(M_TRIM_THRESHOLD, 64 * MIB);
    /* Other threads may still be using OpenSSL when the process exits. */
    OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT |
                            OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_ADD_ALL_CIPHERS |
                            OPENSSL_INIT_NO_ADD_ALL_DIGESTS,
                        NULL);
}

int main(void)
{
    static struct served_disk server;
    struct stat control;
    if (fstat(DISK_FD_CONTROL, &control) < 0 || !S_ISSOCK(control.st_mode)) {
        fputs("firsthand-disk is started by `firsthand serve`, not by hand\n", stderr);
        return 2;
    }
    prepare_process();
    struct err e;
    int result = start(&server, &e);
    send_reply(0, result, &e, &(struct disk_stored){0});
    if (result < 0)
        return EXIT_FAILURE;
    io_wait(DISK_FD_CONTROL, POLLRDHUP, INT64_MAX);
    if (volume_shut_down(server.volume, &e) < 0) {
        log_error("closing a disk: %s", e.text);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
