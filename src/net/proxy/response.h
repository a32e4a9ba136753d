/*
 * response.h: follows a server's HTTP response, with llhttp, to find where it ends.
 *
 * Its bytes go to the guest as they are. So a redirect is the guest's to follow.
 */
#pragma once

#include <llhttp.h>
#include <sys/types.h>

#include "net/proxy/request.h"

struct server_response {
    llhttp_t parser;
    const struct guest_request *request;
    unsigned status; /* 0 until the head of the final response has come */
    bool has_ended, keeps_alive;
};

/* The response must not move from here on. */
void server_response_init(struct server_response *response, const struct guest_request *request);
/* Returns how many of the bytes belong to the response, or -EBADMSG. A 101 ends with its head. */
ssize_t server_response_follow(struct server_response *response, const char *bytes, size_t length,
                               struct err *e);
