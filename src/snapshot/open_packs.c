#include "snapshot/open_packs.h"

#include <search.h>
#include <string.h>

#include "snapshot/layout.h"
#include "snapshot/tree.h"

enum { USED_PER_UNUSED = 4 };

static int list(const struct open_packs *packs, store_visitor *visit, void *context, struct err *e)
{
    char start[STORE_KEY_SIZE];
    return store_list_starting(packs->store, layout_tag_key(start, packs->project, packs->tag),
                               visit, context, e);
}

static int add_cost(void *total, const char *key, uint64_t size, struct err *e)
{
    if (__builtin_add_overflow(*(int64_t *)total, layout_object_cost(size), (int64_t *)total))
        return err_set(e, -EBADMSG, "object %s is impossibly large", key);
    return 0;
}

int open_packs_measure(const struct open_packs *packs, int64_t *cost, struct err *e)
{
    *cost = 0;
    return list(packs, add_cost, cost, e);
}

static int remove_pack(void *store, const char *key, uint64_t size, struct err *e)
{
    return store_delete(store, key, e);
}

int open_packs_remove(const struct open_packs *packs, struct err *e)
{
    char prefix[STORE_KEY_SIZE];
    if (list(packs, remove_pack, packs->store, e) < 0)
        return err_code(e);
    /* The daemon itself holds a remote store's drafts, and drops them with their writers. */
    if (store_is_remote(packs->store))
        return 0;
    return store_clear_drafts(packs->store, layout_packs_prefix(prefix, packs->project), e);
}

/* A pack that the tree leads into. */
struct used_pack {
    struct pack_id id; /* first, since it serves as the search key */
    struct used_pack *next;
    struct pack_index index;
    bool used[]; /* for each slot of the index */
};

struct usage {
    const struct open_packs *packs;
    const struct owner *project;
    void *by_id;
    struct used_pack *all;
};

static int compare_ids(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct pack_id));
}

static void used_pack_free(void *pack)
{
    pack_index_free(&((struct used_pack *)pack)->index);
    free(pack);
}

static void usage_free(struct usage *usage)
{
    tdestroy(usage->by_id, used_pack_free);
}

static struct used_pack *find_pack(const struct usage *usage, const struct pack_id *id)
{
    struct used_pack **found = tfind(id, &usage->by_id, compare_ids);
    return found ? *found : NULL;
}

/* Only a pack's index is kept, since a large snapshot has more packs than we have descriptors. */
static int add_pack(struct usage *usage, const struct pack_id *id, struct used_pack **out,
                    struct err *e)
{
    AUTO(pack_close_drop) struct pack *pack = NULL;
    if (pack_open(usage->packs->store, usage->project, id, &pack, e) < 0)
        return err_code(e);
    const struct pack_index *index = pack_index(pack);
    AUTO_FREE struct used_pack *added = calloc(1, sizeof *added + index->count * sizeof(bool));
    AUTO_FREE struct pack_slot *slots = calloc(index->count + 1, sizeof *slots);
    if (!added || !slots)
        return err_no_memory(e);
    added->id = *id;
    if (!tsearch(added, &usage->by_id, compare_ids))
        return err_no_memory(e);
    memcpy(slots, index->slots, index->count * sizeof *slots);
    added->index = (struct pack_index){.count = index->count, .slots = TAKE(slots)};
    added->next = usage->all;
    *out = usage->all = TAKE(added);
    return 0;
}

static int note_use(void *context, enum entry_type type, const struct ref *ref,
                    uint64_t first_block, struct err *e)
{
    struct usage *usage = context;
    const struct locator *at = &ref->locator;
    /* Collection protects only the parent's entries and the open tag's. */
    if (at->origin != ORIGIN_OWN ||
        memcmp(&at->pack.tag, &usage->packs->tag, sizeof at->pack.tag) != 0)
        return err_set(e, -EBADMSG, "it leads outside its parent and its own packs");
    struct used_pack *pack = find_pack(usage, &at->pack);
    if (!pack && add_pack(usage, &at->pack, &pack, e) < 0)
        return err_code(e);
    const struct pack_slot *slot = pack_index_find(&pack->index, at->entry);
    if (!slot)
        return err_set(e, -EBADMSG, "entry %u of one of its packs is missing", at->entry);
    pack->used[slot - pack->index.slots] = true;
    return 0;
}

static int check_tree(struct usage *usage, struct derived_tree *derived, struct err *e)
{
    struct store *store = usage->packs->store;
    AUTO(pack_reader_close_drop) struct pack_reader *reader = NULL;
    AUTO(tree_close_drop) struct tree *parent = NULL;
    if (pack_reader_open(store, store, derived->parent, &reader, e) < 0 ||
        tree_open(reader, &derived->parent->root, &parent, e) < 0 ||
        tree_check_derived(parent, &derived->root, note_use, usage, e) < 0)
        return err_wrap(e, "checking the tree that the disk server stored");
    return 0;
}

static int remove_if_unused(void *context, const char *key, uint64_t size, struct err *e)
{
    const struct usage *usage = context;
    struct pack_id id;
    if (layout_parse_pack_key(key, usage->packs->project, &id) && find_pack(usage, &id))
        return 0;
    return store_delete(usage->packs->store, key, e);
}

static int rewrite(const struct usage *usage, const struct used_pack *used, uint64_t *size,
                   struct err *e)
{
    AUTO(pack_close_drop) struct pack *pack = NULL;
    if (pack_open(usage->packs->store, usage->project, &used->id, &pack, e) < 0)
        return err_code(e);
    if (pack_index(pack)->count != used->index.count)
        return err_set(e, -EBADMSG, "one of the disk server's packs has changed");
    return pack_rewrite(pack, used->used, size, e);
}

static int trim_and_count(const struct usage *usage, const struct used_pack *pack,
                          struct derived_tree *tree, struct err *e)
{
    uint64_t used = 0, unused = 0;
    for (uint32_t i = 0; i < pack->index.count; i++)
        *(pack->used[i] ? &used : &unused) += pack->index.slots[i].length;
    uint64_t size = used + unused + PACK_INDEX_BYTES(pack->index.count);
    if (unused * USED_PER_UNUSED > used &&
        tree->meter(tree->meter_context, size - unused, e) == 0) {
        int result = rewrite(usage, pack, &size, e);
        if (result < 0 && result != -ENOSPC)
            return result;
    }
    tree->cost += layout_object_cost(size);
    return 0;
}

int open_packs_accept(const struct open_packs *packs, struct derived_tree *tree, struct err *e)
{
    AUTO(usage_free) struct usage usage = {.packs = packs, .project = &tree->parent->project};
    tree->cost = 0;
    if (check_tree(&usage, tree, e) < 0 || list(packs, remove_if_unused, &usage, e) < 0)
        return err_code(e);
    for (const struct used_pack *pack = usage.all; pack; pack = pack->next)
        if (trim_and_count(&usage, pack, tree, e) < 0)
            return err_code(e);
    return 0;
}
