#include "net/authorities.h"

#include <curl/curl.h>
#include <fcntl.h>
#include <stdlib.h>

int authorities_open(struct err *e)
{
    const char *chosen = getenv("SSL_CERT_FILE");
    const char *path = chosen ? chosen : curl_version_info(CURLVERSION_NOW)->cainfo;
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    return fd >= 0
               ? fd
               : err_set(e, -ENOENT, "the daemon cannot read its list of certificate authorities");
}
