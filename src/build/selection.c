#include "build/selection.h"

#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>
#include <string.h>

#include "base/fields.h"
#include "base/text.h"
#include "guest/build_tasks.h"

#define WILDCARDS "*?["

enum { COST_OF_ENTRY = 16, MAX_SOURCES = CONTEXT_MAX_ENTRIES };

int selection_add(struct selection *selection, const struct context_entry *entry, const char *name,
                  struct err *e)
{
    if (selection->count == MAX_SOURCES)
        return err_bad_request(e, "it has more than %d sources", MAX_SOURCES);
    bool is_full = (selection->count & (selection->count - 1)) == 0;
    struct selected *all =
        is_full ? reallocarray(selection->sources, 2 * selection->count + 1, sizeof *all)
                : selection->sources;
    if (!all)
        return err_no_memory(e);
    selection->sources = all;
    all[selection->count++] = (struct selected){entry, name};
    return 0;
}

void selection_free(struct selection *selection)
{
    free(TAKE(selection->sources));
}

struct search {
    struct selection *selection;
    const struct context *context;
    int64_t *budget;
    bool has_wildcard;
};

static int spend(const struct search *search, size_t work, struct err *e)
{
    *search->budget -= (int64_t)work;
    return *search->budget < 0 ? err_bad_request(e, "the build's copies look at too many files")
                               : 0;
}

/* `found` may be a link, whose name the copy keeps while it takes the target's content. */
static int search_from(const struct search *search, const struct context_entry *directory,
                       const struct context_entry *found, const char *rest, struct err *e)
{
    const char *name = context_entry_name(found);
    const struct context_entry *at =
        found->target ? context_resolve(search->context, directory, name) : found;
    rest += strspn(rest, "/");
    /* A wildcard takes a link that leads nowhere in the context as it is. */
    if (!at && !*rest && search->has_wildcard)
        at = found;
    if (!at || !*rest) {
        if (spend(search, COST_OF_ENTRY * (at ? 1 + at->descendants : 1), e) < 0)
            return err_code(e);
        return at ? selection_add(search->selection, at, name, e) : 0;
    }
    AUTO_FREE char *part = strndup(rest, strcspn(rest, "/"));
    if (!part)
        return err_no_memory(e);
    for (const struct context_entry *child = at + 1; child <= at + at->descendants;
         child += 1 + child->descendants) {
        name = context_entry_name(child);
        bool is_pattern = strpbrk(part, WILDCARDS "\\");
        if (spend(search, is_pattern ? COST_OF_ENTRY + strlen(part) * strlen(name) : 1, e) < 0)
            return err_code(e);
        if ((text_equal(part, name) || (is_pattern && fnmatch(part, name, 0) == 0)) &&
            search_from(search, at, child, rest + strlen(part), e) < 0)
            return err_code(e);
    }
    return 0;
}

int selection_match(struct selection *selection, const struct context *context, const char *pattern,
                    int64_t *budget, struct err *e)
{
    size_t before = selection->count;
    const struct search search = {selection, context, budget, strpbrk(pattern, WILDCARDS) != NULL};
    if (search_from(&search, context->entries, context->entries, pattern, e) < 0)
        return err_code(e);
    if (selection->count == before && !search.has_wildcard)
        return err_bad_request(e, "the context has no %.300s, or .dockerignore leaves it out",
                               pattern + (*pattern == '/'));
    return 0;
}

typedef int entry_visitor(void *state, const struct context_entry *entry, const char *name,
                          struct err *e);

static int visit_source(const struct selection *selection, size_t index, entry_visitor *visit,
                        void *state, struct err *e)
{
    char name[sizeof COPY_WITHIN + PATH_MAX];
    const struct selected *source = &selection->sources[index];
    const struct context_entry *top = source->entry;
    if (!S_ISDIR(top->mode)) {
        TEXT_FORMAT(name, "%s%s", selection->count == 1 ? COPY_SINGLE_FILE : COPY_WITHIN,
                    source->name);
        return visit(state, top, name, e);
    }
    for (const struct context_entry *at = top; at <= top + top->descendants; at++) {
        const char *within = at->path + strlen(top->path);
        TEXT_FORMAT(name, COPY_WITHIN "%s", within + (*within == '/'));
        if (visit(state, at, name, e) < 0)
            return err_code(e);
    }
    return 0;
}

