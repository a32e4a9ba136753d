/* The operator's metrics. They come from the host's counters, its records and its kernel. */
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>

#include "api/operator/exposition.h"
#include "api/operator/operator.h"
#include "api/request_meters.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/units.h"
#include "catalog/disk_servers.h"
#include "catalog/shared_caches.h"
#include "cluster/census.h"
#include "sandbox/admission.h"

static void exposition_free(struct exposition *out)
{
    buf_free(&out->text);
}

static void expose_host(struct exposition *out, struct service *service, bool ready)
{
    const struct runtime_traits *traits = runtime_traits(service->runtime);
    struct statvfs space;
    expose_family(out, "firsthand_info", "The version, and how sandboxes are isolated.");
    expose_sample(out,
                  LABELS("version", FIRSTHAND_VERSION, "node", service->node, "runtime",
                         traits->name, "hardware_isolation",
                         traits->hardware_isolation ? "true" : "false"),
                  1);
    expose_value(out, "firsthand_ready", "Whether this host can start sandboxes.", ready);
    expose_value(out, "firsthand_max_sandboxes", "How many sandboxes may run on this host.",
                 (double)service->config.max_sandboxes);
    expose_value(out, "firsthand_max_memory_bytes", "How much memory they may be promised.",
                 (double)service->config.max_memory_mb * MIB);
    if (fstatvfs(service->data_dir_fd, &space) == 0)
        expose_value(out, "firsthand_data_dir_free_bytes", "Free space in the data directory.",
                     (double)space.f_bavail * (double)space.f_frsize);
    expose_value(out, "firsthand_overlay_bytes", "Running sandboxes' writes in no snapshot yet.",
                 (double)disk_servers_total(service, NULL).overlay_bytes);
    const struct cache_sizes cached = shared_caches_measure(service);
    expose_family(out, "firsthand_block_cache_bytes", "Decoded blocks that disk servers share.");
    expose_sample(out, LABELS("of", "images"), (double)cached.images);
    expose_sample(out, LABELS("of", "projects"), (double)cached.projects);
    expose_value(out, "firsthand_database_statements_total", "Statements sent to the database.",
                 (double)db_statement_count(service->db));
}

static void expose_work(struct exposition *out, const struct meters *meters)
{
    expose_family(out, "firsthand_start_duration_seconds", "Creates, resumes and forks.");
    expose_histogram(out, NULL, &meters->starts);
    expose_value(out, "firsthand_start_failures_total", "Starts that were admitted, and failed.",
                 (double)meters->failed_starts);
    expose_family(out, "firsthand_snapshot_duration_seconds", "Snapshots, from cut to commit.");
    expose_histogram(out, NULL, &meters->snapshots);
    expose_value(out, "firsthand_snapshot_failures_total",
                 "Snapshots that the host failed to make.", (double)meters->failed_snapshots);
    expose_value(out, "firsthand_sandbox_cpu_seconds_total", "CPU time of stopped sessions.",
                 (double)meters->cpu_ms / SECOND_MS);
    expose_family(out, "firsthand_sandbox_network_bytes_total", "Traffic of stopped sessions.");
    expose_sample(out, LABELS("direction", "in"), (double)meters->ingress_bytes);
    expose_sample(out, LABELS("direction", "out"), (double)meters->egress_bytes);
    expose_value(out, "firsthand_collections_total", "Collections that ran to their end.",
                 (double)meters->collections);
    expose_value(out, "firsthand_collected_bytes_total", "What they freed in the store.",
                 (double)meters->collected_bytes);
}

#define ROUTE_LABELS(meter)                                                                        \
    "method", (meter)->route ? (meter)->route->method : "other", "route",                          \
        (meter)->route ? (meter)->route->pattern : "other"

static void expose_requests(struct exposition *out)
{
    static const char *const classes[STATUS_CLASSES] = {"other", "1xx", "2xx", "3xx", "4xx", "5xx"};
    const struct route_meter *first = request_meters();
    expose_family(out, "firsthand_http_requests_total", "Requests that were answered.");
    for (const struct route_meter *meter = first; meter; meter = meter->next) {
        for (size_t i = 0; i < STATUS_CLASSES; i++) {
            /* A series that starts at 1 would hide a route's first failure from rate(). */
            if (meter->replies[i] || i == STATUS_CLASSES - 1)
                expose_sample(out, LABELS(ROUTE_LABELS(meter), "status", classes[i]),
                              (double)meter->replies[i]);
        }
    }
    expose_value(out, "firsthand_http_host_faults_total", "Requests that this host failed.",
                 (double)request_meters_host_faults());
    expose_family(out, "firsthand_http_request_duration_seconds", "Until the answer began.");
    for (const struct route_meter *meter = first; meter; meter = meter->next)
        expose_histogram(out, LABELS(ROUTE_LABELS(meter)), &meter->durations);
}

