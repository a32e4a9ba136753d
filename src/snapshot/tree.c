#include "snapshot/tree.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/hex.h"
#include "snapshot/node.h"

/* Each level caches this many nodes: a prime, as filesystems put metadata at powers of two. */
#define CACHED_NODES 61

struct cached_node {
    struct locator locator;
    uint64_t first_block;
    uint8_t bytes[NODE_BYTES];
};

struct tree {
    struct pack_reader *packs;
    struct tree_shape shape;
    pthread_mutex_t lock; /* guards all that follows */
    struct tree_root root;
    struct cached_node *cache[TREE_MAX_LEVELS][CACHED_NODES];
};

int tree_open(struct pack_reader *packs, const struct tree_root *root, struct tree **out,
              struct err *e)
{
    uint64_t size = root->disk_size;
    if (size == 0 || size % BLOCK_BYTES != 0 || size > TREE_MAX_DISK_BYTES)
        return err_set(e, -EINVAL,
                       "a disk has 64 KiB to 4 TiB in steps of 64 KiB, not %" PRIu64 " bytes",
                       size);
    AUTO_FREE struct tree *tree = malloc(sizeof *tree);
    if (!tree)
        return err_no_memory(e);
    *tree = (struct tree){.packs = packs, .lock = PTHREAD_MUTEX_INITIALIZER, .root = *root};
    if (tree_shape_init(&tree->shape, size / BLOCK_BYTES, e) < 0)
        return err_code(e);
    *out = TAKE(tree);
    return 0;
}

void tree_rest(struct tree *tree)
{
    LOCKED(&tree->lock);
    for (size_t level = 0; level < TREE_MAX_LEVELS; level++)
        for (size_t i = 0; i < CACHED_NODES; i++)
            free(TAKE(tree->cache[level][i]));
}

void tree_close(struct tree *tree)
{
    tree_rest(tree);
    free(tree);
}

uint64_t tree_blocks(const struct tree *tree)
{
    return tree->shape.blocks;
}

void tree_advance(struct tree *tree, const struct tree_root *root)
{
    LOCKED(&tree->lock);
    tree->root = *root;
}

static struct tree_position root_place(const struct tree *tree)
{
    return (struct tree_position){tree->shape.root_level, 0};
}

static struct ref root_ref(const struct tree *tree)
{
    struct ref ref = {.locator = tree->root.locator};
    if (ref.locator.origin == ORIGIN_ZERO)
        return tree_shape_zero_ref(&tree->shape, root_place(tree));
    memcpy(ref.hash, tree->root.hash, HASH_BYTES);
    return ref;
}

static int read_node(struct tree *tree, struct tree_position position, const struct ref *ref,
                     uint8_t *out, struct err *e)
{
    char pack[HEX_SIZE(sizeof ref->locator.pack)];
    if (pack_reader_read(tree->packs, ENTRY_NODE, &(struct wanted){*ref, out}, 1, e) < 0)
        return err_code(e);
    if (!node_is_sound(&tree->shape, position, ref->locator.origin, out))
        return err_set(e, -EBADMSG, "entry %u of pack %s holds a false locator", ref->locator.entry,
                       hex_encode(pack, &ref->locator.pack, sizeof ref->locator.pack));
    return 0;
}

static struct cached_node **slot_for(struct tree *tree, struct tree_position position)
{
    uint64_t number = position.first_block / level_span(position.level);
    return &tree->cache[position.level - 1][number % CACHED_NODES];
}

static bool is_that_node(const struct cached_node *node, struct tree_position position,
                         const struct ref *ref)
{
    return node && node->first_block == position.first_block &&
           memcmp(&node->locator, &ref->locator, sizeof ref->locator) == 0;
}

/* The caller frees the node. NULL is failure. */
static struct cached_node *load_node(struct tree *tree, struct tree_position position,
                                     const struct ref *ref, struct err *e)
{
    AUTO_FREE struct cached_node *node = malloc(sizeof *node);
    if (!node) {
        (void)err_no_memory(e);
        return NULL;
    }
    node->locator = ref->locator;
    node->first_block = position.first_block;
    return read_node(tree, position, ref, node->bytes, e) < 0 ? NULL : TAKE(node);
}

/* The caller holds the lock. The bytes last until the next call for that level. NULL is failure. */
static const uint8_t *cached_node(struct tree *tree, struct tree_position position,
                                  const struct ref *ref, struct err *e)
{
    struct cached_node **slot = slot_for(tree, position);
    if (!is_that_node(*slot, position, ref)) {
        free(*slot);
        *slot = load_node(tree, position, ref, e);
    }
    return *slot ? (*slot)->bytes : NULL;
}

