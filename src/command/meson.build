command_sources = files(
  'call.c',
  'data_dir.c',
  'help.c',
  'output.c',
  'progress.c',
  'registry.c',
)