static int hash_entry(void *hash, const struct context_entry *entry, const char *name,
                      struct err *e)
{
    const char *target = entry->target ? entry->target : "";
    const uint32_t mode = htole32(entry->mode);
    return EVP_DigestUpdate(hash, name, strlen(name) + 1) &&
                   EVP_DigestUpdate(hash, target, strlen(target) + 1) &&
                   EVP_DigestUpdate(hash, &mode, sizeof mode) &&
                   EVP_DigestUpdate(hash, entry->content.digest, sizeof entry->content.digest)
               ? 0
               : err_no_memory(e);
}

DEFINE_DROP(EVP_MD_CTX *, EVP_MD_CTX_free)

int selection_digest(const struct selection *selection, char out[static SELECTION_DIGEST_SIZE],
                     struct err *e)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];
    AUTO(EVP_MD_CTX_free_drop) EVP_MD_CTX *hash = EVP_MD_CTX_new();
    if (!hash || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
        return err_no_memory(e);
    for (size_t i = 0; i < selection->count; i++) {
        /* ADD treats a source and what lies within one differently, so each begins with a mark. */
        if (!EVP_DigestUpdate(hash, "", 1))
            return err_no_memory(e);
        if (visit_source(selection, i, hash_entry, hash, e) < 0)
            return err_code(e);
    }
    if (!EVP_DigestFinal_ex(hash, digest, NULL))
        return err_no_memory(e);
    hex_encode(out, digest, sizeof digest);
    return 0;
}

struct packing {
    struct archive *archive;
    const struct scratch *scratch;
    byte_sink *take;
    void *state;
    struct err failure; /* the sink's, if it has had one */
};

static void packing_end(struct packing *packing)
{
    if (packing->archive)
        archive_write_fail(packing->archive);
    archive_write_free(packing->archive);
}

static la_ssize_t pass_block(struct archive *archive, void *state, const void *bytes, size_t length)
{
    struct packing *p = state;
    return p->failure.code || p->take(p->state, bytes, length, &p->failure) < 0
               ? -1
               : (la_ssize_t)length;
}

static int explain(const struct packing *packing, struct err *e)
{
    *e = packing->failure;
    return e->code ? e->code : err_set(e, -EIO, "packing the files of a copy failed");
}

static int pack_bytes(void *state, const void *bytes, size_t length, struct err *e)
{
    struct packing *packing = state;
    return archive_write_data(packing->archive, bytes, length) < 0 ? explain(packing, e) : 0;
}

DEFINE_DROP(struct archive_entry *, archive_entry_free)

static int pack_entry(void *state, const struct context_entry *entry, const char *name,
                      struct err *e)
{
    struct packing *packing = state;
    AUTO(archive_entry_free_drop) struct archive_entry *header = archive_entry_new();
    if (!header)
        return err_no_memory(e);
    archive_entry_copy_pathname(header, name);
    archive_entry_copy_symlink(header, entry->target);
    archive_entry_set_mode(header, entry->mode);
    archive_entry_set_size(header, (la_int64_t)entry->content.size);
    archive_entry_set_mtime(header, entry->modified, 0);
    if (archive_write_header(packing->archive, header) < ARCHIVE_WARN)
        return explain(packing, e);
    return scratch_read(packing->scratch, &entry->content, pack_bytes, packing, e);
}

int selection_write(const struct selection *selection, size_t first, size_t count,
                    const struct scratch *scratch, byte_sink *take, void *state, struct err *e)
{
    AUTO(packing_end) struct packing packing = {archive_write_new(), scratch, take, .state = state};
    if (!packing.archive || archive_write_set_format_gnutar(packing.archive) != ARCHIVE_OK ||
        archive_write_set_bytes_per_block(packing.archive, 64 << 10) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(packing.archive, 1) != ARCHIVE_OK ||
        archive_write_open(packing.archive, &packing, NULL, pass_block, NULL) != ARCHIVE_OK)
        return err_no_memory(e);
    for (size_t i = first; i < first + count; i++) {
        if (visit_source(selection, i, pack_entry, &packing, e) < 0)
            return err_code(e);
    }
    return archive_write_close(packing.archive) == ARCHIVE_OK ? 0 : explain(&packing, e);
}
