audit_sources += files(
  'alteration.c',
  'command.c',
  'effect.c',
  'experiment.c',
  'features.c',
  'fields.c',
  'plan.c',
  'reading.c',
  'report.c',
  'runner.c',
)
