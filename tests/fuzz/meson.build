fuzz_sources = files('api.c', 'audit.c', 'audit_marking.c', 'base.c', 'build.c', 'e2b.c', 'fuzz.c',
                     'guest.c', 'http.c', 'image.c', 'mcp.c', 'net.c', 'proxy.c', 'settings_files.c',
                     'storage.c', 'tenant.c', '../../agent/tar.c', '../../agent/task.c')

# Only ./run's build has libFuzzer. In any other, the targets are there for the linters.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  executable('fuzzer', fuzz_sources, api_sources, proxy_sources, cleanrun_sources, audit_commands,
             audit_sources, command_sources, client_sources, mcp_sources,
             files('../../src/daemon/config_file.c'),
             proxy_parser_sources, dependencies: [core, llhttp], link_args: '-fsanitize=fuzzer')
else
  static_library('fuzz_targets', fuzz_sources, dependencies: [core, llhttp],
                 build_by_default: false)
endif
