#include "daemon/daemon.h"

#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "daemon/respawn.h"
#include "fetch/protocol.h"

void daemon_close(struct daemon *daemon)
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
    fd_drop(&daemon->store_dir_fd);
    fd_drop(&daemon->systemd_fd);
    fd_drop(&daemon->lock_fd);
    buf_free(&daemon->inherited_children);
    invocation_free(&daemon->preparer);
    serve_options_free(&daemon->options);
}

int daemon_plan(struct daemon *daemon, const struct call *call, struct runtime_traits *traits,
                struct err *e)
{
    struct serve_options *options = &daemon->options;
    if (serve_options_read(call, options, e) < 0 ||
        runtime_choose(options->runtime.wanted, traits, e) < 0)
        return err_code(e);
    daemon->service.config = options->service;
    return listeners_plan(&options->call, traits, &daemon->service.config, &daemon->listeners, e);
}

int daemon_plan_runtime(struct daemon *daemon, struct err *e)
{
    const struct call *call = &daemon->options.call;
    struct runtime_options *runtime = &daemon->options.runtime;
    const char *flag = call_has(call, PREPARER_FLAG) ? NULL : "--" PREPARER_FLAG;
    if (invocation_make(call, flag, &daemon->preparer, e) < 0)
        return err_code(e);
    runtime->command = daemon->preparer.argv;
    runtime->respawner = respawner_pid(call);
    runtime->data_dir_fd = daemon->service.data_dir_fd;
    runtime->daemon_uid = daemon->account.uid;
    runtime->daemon_gid = daemon->account.gid;
    return 0;
}

int daemon_open_runtime(struct daemon *daemon, struct err *e)
{
    struct service *service = &daemon->service;
    if ((service->disk_program_fd = process_open_sibling("firsthand-disk", e)) < 0 ||
        (service->fetch_program_fd = process_open_sibling(FETCHER_PROGRAM, e)) < 0 ||
        daemon_plan_runtime(daemon, e) < 0)
        return err_code(e);
    return runtime_open(&daemon->options.runtime, &service->runtime, e);
}

bool daemon_uses_s3(const struct daemon *daemon)
{
    return text_after(daemon->options.store, "s3://") != NULL;
}

int daemon_open_store(struct daemon *daemon, struct err *e)
{
    const struct serve_options *options = &daemon->options;
    struct store **out = &daemon->service.store;
    int fd = dir_open(daemon->store_dir_fd, ".", e);
    if (fd < 0)
        return err_wrap(e, "the store's directory");
    return daemon_uses_s3(daemon) ? store_open_s3(options->store, fd, options->cache_bytes, out, e)
                                  : store_open_directory(fd, out, e);
}
