/* What a build reads: a Dockerfile, its words, a context, a reference and an image's settings. */
#include "build/selection.h"
#include "dockerfile/dockerfile.h"
#include "dockerfile/ignore.h"
#include "dockerfile/words.h"
#include "fetch/reference.h"
#include "image/config.h"
#include "tests/fuzz/fuzz.h"

static bool parse_dockerfile(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    AUTO(dockerfile_free) struct dockerfile parsed = {0};
    if (!text_is_utf8(text, strlen(text)))
        return false;
    if (dockerfile_parse(text, &parsed, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason); /* never our own failure */
        return false;
    }
    for (size_t i = 0; i < parsed.count; i++) {
        const struct instruction *at = &parsed.instructions[i];
        AUTO_JSON json_t *words = instruction_words(at, parsed.escape);
        EXPECT(words && (at->list || json_array_size(words) > 0));
        EXPECT(i == 0 || at->line > at[-1].line);
    }
    return true;
}

static void seed_dockerfile(void)
{
    SEED(
        "# syntax=docker/dockerfile:1\nARG A=b\nFROM --platform=linux a AS b\r\nRUN a \\\n# c\n b\n"
        "COPY --from=b --chown=1:2 [\"a\", \"b\"]\nONBUILD RUN --mount=type=cache,target=/c x\n");
    SEED("# escape=`\nFROM a\nRUN cat <<-'A' 3<< B $((1 << 2))\n\ta\n\tA\nb\nB\nCOPY <<C /c\nC\n");
}
FUZZ_TARGET(dockerfile)

static bool parse_dockerfile_word(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    AUTO_JSON json_t *variables = json_pack("{ss ss}", "A", "one-1.2.tar.gz", "E", "");
    AUTO_BUF struct buf word = {0}, document = {0};
    const struct expansion how = {'\\', variables, &(int64_t){1 << 20}};
    if (word_expand(&how, text, &word, &fuzz_error) < 0 ||
        document_expand(&how, text, &document, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason);
        return false;
    }
    EXPECT(strpbrk(text, "$\\") || text_equal(buf_text(&document), text));
    return true;
}

static void seed_dockerfile_word(void)
{
    SEED("a\\ '$A' \"$A\\\"\" ${E:-${A}} ${A+x} ${A:?no} ${A#*-} ${A%%.*} ${A//./_}");
}
FUZZ_TARGET(dockerfile_word)

static bool parse_dockerignore(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    AUTO(ignore_rules_free) struct ignore_rules rules = {0};
    EXPECT(ignore_rules_parse(text, &rules, &fuzz_error) == 0);
    /* A directory is skipped only if all beneath it would be left out anyway. */
    EXPECT(!ignore_rules_exclude(&rules, "a/b") || ignore_rules_reach_into(&rules, "a/b") ||
           ignore_rules_exclude(&rules, "a/b/c.o"));
    return true;
}

static void seed_dockerignore(void)
{
    SEED("# c\r\n/a/./x/../b\n!**/*.o\n**.o\na/**\n! a/[a-c]/?.o\n");
}
FUZZ_TARGET(dockerignore)

static bool parse_reference(const uint8_t *bytes, size_t length)
{
    AUTO_FREE char *text = fuzz_text(bytes, length);
    struct reference parsed;
    if (reference_parse(text, &parsed, &fuzz_error) < 0)
        return false;
    EXPECT(!strpbrk(parsed.registry, "/@?#\\ \r\n") && !strpbrk(parsed.version, "/?#% \r\n"));
    EXPECT(!strpbrk(parsed.repository, "?#%& \r\n") && !strstr(parsed.repository, "/.."));
    return true;
}

static void seed_reference(void)
{
    SEED("node:24");
    SEED("Host.test:5000/team/app:v1@sha256:" SAMPLE_HEX SAMPLE_HEX);
}
FUZZ_TARGET(reference)

static int discard(void *state, const void *bytes, size_t length, struct err *e)
{
    return 0;
}

static bool parse_build_context(const uint8_t *bytes, size_t length)
{
    static const struct project_row project;
    static struct tenant tenant;
    AUTO(scratch_close)
    struct scratch scratch = {&project, &tenant, fuzz_file("", 0), .hash = EVP_MD_CTX_new()};
    AUTO(context_free) struct context context = {.scratch = &scratch};
    AUTO(selection_free) struct selection selection = {0};
    EXPECT(EVP_DigestInit_ex(scratch.hash, EVP_sha256(), NULL));
    if (context_write(&context, bytes, length / 2, &fuzz_error) < 0 ||
        context_write(&context, bytes + length / 2, length - length / 2, &fuzz_error) < 0 ||
        context_finish(&context, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason);
        return false;
    }
    EXPECT(context.entries->descendants == context.count - 1);
    int64_t budget = EXPANSION_BUDGET;
    EXPECT(selection_match(&selection, &context, "/*", &budget, &fuzz_error) == 0);
    EXPECT(selection_match(&selection, &context, "/*/*", &budget, &fuzz_error) == 0);
    EXPECT(selection_write(&selection, 0, selection.count, &scratch, discard, NULL, &fuzz_error) ==
           0);
    return true;
}

static void seed_build_context(void)
{
    SEED("{\"path\":\"a/f\",\"type\":\"file\",\"size\":2,\"mode\":420,\"mtime\":1}\nhi"
         "{\"path\":\"a\",\"type\":\"directory\"}\n"
         "{\"path\":\"a.l\",\"type\":\"symlink\",\"target\":\"../a/./\"}\n");
}
FUZZ_TARGET(build_context)

static bool parse_pulled_config(const uint8_t *bytes, size_t length)
{
    AUTO_JSON json_t *theirs = NULL, *ours = json_object();
    if (json_parse(bytes, length, &theirs, &fuzz_error) < 0 ||
        image_config_adopt_own(ours, theirs, &fuzz_error) < 0 ||
        image_config_check_own(ours, &fuzz_error) < 0)
        return false;
    EXPECT(!json_object_get(ours, "start") || json_text(ours, "workdir"));
    return true;
}

static void seed_pulled_config(void)
{
    SEED("{\"Env\":[\"A=b\"],\"Entrypoint\":[\"\"],\"Cmd\":[\"a\"],\"Labels\":null,\"Volumes\":"
         "{\"/v\":{}},\"OnBuild\":[\"RUN a\"],\"Healthcheck\":{\"Test\":[\"CMD\",\"a\"]}}");
}
FUZZ_TARGET(pulled_config)
