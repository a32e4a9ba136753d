# What `make install` adds to the programs.
share = get_option('datadir')
sysconfdir = get_option('prefix') / get_option('sysconfdir')

paths = {'BINDIR': get_option('prefix') / get_option('bindir'), 'SYSCONFDIR': sysconfdir}
configure_file(input: 'firsthand.service.in', output: 'firsthand.service', configuration: paths,
               install_dir: 'lib/systemd/system')
install_data('firsthand.sysusers', rename: 'firsthand.conf', install_dir: 'lib/sysusers.d')

install_data('firsthand.conf', install_dir: share / 'firsthand')
meson.add_install_script('install-configuration', files('firsthand.conf'), sysconfdir / 'firsthand')
meson.add_install_script('install-configuration', files('needrestart/firsthand.conf'),
                         sysconfdir / 'needrestart/conf.d')

install_subdir('../images', install_dir: share / 'firsthand',
               exclude_files: 'code-interpreter/tsconfig.json',
               exclude_directories: 'code-interpreter/code_interpreter/__pycache__')
install_subdir('../docs', strip_directory: true, install_dir: share / 'doc/firsthand')

generated = [custom_target('manual', output: ['man1', 'man5'],
  command: [find_program('manual.py'), firsthand, files('firsthand.conf'), '@OUTDIR@'],
  depend_files: 'declarations.py', install: true, install_dir: get_option('mandir'))]
foreach shell, place : {'bash': ['firsthand', 'bash-completion/completions'],
                        'zsh': ['_firsthand', 'zsh/site-functions']}
  generated += custom_target('completion-' + shell, output: place[0], capture: true,
    command: [find_program('completion.py'), firsthand, shell],
    depend_files: 'declarations.py', install: true, install_dir: share / place[1])
endforeach

# All that is installed, without the tests' programs.
alias_target('installed', firsthand, helpers, agent, generated)
