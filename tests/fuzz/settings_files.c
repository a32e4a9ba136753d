/* The files that an operator writes: the daemon's configuration, and AWS's two. */
#include <stdlib.h>

#include "daemon/config_file.h"
#include "store/s3_config.h"
#include "tests/fuzz/fuzz.h"

static const struct flag flags[] = {
    {.name = "store", .value = "URL", .help = ""},
    {.name = "open-range", .value = "CIDR", .help = "", .repeatable = true},
    {.name = "no-network", .help = ""},
    {0},
};

static bool parse_config_file(const uint8_t *bytes, size_t length)
{
    AUTO_FD int fd = fuzz_file(bytes, length);
    AUTO(config_file_free) struct config_file file = {0};
    char path[32];
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);
    if (config_file_read(path, flags, &file, &fuzz_error) < 0) {
        EXPECT(fuzz_error.reason); /* a mistake in the file, and never our own failure */
        return false;
    }
    for (size_t i = 0; i < file.count; i++) {
        const struct given_flag *given = &file.settings[i].given;
        EXPECT(i == 0 || file.settings[i].line > file.settings[i - 1].line);
        if (given->flag->value)
            EXPECT(*given->value && !strpbrk(given->value, "\r\n") &&
                   config_file_line_of(&file, given->value) == file.settings[i].line);
    }
    return true;
}

static void seed_config_file(void)
{
    SEED("\xef\xbb\xbf# remark\r\nstore = '/a #b' # remark\r\nno-network = off\r\n");
    SEED("open-range=10.0.0.0/8\n\topen-range = \"10.1.0.0/16\"\nno-network = yes");
}
FUZZ_TARGET(config_file)

/* The input serves as both files. Loading the settings opens no connection. */
static bool parse_aws_files(const uint8_t *bytes, size_t length)
{
    /* This setting names a further file, which could be any on the machine. */
    if (memmem(bytes, length, "ca_bundle", strlen("ca_bundle")))
        return false;
    AUTO_FD int fd = fuzz_file(bytes, length);
    AUTO(s3_config_free) struct s3_config config = {0};
    char path[32];
    TEXT_FORMAT(path, "/proc/self/fd/%d", fd);
    EXPECT(clearenv() == 0 && setenv("AWS_SHARED_CREDENTIALS_FILE", path, 1) == 0 &&
           setenv("AWS_CONFIG_FILE", path, 1) == 0);
    if (s3_config_load("s3://bucket/prefix", &config, &fuzz_error) < 0)
        return false;
    const struct sigv4_identity *identity = &config.identity;
    const char *const in_headers[] = {identity->key_id, identity->session_token, identity->region,
                                      config.host};
    for (size_t i = 0; i < COUNT_OF(in_headers); i++)
        EXPECT(!strpbrk(in_headers[i], " \t\r\n"));
    EXPECT(*identity->key_id && *identity->secret && config.timeout_ms >= 0);
    return true;
}

static void seed_aws_files(void)
{
    SEED("[other]\r\nregion=x\r\n[profile default] ; remark\r\naws_access_key_id = A\r\n"
         "aws_secret_access_key = B\r\naws_session_token = C\r\nregion = eu-west-1\r\n"
         "retry_for = 1m30s\r\ns3 =\r\n  addressing_style = path\r\n"
         "  endpoint_url = http://127.0.0.1:9000/\r\n");
}
FUZZ_TARGET(aws_files)
