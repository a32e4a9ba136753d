/*
 * uploads.h: archives that a client has sent ahead of a build, in uploads/<project> on one host.
 *
 * They are kept for later builds, within the project's quota for builds' files.
 *
 * Trust: a name is the client's word, means something only within its project, and is in no cache
 *        key. The digest is the host's own. The host reads nothing in an archive.
 */
#pragma once

#include <openssl/sha.h>

#include "service/service.h"

struct upload {
    int fd; /* the archive is its first `size` bytes */
    uint64_t size;
    uint8_t digest[SHA256_DIGEST_LENGTH];
};

#define AUTO_UPLOAD AUTO(upload_close)
static inline void upload_close(struct upload *upload)
{
    fd_drop(&upload->fd);
}

int upload_check_name(const char *name, struct err *e);
/* Gives an unnamed file of image_open_scratch that name, and makes room for it if it can. */
int upload_keep(struct service *service, const char *project, const char *name,
                const struct upload *upload, struct err *e);
/*
 * Returns 1, or 0 if there is none. This counts as a use, so it stays for as long as a build may.
 */
int upload_open(struct service *service, const char *project, const char *name, struct upload *out,
                struct err *e);

int uploads_remove_project(struct service *service, const char *project, struct err *e);
/* Removes those that have expired, and those of deleted projects. */
int uploads_sweep(struct service *service, struct err *e);
