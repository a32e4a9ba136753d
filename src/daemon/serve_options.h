/* serve_options.h: the daemon's settings, from its configuration file and its flags. */
#pragma once

#include "daemon/config_file.h"
#include "service/service.h"

/* The flags that only the command line has, and those that the file has too. */
extern const struct flag serve_call_flags[], serve_settings[];

/* With these, `firsthand serve` tells another run of itself which part it has. */
#define RESPAWNED_FLAG "respawned-by"
#define PREPARER_FLAG "prepare-reload"

struct serve_options {
    struct call call; /* the file's settings and then the flags, so that flags win */
    struct config_file file;
    struct buf given;

    struct service_config service;
    struct runtime_options runtime;
    struct buf open_ranges, closed_ranges; /* of const char * */
    struct buf backend_hosts;              /* the names that closed_ranges points to */
    const char *store;
    uint64_t cache_bytes;
};

int serve_options_read(const struct call *call, struct serve_options *out, struct err *e);
/* Prints the given settings as a configuration file would hold them, without passwords. */
void serve_options_print(const struct serve_options *options);
void serve_options_free(struct serve_options *options);
