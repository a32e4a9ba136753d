/* RE2 has no interface for C. */
#include "net/regex.h"

#include <map>
#include <new>
#include <re2/re2.h>
#include <string>

/* This bounds a pattern's program and the cache of its automaton together. */
static const int64_t MAX_MEMORY = 256 << 10;

struct regex_set {
    std::map<std::string, RE2, std::less<>> by_case[2];
};

regex_set *regex_set_new()
{
    return new (std::nothrow) regex_set;
}

void regex_set_free(regex_set *set)
{
    delete set;
}

const char *regex_set_add(regex_set *set, const char *pattern, bool ignores_case)
try {
    RE2::Options options(RE2::Latin1);
    options.set_case_sensitive(!ignores_case);
    options.set_dot_nl(true);
    options.set_log_errors(false);
    options.set_max_mem(MAX_MEMORY);
    options.set_never_capture(true);
    const RE2 &regex =
        set->by_case[ignores_case].try_emplace(pattern, pattern, options).first->second;
    return regex.ok() ? nullptr : regex.error().c_str();
} catch (const std::bad_alloc &) {
    return "out of memory";
}

bool regex_set_matches(const regex_set *set, const char *pattern, bool ignores_case,
                       const char *text)
{
    const auto &patterns = set->by_case[ignores_case];
    auto found = patterns.find(pattern);
    return found != patterns.end() && RE2::PartialMatch(text, found->second);
}
