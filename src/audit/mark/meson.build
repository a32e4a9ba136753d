audit_sources += files(
  'command.c',
  'filter.c',
  'json_spans.c',
  'marks.c',
  'relay.c',
  'shape.c',
)
