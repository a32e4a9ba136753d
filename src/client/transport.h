/* transport.h: the connection that client.c sets up, for the files that send on it. */
#pragma once

#include <curl/curl.h>

#include "client/client.h"

struct client {
    CURL *curl;
    char *origin;        /* with no slash at its end */
    char *authorization; /* a whole header, or NULL */
    char *data_dir;      /* NULL unless we go by its socket */
    int data_dir_fd;     /* O_PATH: gives that socket a short name, however long its path */
    json_t *error;
    bool lost_daemon;
};

/* Readies the handle for a new request to `path`. Its connection stays open. */
int client_prepare(struct client *client, const char *path, struct err *e);
int client_unreachable(const struct client *client, const char *cause, struct err *e);
