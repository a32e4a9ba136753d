/* serve_options.h: the daemon's settings, from its configuration file and its flags. */
#pragma once

#include "cli/command.h"
#include "sandbox/service.h"

extern const struct flag serve_flags[];

struct serve_options {
    struct call call; /* the file's settings and then the flags, so that flags win */
    struct buf file, given;

    struct service_config service;
    struct runtime_options runtime;
    struct buf open_ranges, closed_ranges; /* of const char * */
    struct buf backend_hosts;              /* the names that closed_ranges points to */
    const char *store;
    uint64_t cache_bytes;
};

int serve_options_read(const struct call *call, struct serve_options *out, struct err *e);
void serve_options_free(struct serve_options *options);
