api_sources += files('console.c', 'page_routes.c', 'sign_in_routes.c')

if get_option('console')
  console = custom_target('console',
    output: ['files.c', 'console-licences.txt'], depfile: 'files.d',
    command: [find_program('embed.py'), meson.project_source_root() / 'console', '@PRIVATE_DIR@',
              '@OUTPUT@', '@DEPFILE@'],
    install: true, install_dir: [false, get_option('datadir') / 'doc/firsthand'])
  api_sources += console[0]
else
  api_sources += files('no_files.c')
endif
