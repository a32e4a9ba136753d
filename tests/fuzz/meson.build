fuzz_sources = files('audit.c', 'base.c', 'fuzz.c', 'guest.c', 'http.c', 'image.c', 'net.c',
                     'storage.c', 'tenant.c', '../../agent/tar.c', '../../agent/task.c')

# Only ./run's build has libFuzzer. In any other, the targets are there for the linters.
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  executable('fuzzer', fuzz_sources, dependencies: core, link_args: '-fsanitize=fuzzer')
else
  static_library('fuzz_targets', fuzz_sources, dependencies: core, build_by_default: false)
endif
