#include "build/accounts.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "build/run.h"

/* Images differ in their tools for accounts, and all have these files. */
#define ADD_ACCOUNT                                                                                \
    "set -e\n"                                                                                     \
    "PATH=$PATH:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin\n"                                   \
    "id_in() {\n"                                                                                  \
    "  while IFS=: read -r name _ id _; do\n"                                                      \
    "    if [ \"$name\" = \"$2\" ]; then echo \"$id\"; return; fi\n"                               \
    "  done <\"$1\"\n"                                                                             \
    "}\n"                                                                                          \
    "add_account() {\n"                                                                            \
    "  touch /etc/passwd /etc/group\n"                                                             \
    "  uid=$(id_in /etc/passwd \"$1\") gid=$(id_in /etc/group \"$1\")\n"                           \
    "  if [ -z \"$uid\" ]; then\n"                                                                 \
    "    uid=1000\n"                                                                               \
    "    while grep -q \"^[^:]*:[^:]*:$uid:\" /etc/passwd /etc/group; do uid=$((uid + 1)); done\n" \
    "    [ -n \"$gid\" ] || echo \"$1:x:$uid:\" >>/etc/group\n"                                    \
    "    echo \"$1:x:$uid:${gid:-$uid}::/home/$1:/bin/bash\" >>/etc/passwd\n"                      \
    "    [ ! -f /etc/shadow ] || echo \"$1:*:::::::\" >>/etc/shadow\n"                             \
    "  fi\n"                                                                                       \
    "  if [ ! -e \"/home/$1\" ]; then\n"                                                           \
    "    mkdir -p \"/home/$1\"\n"                                                                  \
    "    [ ! -d /etc/skel ] || cp -R /etc/skel/. \"/home/$1\"\n"                                   \
    "    chown -R \"$uid:${gid:-$uid}\" \"/home/$1\"\n"                                            \
    "  fi\n"                                                                                       \
    "}\n"

static const char add_script[] = ADD_ACCOUNT "add_account \"$1\"\n";

static const char provision_script[] = ADD_ACCOUNT
    "has() { command -v \"$1\" >/dev/null; }\n"
    "missing=\n"
    "for pair in bash:bash sudo:sudo curl:curl git:git ss:iproute2 pgrep:procps; do\n"
    "  has \"${pair%:*}\" || missing=\"$missing ${pair#*:}\"\n"
    "done\n"
    "install_missing() {\n"
    "  if has apt-get; then\n"
    "    apt-get -qq -o Acquire::Retries=0 -o Acquire::http::Timeout=15 update &&\n"
    "      DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends \\\n"
    "        ca-certificates $missing\n"
    "  elif has apk; then apk add -q $missing\n"
    "  elif has dnf; then dnf install -qy $(echo $missing | sed s/iproute2/iproute/)\n"
    "  else false\n"
    "  fi\n"
    "}\n"
    "[ -z \"$missing\" ] || install_missing || echo \"Going on without:$missing\"\n"
    "if [ ! -e /bin/bash ]; then\n"
    "  printf '#!/bin/sh\\nexec %s \"$@\"\\n' \"$(command -v bash || echo /bin/sh)\" >/bin/bash\n"
    "  chmod 755 /bin/bash\n"
    "fi\n"
    "add_account \"$1\"\n"
    "mkdir -p /etc/sudoers.d /code /usr/local\n"
    "echo \"$1 ALL=(ALL:ALL) NOPASSWD: ALL\" >\"/etc/sudoers.d/$1\"\n"
    "chmod 440 \"/etc/sudoers.d/$1\"\n"
    /* Where pip can write to Debian's folder, it tries to remove Debian's packages, and fails. */
    "find /code /usr/local -name dist-packages -prune -o -type d -exec chmod a+rwx {} +\n";

static int run_script(struct stage *stage, const char *script, const char *name, size_t length,
                      struct err *e)
{
    json_t *argv = json_pack("[s s s s s%]", "/bin/sh", "-c", script, "sh", name, length);
    return run_program(stage, argv, "0:0", "/", e);
}

int accounts_provision(struct stage *stage, struct err *e)
{
    return run_script(stage, provision_script, RECIPE_DEFAULT_USER, strlen(RECIPE_DEFAULT_USER), e);
}

static bool is_named(const char *user, const char *name)
{
    const char *rest = text_after(user, name);
    return rest && (!*rest || *rest == ':');
}

static bool is_number(const char *user)
{
    return strspn(user, "0123456789") == strcspn(user, ":");
}

int accounts_add(struct stage *stage, const char *user, struct err *e)
{
    if (is_number(user) || is_named(user, "root") || is_named(user, RECIPE_DEFAULT_USER))
        return 0;
    return run_script(stage, add_script, user, strcspn(user, ":"), e);
}

void accounts_usual_home(const char *user, char out[static PATH_MAX])
{
    if (is_number(user) || is_named(user, "root"))
        text_copy(out, PATH_MAX, is_named(user, "root") || is_named(user, "0") ? "/root" : "/");
    else
        text_format(out, PATH_MAX, "/home/%.*s", (int)strcspn(user, ":"), user);
}

int accounts_check_name(const char *user, struct err *e)
{
    size_t length =
        strspn(user, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-:");
    if (length == 0 || length > 64 || user[length] || strchr(".-:", *user))
        return err_bad_request(e, "a user is up to 64 letters, digits and \"_.-\", perhaps with "
                                  "\":group\", and does not begin with '.' or '-'");
    return 0;
}
