/* Only the periodic job fills, empties or frees anything, so the lock guards only the lists. */
#include "catalog/shared_caches.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/text.h"
#include "disk/shared_memory.h"
#include "service/jobs.h"
#include "snapshot/layout.h"
#include "snapshot/missed_blocks.h"
#include "snapshot/pack_reader.h"
#include "snapshot/shared_blocks.h"

#define FILL_EVERY_MS 250
#define LONGEST_WAIT_MS (5 * SECOND_MS)
#define KEEP_ENDED_USER_MS (10 * SECOND_MS)
#define KEEP_UNUSED_CACHE_MS (10 * MINUTE_MS)

/* Each user in turn has so many blocks fetched. */
enum { BATCH_BLOCKS = 32 };
enum { MAX_UNUSED_CACHES = 64 };

struct project_cache {
    struct project_cache *next;
    char project[ID_SIZE];
    struct shared_blocks *blocks;
    unsigned users;
    int64_t used_at;
    atomic_bool is_forgotten;
};

struct cache_user {
    struct cache_user *next;
    struct shared_caches *caches;
    struct project_cache *own;
    struct content_source source;
    struct missed_blocks *missed;
    uint32_t taken, last_listed;
    int64_t listed_at, quiet_at; /* when its list was last seen to grow, and to have rested */
    _Atomic int64_t ended_at;
};

struct shared_caches {
    pthread_mutex_t lock;
    struct shared_blocks *images;
    struct project_cache *projects; /* the one that a server last started with comes first */
    struct cache_user *users;
};

/* Base images have half of the room. Projects share the rest, and one may take half of that. */
static uint64_t half_room(const struct service *service)
{
    return service->config.block_cache_bytes / 2;
}

int shared_caches_open(struct service *service, struct err *e)
{
    if (service_add_state(service, shared_caches, e) < 0)
        return err_code(e);
    return half_room(service)
               ? shared_blocks_make(half_room(service), &service->shared_caches->images, e)
               : 0;
}

static int hold_own(struct service *service, struct cache_user *user, struct err *e)
{
    struct project_cache **link = &user->caches->projects;
    while (*link && !text_equal((*link)->project, user->source.project.id))
        link = &(*link)->next;
    struct project_cache *cache = *link;
    if (cache) {
        *link = cache->next;
    } else {
        AUTO_FREE struct project_cache *made = calloc(1, sizeof *made);
        if (!made)
            return err_no_memory(e);
        if (shared_blocks_make(half_room(service) / 2, &made->blocks, e) < 0)
            return err_code(e);
        TEXT_COPY(made->project, user->source.project.id);
        cache = TAKE(made);
    }
    cache->users++;
    cache->next = user->caches->projects;
    user->own = user->caches->projects = cache;
    return 0;
}

static void user_free(struct cache_user *user)
{
    if (user->missed)
        munmap(user->missed, sizeof *user->missed);
    content_source_wipe(&user->source);
    free(user);
}
DEFINE_DROP(struct cache_user *, user_free)

int cache_user_add(struct service *service, const struct content_source *source,
                   struct cache_user **out, struct disk_caches *fds, struct err *e)
{
    struct shared_caches *caches = service->shared_caches;
    if (!caches->images)
        return 0;
    AUTO(user_free_drop) struct cache_user *user = malloc(sizeof *user);
    if (!user)
        return err_no_memory(e);
    *user = (struct cache_user){.caches = caches, .source = *source, .quiet_at = clock_steady_ms()};
    AUTO_FD int missed = shared_memory_make("list of missed blocks", sizeof *user->missed, e);
    if (missed < 0 || !(user->missed = shared_memory_map(missed, sizeof *user->missed, e)))
        return err_code(e);
    LOCKED(&caches->lock);
    if (hold_own(service, user, e) < 0)
        return err_code(e);
    *fds = (struct disk_caches){true, shared_blocks_reading_fd(caches->images),
                                shared_blocks_reading_fd(user->own->blocks), fd_take(&missed)};
    user->next = caches->users;
    *out = caches->users = TAKE(user);
    return 0;
}