static int count_entry(void *count, int dir_fd, const char *name, struct err *e)
{
    ++*(size_t *)count;
    return 0;
}

static void expose_process(struct exposition *out)
{
    struct err ignored;
    struct rusage usage;
    size_t open_files = 0;
    AUTO_BUF struct buf sizes = {0};
    AUTO_FD int files = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (getrusage(RUSAGE_SELF, &usage) == 0)
        expose_value(out, "process_cpu_seconds_total", "The daemon's own CPU time.",
                     (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
                         (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6);
    if (file_read(AT_FDCWD, "/proc/self/statm", KIB, &sizes, &ignored) == 0)
        expose_value(out, "process_resident_memory_bytes", "The daemon's own memory.",
                     strtod(buf_text(&sizes) + strcspn(buf_text(&sizes), " "), NULL) *
                         (double)sysconf(_SC_PAGESIZE));
    if (files >= 0 && dir_each(files, count_entry, &open_files, &ignored) == 0)
        expose_value(out, "process_open_fds", "The daemon's descriptors.", (double)open_files);
    expose_value(out, "process_max_fds", "Their limit.", (double)sysconf(_SC_OPEN_MAX));
}

static const struct {
    const char *name, *help;
} census_families[] = {
    [CENSUS_SANDBOXES] = {"firsthand_sandboxes", "Sandboxes on this host."},
    [CENSUS_VCPUS] = {"firsthand_vcpus", "The vCPUs that they were promised."},
    [CENSUS_MEMORY_BYTES] = {"firsthand_memory_bytes", "The memory that they were promised."},
    [CENSUS_UNSAVED_DISKS] = {"firsthand_kept_disks",
                              "Stopped sandboxes here whose work is in no snapshot yet."},
    [CENSUS_STORED_BYTES] = {"firsthand_stored_bytes",
                             "Snapshots in the store, which all hosts share."},
    [CENSUS_CPU_SECONDS] = {"firsthand_metered_cpu_seconds_total",
                            "The CPU time that a project has used, on all hosts."},
    [CENSUS_VCPU_SECONDS] = {"firsthand_metered_vcpu_seconds_total",
                             "Its sessions' vCPUs, times their duration."},
    [CENSUS_MEMORY_BYTE_SECONDS] = {"firsthand_metered_memory_byte_seconds_total",
                                    "Its sessions' memory, times their duration."},
    [CENSUS_INGRESS_BYTES] = {"firsthand_metered_ingress_bytes_total",
                              "The traffic that they have received."},
    [CENSUS_EGRESS_BYTES] = {"firsthand_metered_egress_bytes_total",
                             "The traffic that they have sent."},
};

static void expose_figure(void *out, const char *project, double value)
{
    expose_sample(out, project ? LABELS("project", project) : NULL, value);
}

static int expose_records(struct exposition *out, struct service *service, struct err *e)
{
    for (enum census_figure figure = 0; figure < COUNT_OF(census_families); figure++) {
        expose_family(out, census_families[figure].name, census_families[figure].help);
        if (census_take(service, figure, expose_figure, out, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int get_metrics(struct request *request, struct err *e)
{
    struct service *service = request_service(request);
    AUTO(exposition_free) struct exposition out = {0};
    /* A database failure leaves out only these, since the rest is needed most in an outage. */
    bool has_records = expose_records(&out, service, e) == 0;
    if (!has_records)
        log_warning("the metrics lack what the database holds: %s", e->text);
    expose_host(&out, service, has_records && admission_check_ready(service, e) == 0);
    expose_work(&out, &service->meters);
    expose_requests(&out);
    expose_process(&out);
    if (buf_check(&out.text, e) < 0)
        return err_code(e);
    return reply_bytes(request, EXPOSITION_TYPE, out.text.bytes, out.text.length, e);
}

const struct route operator_metrics_routes[] = {
    {"GET", "/metrics", get_metrics, ACCESS_MONITOR, .runs_on = this_host, .answers_head = true},
    {0},
};
