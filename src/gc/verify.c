#include "gc/verify.h"

enum { BATCH_BLOCKS = 64 };

struct verification {
    struct survey *survey;
    int64_t *blocks;
    struct buf nodes; /* of struct locator */
    struct wanted batch[BATCH_BLOCKS];
    size_t waiting;
    uint8_t *plain;
};

static void verification_free(struct verification *verification)
{
    buf_free(&verification->nodes);
    free(verification->plain);
}

static int read_batch(struct verification *verification, struct err *e)
{
    struct survey *survey = verification->survey;
    if (service_is_closing(survey->service))
        return err_set(e, -ECANCELED, "the daemon is stopping");
    if (pack_reader_read(survey->packs, ENTRY_BLOCK, verification->batch, verification->waiting,
                         e) < 0)
        return err_code(e);
    *verification->blocks += (int64_t)verification->waiting;
    while (verification->waiting > 0)
        inventory_mark(&survey->inventory,
                       &verification->batch[--verification->waiting].ref.locator);
    return 0;
}

static int visit(void *context, enum entry_type type, const struct ref *ref, uint64_t first_block,
                 struct err *e)
{
    struct verification *verification = context;
    if (inventory_is_marked(&verification->survey->inventory, &ref->locator))
        return TREE_PRUNE;
    if (type != ENTRY_BLOCK) {
        buf_add(&verification->nodes, &ref->locator, sizeof ref->locator);
        return TREE_DESCEND;
    }
    size_t slot = verification->waiting++;
    verification->batch[slot] = (struct wanted){*ref, verification->plain + slot * BLOCK_BYTES};
    return verification->waiting == BATCH_BLOCKS ? read_batch(verification, e) : 0;
}

int verify_tree(struct survey *survey, const struct snapshot_record *record, int64_t *blocks,
                struct err *e)
{
    AUTO(verification_free)
    struct verification verification = {
        .survey = survey, .blocks = blocks, .plain = malloc((size_t)BATCH_BLOCKS * BLOCK_BYTES)};
    if (!verification.plain)
        return err_no_memory(e);
    if (survey_walk(survey, record, visit, &verification, e) < 0 ||
        read_batch(&verification, e) < 0)
        return err_code(e);
    /* Nodes are marked last, so that every snapshot that shares a damaged block is reported. */
    const struct locator *nodes = (const struct locator *)verification.nodes.bytes;
    for (size_t i = 0; i < verification.nodes.length / sizeof *nodes; i++)
        inventory_mark(&survey->inventory, &nodes[i]);
    return 0;
}