void cache_user_end(struct cache_user *user)
{
    user->ended_at = clock_steady_ms();
}

struct message_fds cache_user_lend(const struct cache_user *user)
{
    if (!user)
        return (struct message_fds){0};
    return (struct message_fds){{shared_blocks_writing_fd(user->caches->images),
                                 shared_blocks_writing_fd(user->own->blocks)},
                                2};
}

void shared_caches_empty_lent(const struct message_fds *fds)
{
    for (size_t i = 0; i < fds->count; i++)
        shared_blocks_empty_by_fd(fds->fd[i]);
}

void shared_caches_forget_project(struct service *service, const char *project)
{
    LOCKED(&service->shared_caches->lock);
    for (struct project_cache *cache = service->shared_caches->projects; cache;
         cache = cache->next) {
        if (text_equal(cache->project, project))
            cache->is_forgotten = true;
    }
}

struct cache_sizes shared_caches_measure(struct service *service)
{
    struct shared_caches *caches = service->shared_caches;
    struct cache_sizes sizes = {.images = caches->images ? shared_blocks_bytes(caches->images) : 0};
    LOCKED(&caches->lock);
    for (const struct project_cache *cache = caches->projects; cache; cache = cache->next)
        sizes.projects += shared_blocks_bytes(cache->blocks);
    return sizes;
}

static uint32_t count_untaken(const struct cache_user *user)
{
    uint32_t listed = user->missed->count;
    listed = MIN(listed, MAX_MISSED_BLOCKS);
    return listed > user->taken && !user->own->is_forgotten ? listed - user->taken : 0;
}

static struct shared_blocks *cache_for(const struct cache_user *user, const struct ref *ref)
{
    enum origin origin = ref->locator.origin;
    return origin == ORIGIN_BASE  ? user->caches->images
           : origin == ORIGIN_OWN ? user->own->blocks
                                  : NULL;
}

static int open_share(struct store *store, const struct owner *owner, struct store **out,
                      struct err *e)
{
    char prefix[STORE_KEY_SIZE];
    int fd;
    layout_packs_prefix(prefix, owner->id);
    if (store_share(store, prefix, false, &fd, NULL, e) < 0)
        return err_code(e);
    return store_adopt(fd, prefix, out, e);
}

static size_t take_batch(struct cache_user *user, struct wanted wanted[static BATCH_BLOCKS])
{
    size_t count = 0;
    while (count < BATCH_BLOCKS && count_untaken(user) > 0) {
        /* The server can change the list at any time, so only this copy is looked at. */
        struct ref *ref = &wanted[count].ref;
        *ref = user->missed->refs[user->taken++];
        atomic_signal_fence(memory_order_seq_cst);
        struct shared_blocks *cache = cache_for(user, ref);
        count += cache && !shared_blocks_has(cache, ref->hash);
    }
    wanted_sort(wanted, count);
    return count;
}

