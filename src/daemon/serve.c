/*
 * `firsthand serve`. Privileges go in stages:
 *
 *   1. As root, if it is: take the directories, bind the ports, start the launcher.
 *   2. Drop root, for good.
 *   3. Only then read the records and the keys, start threads, and accept a connection.
 */
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/file.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "command/data_dir.h"
#include "daemon/account.h"
#include "daemon/listeners.h"
#include "daemon/serve_options.h"
#include "daemon/startup.h"
#include "fetch/protocol.h"
#include "runtime/host.h"

struct daemon {
    struct serve_options options;
    struct account account;
    struct service service;
    struct listeners *listeners;
    int lock_fd, systemd_fd;
};

static void daemon_close(struct daemon *daemon)
{
    struct service *service = &daemon->service;
    if (daemon->listeners)
        listeners_free(daemon->listeners);
    if (service->runtime)
        runtime_close(service->runtime);
    if (service->store)
        store_close(service->store);
    fd_drop(&service->disk_program_fd);
    fd_drop(&service->fetch_program_fd);
    fd_drop(&service->data_dir_fd);
    fd_drop(&daemon->systemd_fd);
    fd_drop(&daemon->lock_fd);
    serve_options_free(&daemon->options);
}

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

static int open_store(struct daemon *daemon, struct err *e)
{
    static const char *const marks[] = {"projects", "images", NULL};
    struct service *service = &daemon->service;
    const char *url = daemon->options.store, *path = text_after(url, "file://");
    bool s3 = text_after(url, "s3://") != NULL;
    AUTO_FD int fd = s3 || !*url ? dir_make(service->data_dir_fd, s3 ? "cache" : "store", e)
                                 : account_open_directory(path ? path : url, e);
    if (fd < 0 || account_take_directory(&daemon->account, fd, marks, e) < 0)
        return err_wrap(e, "the store's directory");
    return s3 ? store_open_s3(url, fd_take(&fd), daemon->options.cache_bytes, &service->store, e)
              : store_open_directory(fd_take(&fd), &service->store, e);
}

/* The socket on which systemd waits to hear that a service is ready, or -1. */
static int connect_to_systemd(void)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || !TEXT_COPY(address.sun_path, path))
        return -1;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    AUTO_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    unsetenv("NOTIFY_SOCKET");
    return fd >= 0 && connect(fd, (struct sockaddr *)&address, length) == 0 ? fd_take(&fd) : -1;
}

static void notify_systemd(const struct daemon *daemon, const char *state)
{
    if (daemon->systemd_fd >= 0)
        send(daemon->systemd_fd, state, strlen(state), MSG_NOSIGNAL);
}

static void prepare_process(const sigset_t *endings)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    umask(077);
    /* With a thread for each connection, glibc's default of eight arenas a core only hoards. */
    mallopt(M_ARENA_MAX, 2);
    sigprocmask(SIG_BLOCK, endings, NULL);
}

/* Finds what can be found wrong without changing anything. */
static int plan(struct daemon *daemon, const struct call *call, struct runtime_traits *traits,
                struct err *e)
{
    struct serve_options *options = &daemon->options;
    if (serve_options_read(call, options, e) < 0 ||
        runtime_choose(options->runtime.wanted, traits, e) < 0)
        return err_code(e);
    daemon->service.config = options->service;
    return listeners_plan(&options->call, traits, &daemon->service.config, &daemon->listeners, e);
}

static int start_privileged(struct daemon *daemon, const struct runtime_traits *traits,
                            struct err *e)
{
    struct serve_options *options = &daemon->options;
    struct service *service = &daemon->service;
    daemon->systemd_fd = connect_to_systemd();
    if (take_data_dir(daemon, e) < 0 || listeners_bind(daemon->listeners, e) < 0 ||
        (service->disk_program_fd = process_open_sibling("firsthand-disk", e)) < 0 ||
        (service->fetch_program_fd = process_open_sibling(FETCHER_PROGRAM, e)) < 0)
        return err_code(e);
    options->runtime.data_dir_fd = service->data_dir_fd;
    options->runtime.daemon_uid = daemon->account.uid;
    options->runtime.daemon_gid = daemon->account.gid;
    if (runtime_open(&options->runtime, &service->runtime, e) < 0 || open_store(daemon, e) < 0)
        return err_code(e);
    log_info("runtime %s: %s", traits->name, runtime_traits(service->runtime)->explanation);
    if (!runtime_traits(service->runtime)->network && !options->runtime.no_network)
        log_warning("sandboxes get no network here; `firsthand doctor` says why");
    if (runtime_traits(service->runtime)->network && host_check_ping(e) < 0)
        log_warning("%s", e->text);
    return 0;
}

static int wait_for_ending(struct daemon *daemon, const sigset_t *endings, struct err *e)
{
    notify_systemd(daemon, "READY=1");
    while (sigtimedwait(endings, NULL, &(struct timespec){.tv_sec = 1}) < 0) {
        if (!runtime_is_alive(daemon->service.runtime))
            return err_set(e, -ECHILD, "the launcher has died; start the daemon again");
    }
    return 0;
}

static int serve_unprivileged(struct daemon *daemon, const sigset_t *endings, struct err *e)
{
    struct service *service = &daemon->service;
    if (service_open(service, e) < 0) {
        service_close(service);
        return err_code(e);
    }
    int result = listeners_serve(daemon->listeners, service, e);
    if (result == 0)
        result = wait_for_ending(daemon, endings, e);
    notify_systemd(daemon, "STOPPING=1");
    log_info("stopping: each persistent sandbox gets a snapshot first");
    service_wind_down(service);
    listeners_stop(daemon->listeners);
    service_close(service);
    return result;
}

static int serve(const struct call *call, struct err *e)
{
    AUTO(daemon_close)
    struct daemon daemon = {
        .service = {.data_dir_fd = -1, .disk_program_fd = -1, .fetch_program_fd = -1},
        .lock_fd = -1,
        .systemd_fd = -1};
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGHUP);
    struct runtime_traits traits;
    if (plan(&daemon, call, &traits, e) < 0)
        return err_code(e);
    if (call_has(call, "check")) {
        serve_options_print(&daemon.options);
        return 0;
    }
    prepare_process(&endings);
    if (start_privileged(&daemon, &traits, e) < 0 || account_become(&daemon.account, e) < 0 ||
        runtime_activate(daemon.service.runtime, e) < 0)
        return err_code(e);
    return serve_unprivileged(&daemon, &endings, e);
}

static const struct command serve_commands[] = {
    {.name = "serve",
     .summary = "Run the daemon",
     .details = "A first start needs no configuration: it makes the data directory, the keys and\n"
                "a project named \"default\". Started as root, it keeps root only in a small\n"
                "launcher. SIGTERM snapshots each persistent sandbox and then stops.\n\n"
                "Every flag but --config and --check is also a setting of the configuration\n"
                "file. A flag wins over the file, and the file over a variable.",
     .flags = {serve_call_flags, serve_settings},
     .run = serve},
    {0},
};
REGISTER_COMMANDS(serve_commands);
