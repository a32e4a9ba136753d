project_sources = files(
  'activity.c',
  'placeholders.c',
  'project_keys.c',
  'projects.c',
  'quota.c',
  'scope.c',
  'sealed.c',
  'secrets.c',
  'sign_ins.c',
  'tenant.c',
  'token_text.c',
  'tokens.c',
)