/*
 * Goes down towards a block, and stops early at a ref that covers only zeroes. Unless it `loads`,
 * it also stops at a node that is not cached, and then returns 1.
 */
static int descend(struct tree *tree, uint64_t block, bool loads, struct tree_position *position,
                   struct ref *ref, struct err *e)
{
    LOCKED(&tree->lock);
    *position = root_place(tree);
    *ref = root_ref(tree);
    while (position->level > 0 && ref->locator.origin != ORIGIN_ZERO) {
        if (!loads && !is_that_node(*slot_for(tree, *position), *position, ref))
            return 1;
        const uint8_t *node = cached_node(tree, *position, ref, e);
        if (!node)
            return err_code(e);
        size_t slot = position_slot(*position, block);
        *ref = node_get(node, slot);
        *position = position_of_child(*position, slot);
    }
    return 0;
}

int tree_preload(struct tree *tree, uint64_t block, struct err *e)
{
    struct tree_position position;
    struct ref ref;
    for (int i = 0; i < TREE_MAX_LEVELS && descend(tree, block, false, &position, &ref, e); i++) {
        struct cached_node *node = load_node(tree, position, &ref, e);
        if (!node)
            return err_code(e);
        LOCKED(&tree->lock);
        free(*slot_for(tree, position));
        *slot_for(tree, position) = node;
    }
    return 0;
}

int tree_find(struct tree *tree, uint64_t block, struct ref *out, struct err *e)
{
    struct tree_position position;
    if (descend(tree, block, true, &position, out, e) < 0)
        return err_code(e);
    if (position.level > 0)
        *out = tree_shape_zero_ref(&tree->shape, (struct tree_position){0, block});
    return 0;
}

int tree_next(struct tree *tree, uint64_t *block, uint64_t end, struct err *e)
{
    while (*block < end) {
        struct tree_position position;
        struct ref ref;
        if (descend(tree, *block, true, &position, &ref, e) < 0)
            return err_code(e);
        if (ref.locator.origin != ORIGIN_ZERO)
            break;
        *block = MIN(end, position.first_block + level_span(position.level));
    }
    return 0;
}

static int walk(struct tree *tree, struct tree_position position, const struct ref *ref,
                tree_visitor *visit, void *context, struct err *e)
{
    if (ref->locator.origin == ORIGIN_ZERO)
        return 0;
    enum entry_type type = position.level > 0 ? ENTRY_NODE : ENTRY_BLOCK;
    int verdict = visit(context, type, ref, position.first_block, e);
    if (verdict != TREE_DESCEND || type == ENTRY_BLOCK)
        return MIN(verdict, 0);
    AUTO_FREE uint8_t *node = malloc(NODE_BYTES);
    if (!node)
        return err_no_memory(e);
    int result = read_node(tree, position, ref, node, e);
    for (size_t slot = 0; result == 0 && slot < tree_shape_children(&tree->shape, position);
         slot++) {
        struct ref child = node_get(node, slot);
        result = walk(tree, position_of_child(position, slot), &child, visit, context, e);
    }
    return result;
}

static struct tree_root current_root(struct tree *tree, struct ref *ref)
{
    LOCKED(&tree->lock);
    *ref = root_ref(tree);
    return tree->root;
}

int tree_walk(struct tree *tree, tree_visitor *visit, void *context, struct err *e)
{
    struct ref ref;
    current_root(tree, &ref);
    return walk(tree, root_place(tree), &ref, visit, context, e);
}

struct derivation {
    struct tree *tree;
    struct pack_writer *writer;
    const struct block_ref *next, *end;
    uint64_t own_bytes;
};

static int copy_node(struct tree *tree, struct tree_position position, const struct ref *ref,
                     uint8_t *out, struct err *e)
{
    if (ref->locator.origin == ORIGIN_ZERO) {
        tree_shape_zero_node(&tree->shape, position, out);
        return 0;
    }
    LOCKED(&tree->lock);
    const uint8_t *node = cached_node(tree, position, ref, e);
    if (!node)
        return err_code(e);
    memcpy(out, node, NODE_BYTES);
    return 0;
}

static void derive_block(struct derivation *d, struct tree_position position, struct ref *ref)
{
    if (ref->locator.origin == ORIGIN_OWN)
        d->own_bytes -= BLOCK_BYTES;
    *ref = d->next++->ref;
    if (ref->locator.origin == ORIGIN_OWN)
        d->own_bytes += BLOCK_BYTES;
    if (ref->locator.origin == ORIGIN_ZERO)
        *ref = tree_shape_zero_ref(&d->tree->shape, position);
}