static int add_blocks(const struct cache_user *user, struct pack_reader *packs,
                      struct wanted *wanted, size_t count, struct err *e)
{
    AUTO_FREE uint8_t *plain = malloc(BLOCK_BYTES);
    if (!plain)
        return err_no_memory(e);
    for (struct wanted *block = wanted; block < wanted + count; block++) {
        block->plain = plain;
        if (pack_reader_read(packs, ENTRY_BLOCK, block, 1, e) < 0 ||
            shared_blocks_add(cache_for(user, &block->ref), block->ref.hash, plain, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int fill_batch(struct store *store, struct cache_user *user, struct err *e)
{
    struct wanted wanted[BATCH_BLOCKS];
    size_t count = take_batch(user, wanted);
    if (count == 0)
        return 0;
    AUTO(store_close_drop) struct store *project = NULL, *image = NULL;
    AUTO(pack_reader_close_drop) struct pack_reader *packs = NULL;
    /* Only a share reads through a remote store's local copy, which has what the server read. */
    if (store_is_remote(store) && (open_share(store, &user->source.project, &project, e) < 0 ||
                                   open_share(store, &user->source.image, &image, e) < 0))
        return err_code(e);
    if (pack_reader_open(project ? project : store, image ? image : store, &user->source, &packs,
                         e) < 0)
        return err_code(e);
    return add_blocks(user, packs, wanted, count, e);
}

/* A low priority counts only within a cgroup, so filling would slow the guest that is reading. */
static bool waits_for_its_guest(struct cache_user *user)
{
    int64_t now = clock_steady_ms();
    uint32_t listed = user->missed->count;
    if (listed != user->last_listed)
        user->listed_at = now;
    user->last_listed = listed;
    bool is_reading = !user->ended_at && now - user->listed_at < FILL_EVERY_MS;
    if (!is_reading)
        user->quiet_at = now;
    return is_reading && now - user->quiet_at < LONGEST_WAIT_MS;
}

static void drop_ended_users(struct shared_caches *caches, bool all)
{
    int64_t now = clock_steady_ms();
    for (struct cache_user **link = &caches->users, *user; (user = *link);) {
        int64_t ended_at = user->ended_at;
        if (all || (ended_at && (!count_untaken(user) || now - ended_at > KEEP_ENDED_USER_MS))) {
            *link = user->next;
            user->own->users--;
            user->own->used_at = now;
            user_free(user);
        } else {
            link = &user->next;
        }
    }
}

/* Returns one cache that has to give its memory back. It is off the list if nobody uses it. */
static struct project_cache *choose_unwanted(struct shared_caches *caches, uint64_t room, bool all,
                                             bool *is_unlisted)
{
    int64_t now = clock_steady_ms();
    uint64_t total = 0;
    size_t unused = 0;
    LOCKED(&caches->lock);
    for (struct project_cache **link = &caches->projects, *cache; (cache = *link);
         link = &cache->next) {
        uint64_t bytes = shared_blocks_bytes(cache->blocks);
        bool must_empty = bytes && ((total += bytes) > room || cache->is_forgotten);
        *is_unlisted = !cache->users && (all || !bytes || ++unused > MAX_UNUSED_CACHES ||
                                         now - cache->used_at > KEEP_UNUSED_CACHE_MS);
        if (*is_unlisted)
            *link = cache->next;
        if (*is_unlisted || must_empty)
            return cache;
    }
    return NULL;
}

/* Returns the first of the users, which later ones are added ahead of. */
static struct cache_user *tidy(struct service *service, bool all)
{
    struct shared_caches *caches = service->shared_caches;
    bool is_unlisted;
    pthread_mutex_lock(&caches->lock);
    drop_ended_users(caches, all);
    struct cache_user *first = caches->users;
    pthread_mutex_unlock(&caches->lock);
    for (struct project_cache *cache;
         (cache = choose_unwanted(caches, half_room(service), all, &is_unlisted));) {
        shared_blocks_empty(cache->blocks);
        if (is_unlisted) {
            shared_blocks_close(cache->blocks);
            free(cache);
        }
    }
    return first;
}

static int fill(struct service *service, struct err *e)
{
    /* On Linux this is for the calling thread alone. */
    setpriority(PRIO_PROCESS, 0, 19);
    for (bool has_filled = true; has_filled && !service_is_closing(service);) {
        has_filled = false;
        for (struct cache_user *user = tidy(service, false); user; user = user->next) {
            if (waits_for_its_guest(user) || !count_untaken(user) || service_is_closing(service))
                continue;
            /* Its server reports real damage, and a list that is false gets no second hearing. */
            if (fill_batch(service->store, user, e) < 0)
                user->taken = MAX_MISSED_BLOCKS;
            has_filled = true;
        }
    }
    return 0;
}

int shared_caches_start(struct service *service, struct err *e)
{
    if (!service->shared_caches->images)
        return 0;
    return periodic_job_start(service, "filling the block caches", fill, FILL_EVERY_MS, e);
}

void shared_caches_close(struct service *service)
{
    tidy(service, true);
    shared_blocks_close_drop(&service->shared_caches->images);
}
