/*
 * tree.h: a disk's Merkle tree: the fs-verity tree, with a locator beside each hash.
 *
 * Level 0 is the disk's blocks, and a node of level n covers NODE_FANOUT refs of level n - 1. What
 * covers only zeroes is ORIGIN_ZERO and is not stored. Nodes are read when needed, and cached.
 *
 * Trust:   every ref that comes out has been checked against the root.
 * Threads: safe to share.
 */
#pragma once

#include "snapshot/pack_reader.h"
#include "snapshot/pack_writer.h"

#define TREE_MAX_DISK_BYTES (UINT64_C(4) << 40)

struct tree;

/* The reader must outlive it. A root whose locator is ORIGIN_ZERO needs no reader and no hash. */
int tree_open(struct pack_reader *packs, const struct tree_root *root, struct tree **out,
              struct err *e);
void tree_close(struct tree *tree);
DEFINE_DROP(struct tree *, tree_close)

uint64_t tree_blocks(const struct tree *tree);
int tree_find(struct tree *tree, uint64_t block, struct ref *out, struct err *e);
/* Reads the nodes that tree_find would need for the block, and holds nobody else up meanwhile. */
int tree_preload(struct tree *tree, uint64_t block, struct err *e);
/* Moves `block` on to the first block that is not zero, or to `end` if none is before it. */
int tree_next(struct tree *tree, uint64_t *block, uint64_t end, struct err *e);

/*
 * Visits every stored node and block, parents first. `first_block` is the first that it covers.
 * For a node the visitor returns TREE_DESCEND or TREE_PRUNE; any failure ends the walk.
 */
enum { TREE_PRUNE, TREE_DESCEND };
typedef int tree_visitor(void *context, enum entry_type type, const struct ref *ref,
                         uint64_t first_block, struct err *e);
int tree_walk(struct tree *tree, tree_visitor *visit, void *context, struct err *e);

struct block_ref {
    uint64_t block;
    struct ref ref; /* an ORIGIN_ZERO one needs no hash */
};

/*
 * Adds to `writer` the nodes of a tree that differs from this one by `changes`, which are in rising
 * order. This tree stays as it is.
 */
int tree_derive(struct tree *tree, const struct block_ref *changes, size_t count,
                struct pack_writer *writer, struct tree_root *out, struct err *e);
/*
 * Goes through a tree that someone else says is derived from this one, by `root`'s hash and
 * locator, and fills in the rest of `root`. Each ref that is new and not zero is visited before it
 * is read. The work grows with what has changed.
 */
int tree_check_derived(struct tree *tree, struct tree_root *root, tree_visitor *visit,
                       void *context, struct err *e);
/* Replaces the tree by one that was derived from it, and whose packs are committed. */
void tree_advance(struct tree *tree, const struct tree_root *root);

/* Gives back the memory of its cached nodes. */
void tree_rest(struct tree *tree);
