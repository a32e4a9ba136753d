#include "cluster/nodes.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/clock_guard.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "service/jobs.h"

#define NODE_FILE "node"
#define RELEASE_IMPORTS "UPDATE images SET node_id = '' WHERE node_id = $1"

enum { HOSTS_WATCHED = 32 };

/*
 * Fractions of the lease. Guests halt 3/4 of it after the last heartbeat that got through. If the
 * primary goes silent, the next one is sent after 1/6, is given up after 1/5, and spends 1/10 on
 * each silent host in the URL. That leaves over 1/4 for a standby to take over and answer.
 */
enum { BEATS_PER_LEASE = 6, REPLIES_PER_LEASE = 5, CONNECTS_PER_LEASE = 10, TRIES_PER_LEASE = 60 };
#define LONGEST_CONNECT (10 * SECOND_MS)
#define SHORTEST_CONNECT (2 * SECOND_MS) /* libpq's own minimum */
#define LONGEST_REPLY MINUTE_MS

struct membership {
    const struct node_hooks *hooks;
    _Atomic int64_t lease_until; /* on the steady clock */
    atomic_bool draining;
    json_t *heartbeats; /* maps each other host to its last count, and to when we first saw that */
};

static int load_identity(struct service *service, char id[static ID_SIZE], struct err *e)
{
    AUTO_BUF struct buf text = {0};
    int result = file_read(service->data_dir_fd, NODE_FILE, ID_SIZE - 1, &text, e);
    if (result == -ENOENT) {
        id_mint(id, ID_NODE);
        return file_replace(service->data_dir_fd, NODE_FILE, id, strlen(id), 0600, e);
    }
    text_copy(id, ID_SIZE, buf_text(&text));
    if (result == 0 && !id_is_valid(id, ID_NODE))
        return err_set(e, -EBADMSG, "the file `" NODE_FILE "` does not hold a host's id");
    return result;
}

static int run_for_node(struct service *service, const char *sql, const char *node, struct err *e)
{
    return db_exec(service->db, sql, DB_ARGS(DB_STR(node)), e);
}

/* A SQLite database has one host, whatever that was called when a backup was taken. */
static int adopt_everything(struct service *service, const char *id, struct err *e)
{
    int others = run_for_node(service, "DELETE FROM nodes WHERE id <> $1", id, e);
    if (others <= 0)
        return others;
    if (run_for_node(service, "UPDATE images SET node_id = '' WHERE node_id <> $1", id, e) < 0 ||
        run_for_node(service, "UPDATE disks SET node_id = $1", id, e) < 0)
        return err_code(e);
    return run_for_node(service, "UPDATE sessions SET node_id = $1", id, e);
}

