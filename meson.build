project('firsthand', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
fs = import('fs')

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
add_project_link_arguments('-Wl,-z,relro,-z,now', language: 'c')

includes = include_directories('src', '.')
libexec = get_option('libexecdir') / 'firsthand'

# The linker keeps only those that a program calls, so the small programs stay small.
libraries = [dependency('threads'), cc.find_library('m'), cc.find_library('wslay')]
foreach name : ['libmicrohttpd', 'jansson', 'yaml-0.1', 'libcrypto', 'libzstd', 'zlib', 'sqlite3',
                'libpq', 'libcurl', 'fuse3', 'ext2fs', 'com_err', 'libarchive', 'libseccomp',
                'expat']
  libraries += dependency(name, include_type: 'system')
endforeach

sources = {}
foreach folder : ['src/base', 'src/store', 'src/snapshot', 'src/disk', 'src/disk/server',
                  'src/records', 'src/image', 'src/guest', 'src/net', 'src/net/resolver', 'src/runtime',
                  'src/runtime/launcher', 'src/audit', 'src/sandbox', 'src/upkeep', 'src/rerun', 'src/api', 'src/cli', 'agent',
                  'tests/unit', 'tests/preload']
  found = run_command('sh', '-c', 'ls "$0"/*.c 2>/dev/null; true', folder, check: true)
  sources += {folder: found.stdout().split()}
endforeach

# What holds or decides platform state is compiled so that including guest/hearsay.h is an error.
no_hearsay = '-DFIRSTHAND_PLATFORM_STATE'
platform_sources = []
foreach layer : ['base', 'store', 'snapshot', 'disk', 'records', 'image', 'net', 'runtime', 'sandbox',
                 'upkeep']
  platform_sources += sources['src' / layer]
endforeach
platform = static_library('platform', platform_sources, c_args: no_hearsay,
                          include_directories: includes, dependencies: libraries)
core = declare_dependency(
  link_with: static_library('core', sources['src/guest'], sources['src/audit'], link_whole: platform,
                            include_directories: includes, dependencies: libraries),
  include_directories: includes,
  dependencies: libraries)

firsthand = executable('firsthand', sources['src/rerun'], sources['src/api'], sources['src/cli'], dependencies: core, install: true)

helpers = []
foreach name, folder : {'disk': 'src/disk/server', 'launcher': 'src/runtime/launcher',
                        'resolver': 'src/net/resolver'}
  if fs.exists(folder / 'main.c')
    helpers += executable('firsthand-' + name, sources[folder], c_args: no_hearsay, dependencies: core,
                          install: true, install_dir: libexec)
  endif
endforeach

# The agent runs on any image, so it is static; the sanitizers' runtimes cannot be.
agent_base = []
foreach name : ['buf', 'clock', 'err', 'file', 'hex', 'id', 'io', 'message', 'text']
  agent_base += files('src/base' / name + '.c')
endforeach
agent_libraries = [dependency('threads'), dependency('zlib', static: true)]
if fs.exists('agent/main.c')
  agent = executable('firsthand-agent', sources['agent'], agent_base, include_directories: includes,
             dependencies: agent_libraries, link_args: '-static-pie',
             override_options: ['b_sanitize=none'], install: true, install_dir: libexec)
endif

cmocka = dependency('cmocka', required: false)
if cmocka.found()
  unit_support = []
  foreach file : sources['tests/unit']
    if not fs.name(file).startswith('test_')
      unit_support += file
    endif
  endforeach
  support = static_library('unit_support', unit_support + ['src/base/hex.c'],
                           dependencies: [core, cmocka], build_by_default: false)
  foreach file : sources['tests/unit']
    if fs.name(file).startswith('test_')
      test(fs.stem(file), executable(fs.stem(file), file, link_with: support,
                                     dependencies: [core, cmocka], build_by_default: false),
           timeout: 300)
    endif
  endforeach
endif

foreach file : sources['tests/preload']
  shared_module('preload_' + fs.stem(file), file, name_prefix: '', include_directories: includes,
                override_options: ['b_sanitize=none'])
endforeach

foreach folder : ['tests/agents', 'tests/fuzz', 'packaging']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
