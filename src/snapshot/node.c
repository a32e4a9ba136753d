#include "snapshot/node.h"

#include <endian.h>
#include <sys/param.h>

#include "base/reader.h"
#include "base/scope.h"

_Static_assert(NODE_FANOUT == 1 << NODE_FANOUT_BITS, "a node has one slot for each hash");

static size_t locator_offset(size_t slot)
{
    return BLOCK_BYTES + slot * LOCATOR_BYTES;
}

struct ref node_get(const uint8_t node[static NODE_BYTES], size_t slot)
{
    struct reader r = rd_over(node + locator_offset(slot), LOCATOR_BYTES);
    struct ref ref = {.locator.origin = rd_u8(&r)};
    rd_copy(&r, &ref.locator.pack, sizeof ref.locator.pack);
    ref.locator.entry = rd_u32(&r);
    memcpy(ref.hash, node + slot * HASH_BYTES, HASH_BYTES);
    return ref;
}

void node_set(uint8_t node[static NODE_BYTES], size_t slot, const struct ref *ref)
{
    uint8_t *at = node + locator_offset(slot);
    uint32_t entry = htole32(ref->locator.entry);
    *at++ = (uint8_t)ref->locator.origin;
    at = mempcpy(at, &ref->locator.pack, sizeof ref->locator.pack);
    memcpy(at, &entry, sizeof entry);
    memcpy(node + slot * HASH_BYTES, ref->hash, HASH_BYTES);
}

static bool node_slot_is_zero(const uint8_t node[static NODE_BYTES], size_t slot)
{
    return node[locator_offset(slot)] == ORIGIN_ZERO;
}

bool node_is_zero(const uint8_t node[static NODE_BYTES])
{
    for (size_t slot = 0; slot < NODE_FANOUT; slot++)
        if (!node_slot_is_zero(node, slot))
            return false;
    return true;
}

size_t tree_shape_children(const struct tree_shape *shape, struct tree_position node)
{
    return (size_t)MIN(NODE_FANOUT,
                       howmany(shape->blocks - node.first_block, level_span(node.level - 1)));
}

static const uint8_t *zero_hash(const struct tree_shape *shape, struct tree_position position)
{
    bool last = shape->blocks - position.first_block <= level_span(position.level);
    return last ? shape->last_zero[position.level] : shape->zero[position.level];
}

struct ref tree_shape_zero_ref(const struct tree_shape *shape, struct tree_position position)
{
    struct ref ref = {0};
    memcpy(ref.hash, zero_hash(shape, position), HASH_BYTES);
    return ref;
}

void tree_shape_zero_node(const struct tree_shape *shape, struct tree_position node,
                          uint8_t out[static NODE_BYTES])
{
    memset(out, 0, NODE_BYTES);
    for (size_t slot = 0, count = tree_shape_children(shape, node); slot < count; slot++)
        memcpy(out + slot * HASH_BYTES, zero_hash(shape, position_of_child(node, slot)),
               HASH_BYTES);
}

int tree_shape_init(struct tree_shape *shape, uint64_t blocks, struct err *e)
{
    AUTO_FREE uint8_t *node = calloc(1, NODE_BYTES);
    *shape = (struct tree_shape){.blocks = blocks};
    if (!node)
        return err_no_memory(e);
    if (entry_hash(node, shape->zero[0], e) < 0)
        return err_code(e);
    memcpy(shape->last_zero[0], shape->zero[0], HASH_BYTES);
    while (level_span(shape->root_level) < blocks) {
        unsigned level = ++shape->root_level;
        struct tree_position first = {level, 0},
                             last = {level, blocks - 1 - (blocks - 1) % level_span(level)};
        tree_shape_zero_node(shape, first, node);
        if (entry_hash(node, shape->zero[level], e) < 0)
            return err_code(e);
        tree_shape_zero_node(shape, last, node);
        if (entry_hash(node, shape->last_zero[level], e) < 0)
            return err_code(e);
    }
    return 0;
}

bool node_is_sound(const struct tree_shape *shape, struct tree_position position,
                   enum origin origin, const uint8_t node[static NODE_BYTES])
{
    for (size_t slot = 0, count = tree_shape_children(shape, position); slot < count; slot++) {
        uint8_t child = node[locator_offset(slot)];
        const uint8_t *zero = zero_hash(shape, position_of_child(position, slot));
        if (child > ORIGIN_BASE || (child == ORIGIN_OWN && origin == ORIGIN_BASE) ||
            (child == ORIGIN_ZERO && memcmp(node + slot * HASH_BYTES, zero, HASH_BYTES) != 0))
            return false;
    }
    return true;
}
