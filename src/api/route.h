/*
 * route.h: what an API and its routes declare, and what a handler can ask about its caller.
 *
 * A handler replies as http/request.h says. A refusal reaches the client in the API's own error
 * shape. Any other failure is logged, and the client learns only the request's id.
 */
#pragma once

#include "cluster/placement.h"
#include "http/request.h"
#include "project/token_text.h"

enum access {
    ACCESS_WRITE,    /* a project's token that is not read-only */
    ACCESS_READ,     /* any of a project's tokens */
    ACCESS_PUBLIC,   /* anyone */
    ACCESS_CONSOLE,  /* anyone, at the console's origin: see api/console_origin.h */
    ACCESS_OPERATOR, /* the socket in the data directory */
    ACCESS_ADMIN,    /* that socket, or the admin listener */
    ACCESS_MONITOR,  /* those two, or the metrics listener */
    ACCESS_HOLDER,   /* whoever holds a secret that the host has minted for one object */
    ACCESS_VISITOR,  /* whoever may reach a sandbox's port; it is no request of the project's */
};

#define MAY(access) (1u << (access))
#define TENANT_ROUTES (MAY(ACCESS_PUBLIC) | MAY(ACCESS_READ) | MAY(ACCESS_WRITE))
#define OBJECT_ROUTES (MAY(ACCESS_HOLDER) | MAY(ACCESS_VISITOR))
#define OPERATOR_ROUTES (MAY(ACCESS_OPERATOR) | MAY(ACCESS_ADMIN) | MAY(ACCESS_MONITOR))

struct host_choice {
    struct destination destination; /* it starts as this host */
    bool may_run_here; /* if that host cannot be reached, this one's own checks decide */
};

/*
 * Says where a request must run when several hosts share the records; see api/placements.h. If the
 * handler will refuse the request, this returns 0 and leaves it here.
 */
typedef int placement(const struct request *request, struct host_choice *out, struct err *e);

/*
 * Refuses a token with a limited scope unless the request keeps within it; see api/scopes.h. It
 * runs on each host that the request reaches, before the body has arrived.
 */
typedef int scope_guard(const struct request *request, struct err *e);

struct route {
    const char *method;
    /* Such as "/things/{thing}/parts". A literal part wins over a parameter. */
    const char *pattern;
    int (*handle)(struct request *request, struct err *e);
    enum access access;
    /* Every route has one, or the daemon does not start. */
    placement *runs_on;
    /* The handler runs before the body has arrived, and calls request_receive. */
    bool streams_body;
    /* The verb of its entry in the project's activity log, or NULL. See request_set_object. */
    const char *activity;
    /* For a POST that takes no body. As with a GET or a DELETE, what is sent is dropped. */
    bool ignores_body;
    /* For a DELETE that does take JSON. */
    bool takes_body;
    /*
     * For a POST whose fields all are options. A body that is no attempt at an object is dropped.
     */
    bool body_is_optional;
    /* The body is read whole but not parsed, for request_raw_body. */
    bool keeps_raw_body;
    /* For a GET that is cheap, changes nothing and is never forwarded to another host. */
    bool answers_head;
    /* Its reply holds a token or a link, so it refuses a console, which must not outlast itself. */
    bool grants_access;
    /* Without one, the route refuses every token that is limited to a sandbox or a tag. */
    scope_guard *scoped;
};

/* A failure as a client is told it. */
struct api_error {
    unsigned status;
    char code[32];
    char message[sizeof((struct err *)NULL)->text];
};

struct api {
    /* Ended by NULL, and each table by a route with no method. */
    const struct route *const *tables;
    unsigned accesses; /* those that its `authenticate` knows how to grant */
    /* Identifies the caller of a route that is not public: see api/authentication.h. */
    int (*authenticate)(struct request *request, enum access access, struct err *e);
    /* Runs before the handler, once any JSON body is there. It may be NULL. */
    int (*check)(const struct request *request, struct err *e);
    /* Puts a failure in the API's words. Its text is fit for the caller by then. */
    void (*describe_error)(const struct err *failure, struct api_error *out);
    void (*reply_error)(struct request *request, const struct api_error *error);
    /*
     * An API with this function serves the requests for which it returns true, and no others. The
     * APIs that have none share the rest.
     */
    bool (*takes)(const struct request *request);
    /* For such an API's requests that fit no route, or NULL. With no tables, it is for them all. */
    const struct route *fallback;
};

struct service *request_service(const struct request *request);
/* The id of the project that the token was issued for, and its row. They are empty without one. */
const char *request_project(const struct request *request);
const struct project_row *request_project_row(const struct request *request);
/* The part of that project that the token reaches. */
const struct scope *request_scope(const struct request *request);
/* The token's id, "operator" or "admin". */
const char *request_actor(const struct request *request);
/* What the token says of itself. The operator and the admin token have no limits here. */
const struct token_claims *request_claims(const struct request *request);
bool request_is_on_admin_listener(const struct request *request);
/* This host's admin token, or NULL if it has no admin listener. */
const char *request_admin_token(const struct request *request);
/* The pattern's {name}. */
const char *request_param(const struct request *request, const char *name);
/* Keeps what an API's `authenticate` has found, for its handler. `release` is called at the end. */
void request_keep(struct request *request, void *found, void (*release)(void *found));
void *request_kept(const struct request *request);
/* Where this client reached us, such as "http://127.0.0.1:7420". */
const char *request_origin(const struct request *request);
/* Every API of this daemon, ended by NULL. */
const struct api *const *request_apis(const struct request *request);
/*
 * Names the object of the route's entry in the activity log; the last name counts. A request that
 * has named one is entered even if it then fails, so name it before a guest is asked anything.
 */
void request_set_object(struct request *request, const char *object);
