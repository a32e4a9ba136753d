command_sources = files(
  'call.c',
  'data_dir.c',
)
