command_sources = files(
  'call.c',
  'data_dir.c',
  'help.c',
  'interrupt.c',
  'output.c',
  'progress.c',
  'registry.c',
  'run.c',
  'screen.c',
  'sorting.c',
)
