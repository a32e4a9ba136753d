daemon_sources = files(
  'account.c',
  'certificate.c',
  'config_file.c',
  'listen.c',
  'listeners.c',
  'serve.c',
  'serve_options.c',
  'startup.c',
)
