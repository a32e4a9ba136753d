#include "build/sources.h"

#include <curl/curl.h>
#include <string.h>
#include <sys/param.h>

#include "base/fields.h"
#include "base/path.h"
#include "base/text.h"
#include "build/fetching.h"
#include "build/tasks.h"

/*
 * An archive shows its first entry within this many bytes, since bzip2's blocks hold up to 900 kB.
 */
#define ARCHIVE_SAMPLE (2 * MIB)

void sources_free(struct sources *sources)
{
    for (size_t i = 0; i < sources->own_count; i++) {
        free(sources->own_files[i]->pending_url);
        free(sources->own_files[i]);
    }
    selection_free(&sources->selection);
    json_decref(sources->patterns);
}

int sources_choose_disk(struct sources *sources, struct stage *stage, const char *name,
                        struct err *e)
{
    if (!name || !*name)
        return 0;
    if (!(sources->patterns = json_array()))
        return err_no_memory(e);
    return stage->find_disk(stage, name, &sources->disk, e);
}

int sources_add_pattern(struct sources *sources, struct stage *stage, const char *pattern,
                        struct err *e)
{
    char clean[PATH_MAX];
    struct build *build = stage->build;
    if (path_join_clean("/", pattern, clean, e) < 0)
        return err_code(e);
    if (sources->patterns)
        return json_array_append_new(sources->patterns, json_string(clean)) < 0 ? err_no_memory(e)
                                                                                : 0;
    if (text_after(pattern, "../") || text_equal(pattern, ".."))
        return err_bad_request(e, "%.300s lies outside the context", pattern);
    return selection_match(&sources->selection, &build->context, clean, &build->budget, e);
}

static struct own_file *add_own(struct sources *sources, const char *name, mode_t mode,
                                struct err *e)
{
    if (sources->own_count == COUNT_OF(sources->own_files)) {
        (void)err_bad_request(e, "it has more than %d URLs and here-documents",
                              INSTRUCTION_MAX_PARTS);
        return NULL;
    }
    struct own_file *file = calloc(1, sizeof *file);
    if (!file) {
        (void)err_no_memory(e);
        return NULL;
    }
    sources->own_files[sources->own_count++] = file;
    TEXT_COPY(file->name, name);
    file->entry = (struct context_entry){
        .path = file->name, .mode = S_IFREG | mode, .modified = clock_wall_ms() / SECOND_MS};
    return selection_add(&sources->selection, &file->entry, file->name, e) < 0 ? NULL : file;
}

int sources_add_document(struct sources *sources, struct stage *stage, const json_t *document,
                         struct err *e)
{
    AUTO_JSON json_t *expanded = NULL;
    const char *name = json_text(document, "name"), *body = json_text(document, "body");
    struct scratch *scratch = &stage->build->scratch;
    if (sources->patterns)
        return err_bad_request(e, "a here-document cannot go with --from");
    if (json_flag(document, "expands") && stage_expand_document(stage, body, &expanded, e) < 0)
        return err_code(e);
    body = expanded ? json_string_value(expanded) : body;
    struct own_file *file = add_own(sources, name, 0644, e);
    if (!file || scratch_write(scratch, body, strlen(body), e) < 0)
        return err_code(e);
    return scratch_end_file(scratch, &file->entry.content, e);
}

DEFINE_DROP(char *, curl_free)

/* Gives the last part of the URL's path, decoded. */
static void name_after_url(const char *url, char out[static NAME_MAX + 1])
{
    const char *path = strchrnul(strstr(url, "//") + 2, '/');
    size_t length = strcspn(path, "?#");
    AUTO(curl_free_drop)
    char *decoded = length ? curl_easy_unescape(NULL, path, (int)length, NULL) : NULL;
    const char *name = decoded ? strrchr(decoded, '/') + 1 : "";
    text_copy(out, NAME_MAX + 1, name[strspn(name, ".")] ? name : "download");
}

