audit_sources += files(
  'command.c',
  'report.c',
  'report_flow.c',
  'report_html.c',
  'report_sarif.c',
  'verdict.c',
)
