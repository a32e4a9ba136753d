/* A sandbox's git or tarball source. The guest fetches it; the host touches none of it. */
#include "base/clock.h"
#include "base/id.h"
#include "base/text.h"
#include "guest/session.h"
#include "guest/stream.h"

/*
 * The tenant's values arrive as variables, never as script text. The password goes through a
 * helper that is given on the command line, so it is not written to the disk. A revision may be a
 * commit, which only a fetch can ask for; an abbreviated one needs the whole history. The
 * repository names its submodules' servers, so for those the helper is tied to its own server.
 */
static const char clone_script[] =
    "set -e\n"
    "command -v git >/dev/null || { echo 'this image has no git' >&2; exit 1; }\n"
    "export GIT_TERMINAL_PROMPT=0\n"
    "helper='!f() { printf \"username=%s\\npassword=%s\\n\" \"$USERNAME\" \"$PASSWORD\"; }; f'\n"
    "scope=\n"
    "git() { command git ${PASSWORD:+-c \"credential.${scope}helper=$helper\"} \"$@\"; }\n"
    "name=${URL%/}; name=${name##*[/:]}; name=./${name%.git}\n"
    "clone() { git clone -q ${DEPTH:+--depth \"$DEPTH\"} \"$@\" -- \"$URL\" \"$name\"; }\n"
    "finish() {\n"
    "    [ -n \"$SUBMODULES\" ] || exit 0\n"
    "    server=${URL#*://}; server=${server%%/*}; scope=${URL%%://*}://${server##*@}.\n"
    "    git -C \"$1\" submodule -q update --init --recursive\n"
    "    exit\n"
    "}\n"
    "[ -n \"$REVISION\" ] || { clone; finish \"$name\"; }\n"
    "clone --branch=\"$REVISION\" 2>/dev/null && finish \"$name\"\n"
    "clone --no-checkout\n"
    "cd \"$name\"\n"
    "if git fetch -q ${DEPTH:+--depth \"$DEPTH\"} -- origin \"$REVISION\" 2>/dev/null; then\n"
    "    REVISION=FETCH_HEAD\n"
    "elif [ -f .git/shallow ]; then\n"
    "    git fetch -q --unshallow origin '+refs/heads/*:refs/remotes/origin/*'\n"
    "fi\n"
    "commit=$(git rev-parse -q --verify --end-of-options \"$REVISION^{commit}\") ||\n"
    "    { echo \"the repository has no revision $REVISION\" >&2; exit 1; }\n"
    "git checkout -q --detach \"$commit\"\n"
    "finish .\n";

/* The agent unpacks the file afterwards, so a source takes the same archives as an upload. */
static const char download_script[] =
    "if command -v curl >/dev/null; then curl -fsSL -g -o \"$FILE\" --url \"$URL\"\n"
    "else wget -q -O \"$FILE\" -- \"$URL\"; fi\n";

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

int guest_fetch(struct guest *guest, const struct fetch_spec *spec, int64_t timeout_ms,
                struct err *e)
{
    char depth[24] = "", name[ID_SIZE], file[PATH_MAX], directory[PATH_MAX];
    if (spec->depth > 0)
        TEXT_FORMAT(depth, "%jd", (intmax_t)spec->depth);
    id_mint(name, ".fetch");
    if (guest_resolve_path(guest, NULL, NULL, directory, e) < 0 ||
        guest_resolve_path(guest, NULL, name, file, e) < 0)
        return err_code(e);
    AUTO_JSON json_t *args = json_pack("[ss]", "-c", spec->is_git ? clone_script : download_script);
    AUTO_JSON json_t *unpack_args = json_pack("[ss]", directory, file);
    AUTO_JSON json_t *env = json_pack(
        "{ss ss ss ss ss ss ss}", "URL", or_empty(spec->url), "DEPTH", depth, "REVISION",
        or_empty(spec->revision), "USERNAME", or_empty(spec->username), "PASSWORD",
        or_empty(spec->password), "SUBMODULES", spec->with_submodules ? "yes" : "", "FILE", file);
    if (!args || !unpack_args || !env)
        return err_no_memory(e);

    int64_t began = clock_steady_ms();
    struct task_spec task = {.kind = OPEN_PROGRAM,
                             .flags = OPEN_PASS_OR_FAIL,
                             .program = "sh",
                             .args = args,
                             .env = env,
                             .start_by = began + timeout_ms,
                             .for_lifecycle = true,
                             .failure_reason = REFUSED_SOURCE_FAILED};
    int result = stream_run(guest, &task, e);
    if (result == 0 && !spec->is_git) {
        task.kind = OPEN_BUILTIN;
        task.program = "unpack-download";
        task.args = unpack_args;
        task.env = NULL;
        result = stream_run(guest, &task, e);
    }
    if (result == -EAGAIN)
        return err_refuse(e, -EINVAL, REFUSED_SOURCE_FAILED,
                          "fetching the source took over %jd seconds",
                          (intmax_t)((clock_steady_ms() - began) / SECOND_MS));
    return result < 0 ? err_wrap(e, "fetching the source") : 0;
}