int sources_add_url(struct sources *sources, struct stage *stage, const char *url,
                    const char *checksum, struct err *e)
{
    char name[NAME_MAX + 1];
    name_after_url(url, name);
    struct own_file *file = add_own(sources, name, 0600, e);
    if (!file)
        return err_code(e);
    if (!*checksum)
        return fetch_url(stage->build, url, &file->entry.content, e);
    const char *digits = text_after(checksum, "sha256:");
    if (!digits || !hex_decode(file->entry.content.digest, SHA256_DIGEST_LENGTH, digits))
        return err_bad_request(e, "--checksum must be sha256: and 64 digits in lower case");
    return (file->pending_url = strdup(url)) ? 0 : err_no_memory(e);
}

int sources_describe(const struct sources *sources, json_t **out, struct err *e)
{
    char digest[SELECTION_DIGEST_SIZE];
    if (!sources->patterns && selection_digest(&sources->selection, digest, e) < 0)
        return err_code(e);
    /* ADD unpacks a file of the context, and never the same bytes from a URL. */
    *out = sources->patterns ? json_pack("[sO]", sources->disk.checksum, sources->patterns)
                             : json_pack("[si]", digest, (int)sources->own_count);
    return *out ? 0 : err_no_memory(e);
}

int sources_fetch_pending(struct sources *sources, struct build *build, struct err *e)
{
    char digits[HEX_SIZE(SHA256_DIGEST_LENGTH)];
    for (size_t i = 0; i < sources->own_count; i++) {
        struct own_file *file = sources->own_files[i];
        struct scratch_file fetched;
        if (!file->pending_url)
            continue;
        if (fetch_url(build, file->pending_url, &fetched, e) < 0)
            return err_code(e);
        if (memcmp(fetched.digest, file->entry.content.digest, sizeof fetched.digest) != 0)
            return err_build(e, "the file does not match --checksum; it has sha256:%s",
                             hex_encode(digits, fetched.digest, sizeof fetched.digest));
        file->entry.content = fetched;
    }
    return 0;
}

/* Returns 1 if the guest takes the file for an archive. That decides only what it is sent next. */
static int is_archive(struct build *build, struct guest *guest, const struct context_entry *entry,
                      struct err *e)
{
    AUTO_TASK struct guest_task *task = NULL;
    struct scratch_file sample = entry->content;
    sample.size = MIN(sample.size, ARCHIVE_SAMPLE);
    if (task_open(build, guest, "is-archive", json_array(), &task, e) < 0)
        return err_code(e);
    if (scratch_read(&build->scratch, &sample, task_write, task, e) < 0 || task_finish(task, e) < 0)
        return e->reason == REFUSED_BUILD_FAILED ? 0 : err_code(e);
    return 1;
}

/* Sends `count` of the sources from `first` on, or with `as_archive` the bytes of that one. */
static int extract(const struct sources *sources, size_t first, size_t count, bool as_archive,
                   struct build *build, struct guest *guest, const struct placing *placing,
                   struct err *e)
{
    AUTO_TASK struct guest_task *task = NULL;
    const struct selection *selection = &sources->selection;
    json_t *args = json_pack("[ssss]", as_archive ? "archive" : placing->kind, placing->destination,
                             placing->owner, placing->mode);
    if (task_open(build, guest, "extract", args, &task, e) < 0)
        return err_code(e);
    int sent = sources->patterns ? task_write_from_disk(task, &sources->disk, sources->patterns, e)
               : as_archive
                   ? scratch_read(&build->scratch, &selection->sources[first].entry->content,
                                  task_write, task, e)
                   : selection_write(selection, first, count, &build->scratch, task_write, task, e);
    return sent < 0 ? sent : task_finish(task, e);
}

int sources_place(const struct sources *sources, struct build *build, struct guest *guest,
                  const struct placing *placing, struct err *e)
{
    const struct selection *selection = &sources->selection;
    if (!placing->unpacks_archives)
        return extract(sources, 0, selection->count, false, build, guest, placing, e);
    for (size_t i = 0; i < selection->count; i++) {
        const struct selected *source = &selection->sources[i];
        bool may_be = S_ISREG(source->entry->mode);
        for (size_t k = 0; k < sources->own_count; k++)
            may_be &= source->entry != &sources->own_files[k]->entry;
        int unpacks = may_be ? is_archive(build, guest, source->entry, e) : 0;
        if (unpacks < 0 || extract(sources, i, 1, unpacks, build, guest, placing, e) < 0)
            return err_wrap(e, "%.200s", source->name);
    }
    return 0;
}
