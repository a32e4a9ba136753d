/*
 * `firsthand serve`. Privileges go in stages:
 *
 *   1. As root, if it is: take the directories, bind the ports, start the launcher.
 *   2. Drop root, for good.
 *   3. Only then read the records and the keys, start threads, and accept a connection.
 *
 * After a reload, another process has done the first stage: see reload.h.
 */
#include <fcntl.h>
#include <malloc.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "command/data_dir.h"
#include "daemon/reload.h"
#include "daemon/respawn.h"
#include "daemon/signals.h"
#include "daemon/startup.h"
#include "daemon/systemd.h"
#include "runtime/host.h"

static int take_data_dir(struct daemon *daemon, struct err *e)
{
    static const char *const marks[] = {"records.db", "keys", NULL};
    char path[PATH_MAX];
    const struct call *call = &daemon->options.call;
    int fd = daemon->service.data_dir_fd = account_open_directory(data_dir_path(path, call), e);
    if (fd < 0 || (daemon->lock_fd = dir_open(fd, ".", e)) < 0)
        return err_code(e);
    if (flock(daemon->lock_fd, LOCK_EX | LOCK_NB) < 0)
        return err_set(e, -EBUSY, "another daemon is using %s; stop it, or give --data-dir", path);
    if (account_choose(call_value(call, "user"), fd, &daemon->account, e) < 0 ||
        account_take_directory(&daemon->account, fd, marks, e) < 0)
        return err_wrap(e, "the data directory %s", path);
    unlinkat(fd, URL_FILE, 0);
    return 0;
}

static int take_store_dir(struct daemon *daemon, struct err *e)
{
    static const char *const marks[] = {"projects", "images", NULL};
    const char *url = daemon->options.store, *path = text_after(url, "file://");
    bool s3 = daemon_uses_s3(daemon);
    int fd = daemon->store_dir_fd =
        s3 || !*url ? dir_make(daemon->service.data_dir_fd, s3 ? "cache" : "store", e)
                    : account_open_directory(path ? path : url, e);
    if (fd < 0 || account_take_directory(&daemon->account, fd, marks, e) < 0)
        return err_wrap(e, "the store's directory");
    return 0;
}

/* A parent that respawns the daemon passes its messages on. */
static int connect_to_systemd(const struct call *call)
{
    if (!respawner_pid(call))
        return systemd_connect();
    return fcntl(RESPAWNER_SOCKET_FD, F_SETFD, FD_CLOEXEC) == 0 ? RESPAWNER_SOCKET_FD : -1;
}

static void prepare_process(void)
{
    const sigset_t signals = signals_of_daemon();
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    umask(077);
    /* With a thread for each connection, glibc's default of eight arenas a core only hoards. */
    mallopt(M_ARENA_MAX, 2);
    sigprocmask(SIG_BLOCK, &signals, NULL);
}

static int start_privileged(struct daemon *daemon, struct err *e)
{
    daemon->systemd_fd = connect_to_systemd(&daemon->options.call);
    if (take_data_dir(daemon, e) < 0 || listeners_bind(daemon->listeners, e) < 0 ||
        daemon_open_runtime(daemon, e) < 0 || take_store_dir(daemon, e) < 0)
        return err_code(e);
    return daemon_open_store(daemon, e);
}

static void describe_runtime(const struct daemon *daemon)
{
    struct err e;
    const struct runtime_traits *traits = runtime_traits(daemon->service.runtime);
    log_info("runtime %s: %s", traits->name, traits->explanation);
    if (!traits->network && !daemon->options.runtime.no_network)
        log_warning("sandboxes get no network here; `firsthand doctor` says why");
    if (traits->network && host_check_ping(&e) < 0)
        log_warning("%s", e.text);
}

static int wait_for_ending(struct daemon *daemon, struct err *e)
{
    const sigset_t signals = signals_of_daemon();
    systemd_notify(daemon->systemd_fd, SYSTEMD_READY);
    while (!signals_ask_to_stop()) {
        int signal = sigtimedwait(&signals, NULL, &(struct timespec){.tv_sec = 1});
        if (signal == SIGTERM || signal == SIGINT)
            break;
        if (!runtime_is_alive(daemon->service.runtime))
            return err_set(e, -ECHILD, "the launcher has died; start the daemon again");
        reload_reap_children(daemon);
        if (signal == SIGHUP)
            reload_daemon(daemon);
    }
    return 0;
}

static int serve_unprivileged(struct daemon *daemon, struct err *e)
{
    struct service *service = &daemon->service;
    describe_runtime(daemon);
    if (runtime_activate(service->runtime, e) < 0)
        return err_code(e);
    if (service_open(service, e) < 0) {
        service_close(service);
        return err_code(e);
    }
    int result = listeners_serve(daemon->listeners, service, e);
    if (result == 0)
        result = wait_for_ending(daemon, e);
    systemd_notify(daemon->systemd_fd, SYSTEMD_STOPPING);
    log_info("stopping: each persistent sandbox gets a snapshot first");
    service_wind_down(service);
    listeners_stop(daemon->listeners);
    service_close(service);
    return result;
}

static int serve_afresh(const struct call *call, struct err *e)
{
    AUTO(daemon_close) struct daemon daemon = NO_DAEMON;
    struct runtime_traits traits;
    if (daemon_plan(&daemon, call, &traits, e) < 0)
        return err_code(e);
    if (call_has(call, "check")) {
        serve_options_print(&daemon.options);
        return 0;
    }
    prepare_process();
    if (start_privileged(&daemon, e) < 0 || account_become(&daemon.account, e) < 0)
        return err_code(e);
    return serve_unprivileged(&daemon, e);
}

static int serve_as_successor(const struct call *call, struct err *e)
{
    AUTO(daemon_close) struct daemon daemon = NO_DAEMON;
    prepare_process();
    return reload_succeed(&daemon, call, e) < 0 ? err_code(e) : serve_unprivileged(&daemon, e);
}

static int serve(const struct call *call, struct err *e)
{
    if (call_has(call, PREPARER_FLAG))
        return reload_prepare(call, e);
    if (reload_is_successor())
        return serve_as_successor(call, e);
    if (call_has(call, "respawn") && !respawner_pid(call) && !call_has(call, "check"))
        return respawner_run(call, e);
    return serve_afresh(call, e);
}

static const struct command serve_commands[] = {
    {.name = "serve",
     .summary = "Run the daemon",
     .details = "A first start needs no configuration: it makes the data directory, the keys and\n"
                "a project named \"default\". Started as root, it keeps root only in a small\n"
                "launcher. SIGTERM snapshots each persistent sandbox and then stops. SIGHUP\n"
                "reloads: the daemon reads its settings and certificates again and becomes the\n"
                "installed version, while its sandboxes run on.\n\n"
                "Every flag but --config, --check and --respawn is also a setting of the\n"
                "configuration file. A flag wins over the file, and the file over a variable.",
     .flags = {serve_call_flags, serve_settings},
     .run = serve},
    {0},
};
REGISTER_COMMANDS(serve_commands);