static int register_node(struct service *service, const char *id, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    struct node_row node = {0};
    if (transaction_begin_alone(&transaction, service->db, e) < 0 ||
        (!db_is_shared(service->db) && adopt_everything(service, id, e) < 0))
        return err_code(e);
    int known = row_get(service->db, &node_table, id, &node, e);
    TEXT_COPY(node.id, id);
    TEXT_COPY(node.address, service->config.address);
    TEXT_COPY(node.runtime, runtime_traits(service->runtime)->name);
    node.guest_writes_disks = runtime_traits(service->runtime)->guest_writes_disks;
    node.max_sandboxes = service->config.max_sandboxes;
    node.max_memory_mb = service->config.max_memory_mb;
    node.lease = service->config.lease;
    node.heartbeat++;
    node.seen_at = clock_wall_ms();
    node.gone = false;
    service->membership->draining = node.draining;
    if (known < 0 || (known ? row_update : row_insert)(service->db, &node_table, &node, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

/* How long guests may run after a heartbeat: short of what the other hosts will wait. */
static int64_t running_time(const struct service *service)
{
    return service->config.lease / 4 * 3;
}

/* The lease counts from before the heartbeat was sent. */
static void extend_lease(struct service *service, int64_t sent_at)
{
    service->membership->lease_until = sent_at + running_time(service);
    runtime_renew_lease(service->runtime, service->membership->lease_until);
}

/* Runs more often than heartbeats are due, so that one that failed is soon tried again. */
static int beat(struct service *service, struct err *e)
{
    int64_t sent_at = clock_steady_ms(), draining = 0;
    int64_t last_sent_at = service->membership->lease_until - running_time(service);
    if (sent_at - last_sent_at < service->config.lease / BEATS_PER_LEASE)
        return 0;
    int renewed = db_numbers(db_reserved(service->db),
                             "UPDATE nodes SET heartbeat = heartbeat + 1, seen_at = $2"
                             " WHERE id = $1 AND gone = 0 RETURNING draining",
                             DB_ARGS(DB_STR(service->node), DB_INT(clock_wall_ms())), &draining, e);
    if (renewed > 0) {
        service->membership->draining = draining != 0;
        extend_lease(service, sent_at);
    }
    if (renewed < 0 || service->membership->hooks->after_heartbeat(service, e) < 0)
        return err_code(e);
    if (renewed > 0)
        return 0;
    log_warning("this host was taken for lost, and its sessions were ended; it joins again");
    if (register_node(service, service->node, e) < 0)
        return err_code(e);
    extend_lease(service, sent_at);
    return 0;
}

static int declare_lost(struct service *service, const struct node_row *node, struct err *e)
{
    AUTO_ROLLBACK struct transaction transaction = {0};
    if (transaction_begin_alone(&transaction, service->db, e) < 0)
        return err_code(e);
    int still_silent = db_exec(
        service->db, "UPDATE nodes SET gone = 1 WHERE id = $1 AND heartbeat = $2 AND gone = 0",
        DB_ARGS(DB_STR(node->id), DB_INT(node->heartbeat)), e);
    if (still_silent <= 0)
        return still_silent;
    log_warning("host %s at %s has lost its lease", node->id, node->address);
    if (service->membership->hooks->on_lost_host(&transaction, node->id, e) < 0 ||
        run_for_node(service, RELEASE_IMPORTS, node->id, e) < 0)
        return err_code(e);
    return transaction_commit(&transaction, e);
}

static int look_for_lost_hosts(struct service *service, struct err *e)
{
    /* The counts are forgotten if the database fails, since nobody can send a heartbeat then. */
    AUTO_JSON json_t *before = TAKE(service->membership->heartbeats);
    AUTO_ROWS struct rows nodes = {0};
    /* Watching all hosts would cost the square of their number. Clocks only choose a sample. */
    if (rows_select(service->db, &node_table,
                    "WHERE gone = 0 AND id <> $1 ORDER BY seen_at LIMIT $2",
                    DB_ARGS(DB_STR(service->node), DB_INT(HOSTS_WATCHED)), &nodes, e) < 0)
        return err_code(e);
    int64_t now = clock_steady_ms();
    service->membership->heartbeats = json_object();
    for (size_t i = 0; i < nodes.count; i++) {
        const struct node_row *node = rows_at(&nodes, i);
        const json_t *last = json_object_get(before, node->id);
        int64_t since = json_int(last, "count") == node->heartbeat ? json_int(last, "since") : now;
        json_object_set_new(
            service->membership->heartbeats, node->id,
            json_pack("{sI sI}", "count", (json_int_t)node->heartbeat, "since", (json_int_t)since));
        if (now - since > node->lease && declare_lost(service, node, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int check_address(const struct service *service, struct err *e)
{
    const char *address = service->config.address, *host = text_after(address, "https://");
    if (!host)
        host = text_after(address, "http://");
    if (!host || !*host || strlen(address) >= ADDRESS_SIZE)
        return err_set(e, -EINVAL, "--advertise is a URL such as https://10.0.0.5:7420");
    if (text_after(host, "0.0.0.0") || text_after(host, "[::]"))
        return err_set(e, -EINVAL, "other hosts cannot reach %s; give --advertise", address);
    return 0;
}

static int start_heartbeat(struct service *service, struct err *e)
{
    int64_t lease = service->config.lease;
    int64_t connect = MAX(MIN(lease / CONNECTS_PER_LEASE, LONGEST_CONNECT), SHORTEST_CONNECT);
    if (db_reserve(service->db, connect, MIN(lease / REPLIES_PER_LEASE, LONGEST_REPLY), e) < 0)
        return err_code(e);
    return periodic_job_start(service, "renewing the lease", beat, lease / TRIES_PER_LEASE, e);
}

static int check_clock(struct service *service, struct err *e)
{
    return clock_guard_check(service->data_dir_fd, e);
}

/* A host that has no note of the time yet goes by when the installation's hosts were last seen. */
static int guard_clock(struct service *service, struct err *e)
{
    int64_t last_known = 0;
    if (db_numbers(service->db,
                   "SELECT COALESCE(MIN(seen_at) FILTER (WHERE gone = 0), MAX(seen_at)) FROM nodes",
                   NULL, &last_known, e) < 0)
        return err_code(e);
    clock_guard_start(service->data_dir_fd, last_known);
    return periodic_job_start(service, "watching the clock", check_clock, SECOND_MS, e);
}

int node_join(struct service *service, const struct node_hooks *hooks, struct err *e)
{
    if (service_add_state(service, membership, e) < 0)
        return err_code(e);
    service->membership->hooks = hooks;
    char id[ID_SIZE];
    int64_t sent_at = clock_steady_ms(), pause = service->config.lease / BEATS_PER_LEASE;
    if ((db_is_shared(service->db) && check_address(service, e) < 0) ||
        load_identity(service, id, e) < 0 || guard_clock(service, e) < 0 ||
        register_node(service, id, e) < 0 || run_for_node(service, RELEASE_IMPORTS, id, e) < 0)
        return err_code(e);
    TEXT_COPY(service->node, id);
    service->membership->lease_until = INT64_MAX;
    if (!db_is_shared(service->db))
        return 0;
    extend_lease(service, sent_at);
    if (start_heartbeat(service, e) < 0)
        return err_code(e);
    return periodic_job_start(service, "looking for lost hosts", look_for_lost_hosts, pause, e);
}

void node_leave(struct service *service)
{
    struct err e;
    json_decref(TAKE(service->membership->heartbeats));
    /* With a disk still unsaved here, the others wait out the lease, in case this is a restart. */
    if (run_for_node(service,
                     "UPDATE nodes SET gone = 1 WHERE id = $1 AND NOT EXISTS"
                     " (SELECT 1 FROM disks WHERE node_id = $1)",
                     service->node, &e) < 0)
        log_error("leaving: %s", e.text);
}

int node_check_open(struct service *service, struct err *e)
{
    const char *why = service->closing                                       ? "is shutting down"
                      : service->membership->draining                        ? "is being drained"
                      : clock_steady_ms() > service->membership->lease_until ? "has no lease"
                                                                             : NULL;
    return why ? err_refuse(e, -EAGAIN, REFUSED_UNAVAILABLE, "this host %s", why) : 0;
}

int node_set_draining(struct service *service, const char *name, bool draining,
                      struct node_row *out, struct err *e)
{
    int found = row_find(service->db, &node_table, "WHERE id = $1 OR address = $1 ORDER BY gone",
                         DB_ARGS(DB_STR(name)), out, e);
    if (found <= 0)
        return found < 0 ? found : err_not_found(e, "there is no host %.256s", name);
    out->draining = draining;
    if (db_exec(service->db, "UPDATE nodes SET draining = $2 WHERE id = $1",
                DB_ARGS(DB_STR(out->id), DB_INT(draining)), e) < 0)
        return err_code(e);
    if (text_equal(out->id, service->node))
        service->membership->draining = draining;
    return 0;
}

bool node_is_draining(const struct service *service)
{
    return service->membership->draining;
}

int nodes_list(struct service *service, struct rows *out, struct err *e)
{
    return rows_select(service->db, &node_table, "ORDER BY address, id", NULL, out, e);
}

int node_measure(struct service *service, const char *node, struct node_load *out, struct err *e)
{
    int64_t sums[2] = {0};
    if (db_numbers(service->db,
                   "SELECT COUNT(*), SUM(memory_mb) FROM sessions"
                   " WHERE node_id = $1 AND ended_at = 0",
                   DB_ARGS(DB_STR(node)), sums, e) < 0)
        return err_code(e);
    *out = (struct node_load){sums[0], sums[1]};
    return 0;
}