/* Applies the next changes that fall under `ref`, which are one at least, and updates it. */
static int derive(struct derivation *d, struct tree_position position, struct ref *ref,
                  struct err *e)
{
    if (position.level == 0) {
        derive_block(d, position, ref);
        return 0;
    }
    AUTO_FREE uint8_t *node = malloc(NODE_BYTES);
    if (!node)
        return err_no_memory(e);
    if (copy_node(d->tree, position, ref, node, e) < 0)
        return err_code(e);
    while (d->next < d->end && d->next->block - position.first_block < level_span(position.level)) {
        size_t slot = position_slot(position, d->next->block);
        struct ref child = node_get(node, slot);
        if (derive(d, position_of_child(position, slot), &child, e) < 0)
            return err_code(e);
        node_set(node, slot, &child);
    }
    if (!node_is_zero(node))
        return pack_writer_add(d->writer, ENTRY_NODE, node, 1, ref, e);
    *ref = tree_shape_zero_ref(&d->tree->shape, position);
    return 0;
}

int tree_derive(struct tree *tree, const struct block_ref *changes, size_t count,
                struct pack_writer *writer, struct tree_root *out, struct err *e)
{
    struct ref ref;
    struct tree_root root = current_root(tree, &ref);
    if (count > 0) {
        struct derivation d = {tree, writer, changes, changes + count, root.own_bytes};
        if (derive(&d, root_place(tree), &ref, e) < 0)
            return err_code(e);
        root.own_bytes = d.own_bytes;
    }
    root.locator = ref.locator;
    memcpy(root.hash, ref.hash, HASH_BYTES);
    *out = root;
    return 0;
}

struct tree_comparison {
    struct tree *tree;
    tree_visitor *visit;
    void *context;
    uint64_t own_bytes;
};

static bool refs_are_alike(const struct ref *a, const struct ref *b)
{
    return (a->locator.origin == ORIGIN_ZERO && b->locator.origin == ORIGIN_ZERO) ||
           (a->locator.origin == b->locator.origin &&
            locator_compare(&a->locator, &b->locator) == 0 &&
            memcmp(a->hash, b->hash, HASH_BYTES) == 0);
}

static int compare(struct tree_comparison *c, struct tree_position position,
                   const struct ref *before, const struct ref *after, struct err *e)
{
    enum entry_type type = position.level > 0 ? ENTRY_NODE : ENTRY_BLOCK;
    if (refs_are_alike(before, after))
        return 0;
    if (after->locator.origin != ORIGIN_ZERO &&
        c->visit(c->context, type, after, position.first_block, e) < 0)
        return err_code(e);
    if (type == ENTRY_BLOCK) {
        c->own_bytes -= before->locator.origin == ORIGIN_OWN ? BLOCK_BYTES : 0;
        c->own_bytes += after->locator.origin == ORIGIN_OWN ? BLOCK_BYTES : 0;
        return 0;
    }
    AUTO_FREE uint8_t *old = calloc(1, NODE_BYTES), *new = calloc(1, NODE_BYTES);
    if (!old || !new)
        return err_no_memory(e);
    if ((before->locator.origin != ORIGIN_ZERO &&
         read_node(c->tree, position, before, old, e) < 0) ||
        (after->locator.origin != ORIGIN_ZERO && read_node(c->tree, position, after, new, e) < 0))
        return err_code(e);
    for (size_t slot = 0, count = tree_shape_children(&c->tree->shape, position); slot < count;
         slot++) {
        struct ref old_child = node_get(old, slot), new_child = node_get(new, slot);
        if (compare(c, position_of_child(position, slot), &old_child, &new_child, e) < 0)
            return err_code(e);
    }
    return 0;
}

int tree_check_derived(struct tree *tree, struct tree_root *root, tree_visitor *visit,
                       void *context, struct err *e)
{
    struct ref before, after = {.locator = root->locator};
    struct tree_root checked = current_root(tree, &before);
    struct tree_comparison c = {tree, visit, context, checked.own_bytes};
    memcpy(after.hash, root->hash, HASH_BYTES);
    if (after.locator.origin == ORIGIN_ZERO)
        after = tree_shape_zero_ref(&tree->shape, root_place(tree));
    if (compare(&c, root_place(tree), &before, &after, e) < 0)
        return err_code(e);
    checked.own_bytes = c.own_bytes;
    checked.locator = after.locator;
    memcpy(checked.hash, after.hash, HASH_BYTES);
    *root = checked;
    return 0;
}
