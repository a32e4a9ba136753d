#include "catalog/disk_servers.h"

#include "base/text.h"

#include "catalog/disks.h"
#include "catalog/shared_caches.h"

struct disk_server_index {
    pthread_mutex_t lock;
    struct disk_account *accounts;
};

int disk_servers_open(struct service *service, struct err *e)
{
    return service_add_state(service, disk_servers, e);
}

pthread_mutex_t *disk_servers_lock(struct service *service)
{
    return &service->disk_servers->lock;
}

/* The callers of the next four functions hold the lock. */

/* The server that is listed after `server`, or with NULL the first. */
static struct disk_server *next_server(struct service *service, const struct disk_server *server)
{
    if (server && server->next)
        return server->next;
    struct disk_account *account = server ? server->account->next : service->disk_servers->accounts;
    while (account && !account->servers)
        account = account->next;
    return account ? account->servers : NULL;
}

/* `budget_fd` is taken if the project has no account yet. */
static int open_account(struct service *service, const char *project, int *budget_fd,
                        struct disk_account **out, struct err *e)
{
    for (*out = service->disk_servers->accounts; *out; *out = (*out)->next)
        if (text_equal((*out)->project, project))
            return 0;
    AUTO_FREE struct disk_account *account = calloc(1, sizeof *account);
    if (!account)
        return err_no_memory(e);
    if (shared_budget_open(fd_take(budget_fd), &account->budget, e) < 0)
        return err_code(e);
    TEXT_COPY(account->project, project);
    account->next = service->disk_servers->accounts;
    *out = service->disk_servers->accounts = TAKE(account);
    return 0;
}

static void release_account(struct service *service, struct disk_account *account)
{
    if (--account->holders > 0)
        return;
    struct disk_account **link = &service->disk_servers->accounts;
    while (*link != account)
        link = &(*link)->next;
    *link = account->next;
    shared_budget_close(&account->budget);
    free(account);
}

static void release_server(struct disk_server *server)
{
    if (--server->holders > 0)
        return;
    release_account(server->service, server->account);
    free(server);
}

static int add_server(struct service *service, const char *project, const char *folder,
                      uint64_t disk_size, struct pack_tag tag, int *budget_fd,
                      struct disk_server **out, struct err *e)
{
    AUTO_FREE struct disk_server *server = malloc(sizeof *server);
    if (!server)
        return err_no_memory(e);
    *server = (struct disk_server){.service = service,
                                   .disk_size = disk_size,
                                   .holders = 1,
                                   .tag = tag,
                                   .overlay_bytes = overlays_measure(service, folder)};
    TEXT_COPY(server->folder, folder);
    LOCKED(disk_servers_lock(service));
    if (open_account(service, project, budget_fd, &server->account, e) < 0)
        return err_code(e);
    struct disk_account *account = server->account;
    account->holders++;
    server->next = account->servers;
    *out = account->servers = TAKE(server);
    return 0;
}

int disk_server_register(struct service *service, const char *folder, const struct disk_spec *spec,
                         struct disk_server **out, struct err *e)
{
    return add_server(service, spec->parent->project.id, folder, spec->parent->root.disk_size,
                      spec->tag, &(int){-1}, out, e);
}

int disk_server_take_over(struct service *service, const char *folder, struct pack_tag tag,
                          const struct disk_loan *loan, struct message_fds *fds,
                          struct disk_server **out, struct err *e)
{
    struct disk *disk = NULL;
    if (fds->count == 0)
        return err_set(e, -EPROTO, "a disk server was not kept");
    if (add_server(service, loan->project, folder, loan->size, tag, &fds->fd[0], out, e) < 0)
        return err_code(e);
    int result = disk_take_over(loan, fds, service->store, &(*out)->account->budget, &disk, e);
    LOCKED(disk_servers_lock(service));
    (*out)->disk = disk;
    return result;
}

