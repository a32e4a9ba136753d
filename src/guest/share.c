#include "guest/share.h"

#include "base/id.h"
#include "base/text.h"

struct share {
    struct share_pool *pool;
    struct share *next;
    char project[ID_SIZE];
    unsigned held;
};

static struct share **find(struct share_pool *pool, const char *project)
{
    struct share **link = &pool->shares;
    while (*link && !text_equal((*link)->project, project))
        link = &(*link)->next;
    return link;
}

struct share *share_take(struct share_pool *pool, const char *project)
{
    LOCKED(&pool->lock);
    struct share **link = find(pool, project);
    if ((*link ? (*link)->held : 0) >= pool->free)
        return NULL;
    if (!*link) {
        if (!(*link = calloc(1, sizeof **link)))
            return NULL;
        (*link)->pool = pool;
        TEXT_COPY((*link)->project, project);
    }
    (*link)->held++;
    pool->free--;
    return *link;
}

void share_give_back(struct share *share)
{
    struct share_pool *pool = share->pool;
    LOCKED(&pool->lock);
    pool->free++;
    if (--share->held > 0)
        return;
    *find(pool, share->project) = share->next;
    free(share);
}
