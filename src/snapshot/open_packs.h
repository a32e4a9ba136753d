/*
 * open_packs.h: the packs under a tag that no snapshot has committed yet, as the daemon finds them.
 *
 * Trust:  a disk server wrote them, and may have been taken over. Sizes come from the store. Of a
 *         new tree, all is checked but the content of its new blocks, which readers check.
 * Errors: -EBADMSG for a tree that is not whole, or that leads outside its parent and its tag.
 */
#pragma once

#include "snapshot/content.h"
#include "snapshot/pack_writer.h"

struct open_packs {
    struct store *store;
    const char *project;
    struct pack_tag tag;
};

/* Gives what the packs count for in a quota. Drafts are left out. */
int open_packs_measure(const struct open_packs *packs, int64_t *cost, struct err *e);
/* Removes the packs, and the drafts of writers that have died. Nobody may be using the tag. */
int open_packs_remove(const struct open_packs *packs, struct err *e);

struct derived_tree {
    const struct content_source *parent;
    struct tree_root root; /* the hash and the locator are given, and the rest is filled in */
    /* The meter is asked for room before a pack is copied. A refused pack stays as it is. */
    pack_meter *meter;
    void *meter_context;
    int64_t cost; /* filled in: what the packs count for that the tree keeps */
};

/*
 * Checks a tree that a disk server has stored, and frees what it does not use: blocks that were
 * stored ahead and changed afterwards. A pack is rewritten if more than a fifth of it is unused.
 */
int open_packs_accept(const struct open_packs *packs, struct derived_tree *tree, struct err *e);