int disk_server_start(struct disk_server *server, struct disk_spec *spec, struct err *e)
{
    struct disk *disk;
    spec->program_fd = server->service->disk_program_fd;
    spec->store = server->service->store;
    spec->budget = &server->account->budget;
    /* The host's page cache already shares a snapshot's memory among its VMs. */
    if (spec->fuse_fd >= 0 && !spec->is_memory &&
        cache_user_add(server->service, spec->parent, &server->cache_user, &spec->caches, e) < 0)
        return err_code(e);
    int result = disk_start(spec, &disk, e);
    if (spec->caches.are_given)
        fd_drop(&spec->caches.missed_fd);
    if (result < 0)
        return result;
    LOCKED(disk_servers_lock(server->service));
    server->disk = disk;
    return 0;
}

void disk_server_stop(struct disk_server *server)
{
    AUTO(disk_stop_drop) struct disk *disk = server->disk;
    if (disk)
        disk_end(disk);
    if (server->cache_user)
        cache_user_end(server->cache_user);
    LOCKED(disk_servers_lock(server->service));
    struct disk_server **link = &server->account->servers;
    while (*link != server)
        link = &(*link)->next;
    *link = server->next;
    server->disk = NULL;
    release_server(server);
}

void disk_server_keep_parent(struct disk_server *server, const char *snapshot)
{
    LOCKED(disk_servers_lock(server->service));
    TEXT_COPY(server->old_parent, snapshot);
}

void disk_server_settled(struct disk_server *server, struct pack_tag next_tag)
{
    LOCKED(disk_servers_lock(server->service));
    server->old_parent[0] = '\0';
    server->tag = next_tag;
    server->listed_stamp = 0;
    server->listed_bytes = 0;
}

int disk_servers_old_parents(struct service *service, const char *project, json_t *ids,
                             struct err *e)
{
    LOCKED(disk_servers_lock(service));
    for (struct disk_server *server = NULL; (server = next_server(service, server));) {
        if (*server->old_parent && text_equal(server->account->project, project) &&
            json_object_set_new(ids, server->old_parent, json_true()) < 0)
            return err_no_memory(e);
    }
    return 0;
}

int disk_servers_hold(struct service *service, struct disk_account *account,
                      struct disk_server_list *out, struct err *e)
{
    LOCKED(disk_servers_lock(service));
    size_t count = 0;
    for (struct disk_server *server = NULL; (server = next_server(service, server));)
        count++;
    *out = (struct disk_server_list){.servers = calloc(count + 1, sizeof(struct disk_server *))};
    if (!out->servers)
        return err_no_memory(e);
    for (struct disk_server *server = NULL; (server = next_server(service, server));) {
        if (account && server->account != account)
            continue;
        server->holders++;
        out->servers[out->count++] = server;
    }
    return 0;
}

void disk_server_list_release(struct disk_server_list *list)
{
    while (list->count > 0) {
        struct disk_server *server = list->servers[--list->count];
        LOCKED(disk_servers_lock(server->service));
        release_server(server);
    }
    free(TAKE(list->servers));
}

bool disk_servers_use_folder(struct service *service, const char *folder)
{
    LOCKED(disk_servers_lock(service));
    struct disk_server *server = next_server(service, NULL);
    while (server && !text_equal(server->folder, folder))
        server = next_server(service, server);
    return server != NULL;
}

struct disk_totals disk_servers_total(struct service *service, const char *project)
{
    struct disk_totals total = {0};
    LOCKED(disk_servers_lock(service));
    for (struct disk_server *server = NULL; (server = next_server(service, server));) {
        if (project && !text_equal(server->account->project, project))
            continue;
        total.overlay_bytes += server->overlay_bytes;
        total.open_pack_bytes += server->listed_bytes;
    }
    return total;
}

int disk_servers_supervise(struct service *service, struct err *e)
{
    LOCKED(disk_servers_lock(service));
    for (struct disk_server *server = NULL; (server = next_server(service, server));) {
        if (server->disk)
            disk_supervise(server->disk);
    }
    return 0;
}
