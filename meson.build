project('firsthand', 'c', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2', 'buildtype=debugoptimized',
                    'b_pie=true'])

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE', '-D_FILE_OFFSET_BITS=64',
  '-DFIRSTHAND_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wvla', '-Wformat=2', '-Wno-format-nonliteral', '-Wstrict-prototypes',
    '-Wmissing-prototypes', '-Wimplicit-fallthrough', '-Wno-unused-parameter',
    '-fstack-protector-strong', '-fstack-clash-protection'),
  language: 'c')
if get_option('b_sanitize') == 'none' and get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now', language: ['c', 'cpp'])

includes = include_directories('src', '.')
libexec = get_option('libexecdir') / 'firsthand'

# The linker keeps only those that a program calls, so the small programs stay small.
libraries = [dependency('threads'), cc.find_library('m'), cc.find_library('wslay')]
foreach name : ['libmicrohttpd', 'jansson', 'yaml-0.1', 'libcrypto', 'libzstd', 'zlib', 'sqlite3',
                'libpq', 'libcurl', 'fuse3', 'ext2fs', 'com_err', 'libarchive', 'libseccomp',
                'libmnl', 'expat', 'hiredis', 'libssl', 're2', 'libpsl']
  libraries += dependency(name, include_type: 'system')
endforeach

llhttp = dependency('libllhttp', include_type: 'system', required: false)
if not llhttp.found()
  # Debian 12 has llhttp only as the sources of node-llhttp, whose strict mode is a build option.
  llhttp_flags = ['-isystem/usr/share/include/llhttp', '-DLLHTTP_STRICT_MODE=1']
  llhttp = declare_dependency(
    compile_args: llhttp_flags,
    link_with: static_library('llhttp', '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c',
                              '/usr/share/llhttp/llhttp.c', c_args: [llhttp_flags, '-w']))
endif

foreach layer : ['base', 'http', 'store', 'snapshot', 'disk', 'records', 'image', 'dockerfile',
                 'net', 'runtime', 'guest', 'audit', 'service', 'project', 'catalog', 'cluster',
                 'sandbox', 'gc', 'fetch', 'build', 'cleanrun', 'proxy', 'api', 'command', 'client',
                 'mcp', 'daemon', 'cli']
  subdir('src' / layer)
endforeach
subdir('agent')

# What holds or decides platform state is compiled so that including guest/hearsay.h is an error.
no_hearsay = '-DFIRSTHAND_PLATFORM_STATE'
platform = static_library('platform',
  base_sources, store_sources, snapshot_sources, disk_sources, records_sources, image_sources,
  net_sources, runtime_sources, service_sources, project_sources, catalog_sources, cluster_sources,
  sandbox_sources, gc_sources, dockerfile_sources, build_state_sources,
  c_args: no_hearsay, include_directories: includes, dependencies: libraries)
core = declare_dependency(
  link_with: static_library('core', http_sources, guest_sources, fetch_sources, build_guest_sources,
                            link_whole: platform, include_directories: includes,
                            dependencies: libraries),
  include_directories: includes,
  dependencies: libraries)

firsthand = executable('firsthand', cleanrun_sources, proxy_sources, api_sources, command_sources,
                       client_sources, mcp_sources, daemon_sources, cli_sources, audit_commands,
                       dependencies: core, install: true)

helpers = []
foreach name, sources : {'disk': disk_server_sources, 'launcher': launcher_sources,
                         'resolver': resolver_sources, 'fetch': fetcher_sources}
  helpers += executable('firsthand-' + name, sources, c_args: no_hearsay, dependencies: core,
                        link_language: 'c', install: true, install_dir: libexec)
endforeach

helpers += executable('firsthand-proxy', sandbox_proxy_sources, c_args: no_hearsay,
                      dependencies: [core, llhttp], install: true, install_dir: libexec)

helpers += executable('firsthand-audit', audit_main, audit_commands, audit_sources, command_sources,
                      dependencies: core, install: true, install_dir: libexec)

# The agent runs on any image, so it is static; the sanitizers' runtimes cannot be.
foreach name : ['account', 'buf', 'clock', 'err', 'exclusions', 'file', 'filesystem', 'hex', 'id',
                'io', 'message', 'path', 'text']
  agent_sources += files('src/base' / name + '.c')
endforeach
agent_sources += files('src/image/attributes.c', 'src/image/tar_stream.c')
agent_libraries = [dependency('threads')]
foreach name : ['archive', 'bz2', 'lz4', 'lzma', 'resolv', 'z', 'zstd']
  agent_libraries += cc.find_library(name, static: true)
endforeach
agent = executable('firsthand-agent', agent_sources, include_directories: includes,
                   dependencies: agent_libraries, link_args: '-static-pie',
                   override_options: ['b_sanitize=none'], install: true, install_dir: libexec)

# Test programs are declared here so that they are built beside the programs that they look for.
cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('tests/unit')
  support = static_library('unit_support', unit_support_sources, 'src/base/hex.c',
                           'src/api/vercel/policy.c', 'src/api/vercel/policy_rules.c',
                           'src/daemon/listen.c', 'src/disk/server/fuse_pool.c',
                           dependencies: [core, cmocka], build_by_default: false)
  foreach name : unit_tests
    test(name, executable(name, 'tests/unit' / name + '.c', link_with: support,
                          dependencies: [core, cmocka], build_by_default: false), timeout: 300)
  endforeach
endif

# The daemon for tests that pause it or inject faults. Only the library files that have a hook are
# compiled again, and the linker takes every other object from the release.
test_hooks = '-DFIRSTHAND_TEST_HOOKS'
hooked_sources = run_command(
  'grep', '-rlE', '--include=*.c', '--exclude-dir=api', '--exclude-dir=cleanrun',
  'pause_point\\(|FIRSTHAND_TEST_HOOKS', 'src', check: true).stdout().split()
executable('firsthand-hooked', hooked_sources, c_args: test_hooks, dependencies: core,
           objects: firsthand.extract_all_objects(recursive: false))

foreach name : ['clock', 'faults', 'pause']
  shared_module('preload_' + name, 'tests/preload' / name + '.c', name_prefix: '', c_args: test_hooks,
                include_directories: includes, override_options: ['b_sanitize=none'])
endforeach

subdir('tests/agents')
subdir('tests/fuzz')
subdir('packaging')
