#include "build/fetching.h"

#include "build/disks.h"
#include "sandbox/access.h"

int fetching_open(struct build *build, struct fetching *out, struct err *e)
{
    struct build_disk blank;
    if (events_announce(build->events, e) < 0 || build_disk_blank(build, &blank, e) < 0 ||
        step_open_sandbox(build, &(struct step){.uses_network = true}, &blank, &out->sandbox, e) <
            0)
        return err_code(e);
    out->fetcher = (struct fetcher){session_guest(out->sandbox.session),
                                    build->service->fetch_program_fd, build->events, events_check};
    return 0;
}

void fetching_close(struct fetching *fetching)
{
    exclusive_close(&fetching->sandbox);
}

int fetch_url(struct build *build, const char *url, struct scratch_file *out, struct err *e)
{
    AUTO(fetching_close) struct fetching fetching = {0};
    const struct fetch_request request = {url, .sink = {&build->scratch, scratch_write}};
    struct fetch_result result;
    if (fetching_open(build, &fetching, e) < 0 ||
        fetch_get(&fetching.fetcher, &request, &result, e) < 0)
        return err_code(e);
    if (result.status != 200)
        return err_build(e, "the server answers %d", result.status);
    return scratch_end_file(&build->scratch, out, e);
}
