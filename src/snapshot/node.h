/* node.h: the slots of a tree node's plain bytes, and the shape of a tree. */
#pragma once

#include "snapshot/entry.h"

#define NODE_FANOUT_BITS 11
#define TREE_MAX_LEVELS 3

/* How many blocks a ref of this level covers, where the disk does not end first. */
static inline uint64_t level_span(unsigned level)
{
    return UINT64_C(1) << (NODE_FANOUT_BITS * level);
}

struct ref node_get(const uint8_t node[static NODE_BYTES], size_t slot);
void node_set(uint8_t node[static NODE_BYTES], size_t slot, const struct ref *ref);

bool node_is_zero(const uint8_t node[static NODE_BYTES]);

struct tree_shape {
    uint64_t blocks;
    unsigned root_level;
    /* The hashes of zeroes at each level. The last node of a level differs, since it is padded. */
    uint8_t zero[TREE_MAX_LEVELS + 1][HASH_BYTES], last_zero[TREE_MAX_LEVELS + 1][HASH_BYTES];
};

int tree_shape_init(struct tree_shape *shape, uint64_t blocks, struct err *e);

struct tree_position {
    unsigned level;
    uint64_t first_block;
};

static inline struct tree_position position_of_child(struct tree_position node, size_t slot)
{
    return (struct tree_position){node.level - 1,
                                  node.first_block + slot * level_span(node.level - 1)};
}

/* The slot of a node that leads to `block`. */
static inline size_t position_slot(struct tree_position node, uint64_t block)
{
    return (size_t)((block - node.first_block) / level_span(node.level - 1));
}

size_t tree_shape_children(const struct tree_shape *shape, struct tree_position node);
struct ref tree_shape_zero_ref(const struct tree_shape *shape, struct tree_position position);
void tree_shape_zero_node(const struct tree_shape *shape, struct tree_position node,
                          uint8_t out[static NODE_BYTES]);

/*
 * The hash covers a node's hashes but not its locators. So this checks that only zeroes are called
 * zero, and that a node of an image does not lead into a project.
 */
bool node_is_sound(const struct tree_shape *shape, struct tree_position position,
                   enum origin origin, const uint8_t node[static NODE_BYTES]);
