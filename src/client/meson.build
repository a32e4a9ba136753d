client_sources = files(
  'capacity.c',
  'client.c',
  'download.c',
  'input_pump.c',
  'operator.c',
  'remote_command.c',
  'request.c',
  'run_outputs.c',
  'settings.c',
  'tenant.c',
  'terminal.c',
  'upload.c',
)
