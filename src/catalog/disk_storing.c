#include "catalog/disk_storing.h"

#include "base/log.h"
#include "catalog/disk_quota.h"
#include "catalog/disks.h"
#include "project/projects.h"
#include "project/quota.h"
#include "snapshot/open_packs.h"

static struct open_packs packs_of(const struct disk_server *server)
{
    return (struct open_packs){server->service->store, server->account->project, server->tag};
}

int disk_storing_refuse(const struct disk_server *server, enum quota quota, struct err *e)
{
    AUTO(project_row_clear) struct project_row project = {0};
    if (project_find(server->service, server->account->project, &project, e) < 0)
        return err_code(e);
    return quota_refuse(&project, quota, e);
}

/* Packs are copied one at a time, so each copy takes the place of the last. */
static int spend_on_copy(void *context, uint64_t bytes, struct err *e)
{
    struct disk_server *server = context;
    struct allowance *store = &server->account->budget.budget->store;
    int64_t more = (int64_t)bytes - server->transient_bytes;
    if (more <= 0)
        return 0;
    server->transient_bytes += more;
    if (allowance_spend(store, (uint64_t)more, 0))
        return 0;
    server->transient_bytes -= more;
    return err_set(e, OVER_QUOTA, "the stored quota has no room for a copy");
}

int disk_storing_run(struct disk_server *server, const struct content_source *parent,
                     struct stored_tree *out, struct err *e)
{
    struct disk_stored said;
    uint64_t overlay_bytes = (uint64_t)overlays_measure(server->service, server->folder);
    if (disk_quota_review_store(server, e) < 0)
        return err_code(e);
    if (disk_store(server->disk, overlay_bytes, &said, e) < 0)
        return e->code == OVER_QUOTA ? disk_storing_refuse(server, QUOTA_STORED, e) : err_code(e);

    struct open_packs packs = packs_of(server);
    struct derived_tree tree = {parent, said.root, spend_on_copy, server, 0};
    int result = open_packs_accept(&packs, &tree, e);
    server->transient_bytes = 0;
    *out = (struct stored_tree){tree.root, said.writer, tree.cost};
    return result;
}

void disk_storing_remove_packs(struct disk_server *server)
{
    struct open_packs packs = packs_of(server);
    struct err e;
    if (open_packs_remove(&packs, &e) < 0)
        log_warning("removing the packs of disk %s: %s", server->folder, e.text);
}

void disk_storing_start_over(struct disk_server *server)
{
    struct open_packs packs = packs_of(server);
    struct err e;
    int64_t bytes;
    if (open_packs_measure(&packs, &bytes, &e) == 0)
        server->transient_bytes = bytes;
    if (disk_forget_packs(server->disk, &e) == 0) {
        disk_storing_remove_packs(server);
        disk_server_settled(server, server->tag);
    } else {
        log_warning("dropping the packs of disk %s: %s", server->folder, e.text);
    }
    server->transient_bytes = 0;
}
